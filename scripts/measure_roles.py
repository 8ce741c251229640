"""Measure AMA's four roles with a chat model, on and off, on one sample. docs/results.md has the results.

    python scripts/measure_roles.py DATA STORE URL PID [--updates N] [--sessions N] [--questions N] [--seed N]

URL and PID are those of a llama-server on this machine, started with --metrics, that nothing else uses. The sample is
some of LongMemEval's knowledge updates, and the first sessions of a LoCoMo conversation with the questions on them. The
embedded answerer gives every answer, so only the roles differ. A run that was stopped goes on where it was.
"""

import argparse
import json
import random
import re
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import psutil

from omnimem import Config, Memory
from omnimem.knowledge import chat_conflicts, chat_facts
from omnimem.protocols import ChatModel, Prompt, Reply
from omnimem.recall import routing
from omnimem.runtime.plugins import build_backend
from omnimem_eval import metrics
from omnimem_eval.benchmarks import BENCHMARKS, locomo, outside
from omnimem_eval.calls import CachedStore, digest
from omnimem_eval.consolidation.trial import K, Score, figures
from omnimem_eval.types import Case, Outcome

ALL = {"chat": True, "restating": True, "refresher": "chat", "routing": True, "rounds": 2}
EMBEDDED = ALL | {"chat": False, "refresher": "embedded"}
ARMS = {
    "no consolidation": {},
    "embedded": EMBEDDED | {"routing": False},
    "embedded, with routing": EMBEDDED,
    "all four": ALL,
    "without restating": ALL | {"restating": False},
    "without routing": ALL | {"routing": False},
    "without the judge": ALL | {"rounds": 1},
    "embedded refresher": ALL | {"refresher": "embedded"},
    "without refreshing": ALL | {"refresher": "off"},
}
ROLES = {  # by their instructions: a name, and what reads the reply
    chat_facts.INSTRUCTIONS: ("facts", chat_facts.read_reply),
    routing.PLANNING: ("routing", routing.read_plan),
    routing.JUDGING: ("judge", routing.read_verdict),
    chat_conflicts.INSTRUCTIONS: ("refreshing", chat_conflicts.read_reply),
}
FIRST = 3  # in histories this short, nearly every clue is among ten hits
_COUNTERS = re.compile(r"^llamacpp:(prompt_tokens|tokens_predicted)_total (\S+)", re.MULTILINE)


class Metered:
    """A chat model whose replies are kept with their cost, so that a cached call costs what it did at first."""

    def __init__(self, store: CachedStore, config: Config, url: str, pid: int) -> None:
        self._model: ChatModel = build_backend("chat", config.chat, None, "cpu")
        self._cache, self._url, self._server = store.calls.cache, url.removesuffix("/v1"), psutil.Process(pid)
        self._name = config.chat.model
        self.used: dict[str, dict[str, Any]] = {}

    def complete(self, prompts: Sequence[Prompt]) -> list[Reply]:
        return [*map(self._reply, prompts)]

    def _reply(self, prompt: Prompt) -> Reply:
        key = digest(self._name, prompt.system, prompt.parts, prompt.schema, prompt.max_tokens)
        if not self._cache.read([key]):
            before = self._spent()
            [reply] = self._model.complete([prompt])
            cost = {name: value - before[name] for name, value in self._spent().items()}
            self._cache.write({key: json.dumps({"reply": reply.text, "cost": cost}).encode()})
        kept = json.loads(self._cache.read([key])[key])
        (role, read), reply = ROLES[prompt.system], Reply(kept["reply"])
        self.used[key] = kept | {"role": role, "asked": prompt.parts, "unparsable": read(reply) is None}
        return reply

    def _spent(self) -> dict[str, float]:
        """The server counts only the prompt tokens that it had to read, and not a prefix that it had kept."""
        with urlopen(f"{self._url}/metrics") as response:
            counted = dict(_COUNTERS.findall(response.read().decode()))
        return {
            "prompt tokens": float(counted["prompt_tokens"]),
            "reply tokens": float(counted["tokens_predicted"]),
            "CPU seconds": sum(self._server.cpu_times()[:2]),
        }


def sample(data: Path, updates: int, sessions: int, questions: int, seed: int) -> Iterator[Case]:
    """A sample with more updates or questions holds each smaller one."""
    whole = random.Random(seed).choice(locomo.cases(data / "locomo.json"))
    kept = [*dict.fromkeys(turn.session for turn in whole.turns)][:sessions]
    if turns := [turn for turn in whole.turns if turn.session in kept]:
        asked = [one for one in whole.questions if one.clues and {*one.clues} <= {turn.id for turn in turns}]
        asked.sort(key=lambda one: digest(seed, one.text))
        yield replace(whole, turns=turns, questions=asked[:questions], now=turns[-1].at)
    cases = outside.cases(data / "outside" / "longmemeval", scorable=True)
    changing = [case for case in cases if any(one.type == "knowledge-update" for one in case.questions)]
    yield from sorted(changing, key=lambda case: digest(seed, case.id))[:updates]


class Ablation:
    def __init__(self, folder: Path, url: str, pid: int) -> None:
        self._chat = {"backend": "openai", "model": "local", "base_url": url, "timeout": 3600.0, "concurrency": 1}
        self._folder, self.store = folder / "arms", CachedStore(folder)
        self._model = Metered(self.store, Config.load({"chat": self._chat}), url, pid)
        self._folder.mkdir(exist_ok=True)

    def result(self, case: Case, settings: dict[str, Any]) -> dict[str, Any]:
        """Return an arm's facts, hits, answers and calls. Arms that differ only in recall share their facts."""
        history = digest(case.id, [turn.text for turn in case.turns])[:12]
        stored = {name: settings[name] for name in ("chat", "restating", "refresher") if settings}
        namespace = f"{history}-{digest(stored)[:8]}"
        asking = f"{history}-{digest(settings, [one.text for one in case.questions])}"
        return {
            "stored": self._once(namespace, lambda: self._consolidated(case, namespace, stored)),
            "asked": self._once(asking, lambda: self._asked(case, namespace, settings)),
        }

    def _once(self, name: str, work: Any) -> dict[str, Any]:
        """The calls are noted as they are made: a consolidation that is resumed does not make them again."""
        path, calls = self._folder / f"{name}.json", self._folder / f"{name}.calls.json"
        if not path.exists():
            began, self._model.used = time.process_time(), json.loads(calls.read_text()) if calls.exists() else {}
            try:
                found = work() | {"seconds": time.process_time() - began, "calls": self._model.used}
            finally:
                calls.write_text(json.dumps(self._model.used))
            calls.write_text(json.dumps(found, indent=1, ensure_ascii=False))
            calls.replace(path)
        return json.loads(path.read_text())

    def _open(self, namespace: str, settings: dict[str, Any]) -> Memory:
        chat = {"chat": self._chat} if settings.get("chat") else {}
        memory = self.store.open(namespace, Config.load(chat | {"knowledge": settings | {"learning": False}}))
        build = self.store.calls.build
        memory.workspace.models.build_with(lambda role, *more: self._model if role == "chat" else build(role, *more))
        return memory

    def _consolidated(self, case: Case, namespace: str, settings: dict[str, Any]) -> dict[str, Any]:
        with self._open(namespace, settings) as memory:
            memory.add_many(case.turns)
            dropped = memory.consolidate(now=case.now).dropped if settings else 0
            facts = memory.facts(overlapping=(None, None), limit=10_000)
        return {"facts": [[one.turns[0], one.text, one.closed_by] for one in facts], "dropped": dropped}

    def _asked(self, case: Case, namespace: str, settings: dict[str, Any]) -> dict[str, Any]:
        texts = [one.text for one in case.questions]
        with self._open(namespace, settings) as memory:
            found = memory.recall_many(texts, K, now=case.now)
        with self._open(namespace, EMBEDDED | {"routing": False}) as memory:
            answers = [one.text for one in memory.ask_many(texts, hits=found, now=case.now)]
        return {"hits": [[hit.record.id for hit in hits] for hits in found], "answers": answers}


def scores(case: Case, arm: str, result: dict[str, Any]) -> Iterator[Score]:
    closers = {(turn, closer) for turn, _, closer in result["stored"]["facts"]}
    for question, ids, answer in zip(case.questions, result["asked"]["hits"], result["asked"]["answers"], strict=True):
        scored = BENCHMARKS[case.benchmark].score(case, question, Outcome(arm, question.id, ids, [], answer), K)
        shares = metrics.shares(scored, answer)
        found = {"right": shares["right"], "wrong": shares["wrong"]}
        if question.has_evidence:
            found |= {f"recall@{k}": metrics.recall(ids[:k], question.clues) for k in (FIRST, K)}
        if question.type == "knowledge-update":
            found["update closed"] = (min(question.clues), max(question.clues)) in closers
        yield from (Score(name, value, arm) for name, value in found.items())


def costs(results: Sequence[dict[str, Any]]) -> Iterator[str]:
    """The embedded models' seconds are of what no earlier arm had cached, and include loading them."""
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        facts, seconds = result["stored"]["facts"], {stage: one["seconds"] for stage, one in result.items()}
        totals["facts stored"].update(all=len(facts), closed=sum(bool(one[2]) for one in facts))
        totals["facts stored"].update(dropped=result["stored"]["dropped"])
        totals["embedded CPU seconds"].update(seconds)
        for call in (call for stage in result.values() for call in stage["calls"].values()):
            totals[call["role"]].update(calls=1, unparsable=call["unparsable"], **call["cost"])
    for name, total in totals.items():
        yield f"  {name}: " + ", ".join(f"{what} {value:,.0f}" for what, value in total.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("data", Path), ("store", Path), ("url", str), ("pid", int)):
        parser.add_argument(name, type=kind)
    for name, default in (("--updates", 6), ("--sessions", 3), ("--questions", 30), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    options, results = parser.parse_args(), defaultdict(list)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the calls made so far are noted
    ablation = Ablation(options.store, options.url, options.pid)
    with closing(ablation.store):
        for case in sample(options.data, options.updates, options.sessions, options.questions, options.seed):
            for arm, settings in ARMS.items():
                print(f"{case.id}, {len(case.turns)} turns, {len(case.questions)} questions: {arm}", flush=True)
                results[arm].append((case, ablation.result(case, settings)))
    report(results)


def report(results: dict[str, list[tuple[Case, dict[str, Any]]]]) -> None:
    for baseline in ("no consolidation", "embedded", "all four"):
        arms = [*ARMS][[*ARMS].index(baseline) :]
        found = (one for arm in arms for case, result in results[arm] for one in scores(case, arm, result))
        print(f"\nPaired against: {baseline}", *(figure.line() for figure in figures(found)), sep="\n")
    for arm, own in results.items():
        print(f"\n{arm}", *costs([result for _, result in own]), sep="\n")


if __name__ == "__main__":
    main()
