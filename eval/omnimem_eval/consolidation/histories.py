"""Consolidation on a benchmark's histories: recall and answers, ageing, replayed feedback and time."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from omnimem.base.types import Hit
from omnimem.ingest.publish import withdraw
from omnimem.memory import Memory
from omnimem.runtime.config import Config
from omnimem_eval import metrics
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.consolidation.trial import Figure, K, Trial, answered, compared, recalled
from omnimem_eval.runs.digests import digest
from omnimem_eval.runs.indexing import index_case
from omnimem_eval.types import Case, Outcome, Question

Scores: TypeAlias = defaultdict[str, defaultdict[str, list[float]]]

_RECALL = ("clue_recall", "evidence_recall")
_ANSWER = {"omnimembench": "string_match", "locomo": "f1"}
_ADDED = 10
_JUDGED, _SHOWN, _BETWEEN_CONSOLIDATIONS = 5, 3, 10


def gains(trial: Trial, cases: Sequence[Case], answers: bool) -> list[Figure]:
    """Answers are given without consolidation and with its defaults; recall also with each switch turned."""
    defaults = trial.config.knowledge
    arms: dict[str, dict[str, Any]] = {"plain": {}, "consolidated": {}}
    for name in ("routing", "ageing"):
        arms[f"{name} {'off' if getattr(defaults, name) else 'on'}"] = {name: not getattr(defaults, name)}
    scores: Scores = defaultdict(lambda: defaultdict(list))
    for case in cases:
        texts = [question.text for question in case.questions]
        with _consolidated(trial, case, ageing=True) as memory:
            now = case.now or _end(memory)
        for done, (arm, settings) in enumerate(arms.items()):
            trial.progress(f"Asking {case.id}", done, len(arms))
            with trial.memory(case.namespace, **settings) as memory:
                found = recalled(memory, texts, {"now": now}, arm != "plain")
                replies = (
                    answered(memory, texts, found, {"now": now}) if answers and not settings else [None] * len(texts)
                )
            for question, hits, reply in zip(case.questions, found, replies, strict=True):
                for name, value in _scored(case, question, hits, reply).items():
                    for group in ("all", question.type):
                        scores[f"{case.benchmark} {name}, {group}"][arm].append(value)
    return [figure for name in sorted(scores) for figure in compared(name, scores[name])]


def ageing(trial: Trial, cases: Sequence[Case]) -> list[Figure]:
    """Each history is aged to a year after it began, or to its end if that is later."""
    scores: Scores = defaultdict(lambda: defaultdict(list))
    for case in cases:
        with _consolidated(trial, case, ageing=True) as memory:
            aged = max(_end(memory), memory.list(1, len(memory) - 1)[0].at + timedelta(days=365))
            scores["Active share"]["aged"].append(memory.consolidate(now=aged).active / len(memory))
        for arm in ("not aged", "aged"):
            with trial.memory(case.namespace, ageing=arm == "aged") as memory:
                scores["Clue recall"][arm] += _recalls(memory, case.questions)
    return [figure for name, arms in scores.items() for figure in compared(name, arms)]


def feedback(trial: Trial, cases: Sequence[Case]) -> list[Figure]:
    """A user asks half the questions and says which of the first five hits were clues. Then all are scored."""
    scores: Scores = defaultdict(lambda: defaultdict(list))
    for case in cases:
        asked = sorted((one for one in case.questions if one.clues), key=lambda one: digest(one.text))
        replayed = asked[: len(asked) // 2]
        with _consolidated(trial, replace(case, namespace=f"{case.namespace}-replay"), learning=True) as memory:
            _replay(memory, replayed)
        for arm, settings in {
            "fixed": {},
            "learnt": {"learning": True},
            "learnt, with links": {"learning": True, "links": True},
        }.items():
            with trial.memory(f"{case.namespace}-replay", **settings) as memory:
                found = memory.recall_many([one.text for one in asked], K, now=_end(memory))
            for question, hits in zip(asked, found, strict=True):
                ids = [hit.record.id for hit in hits[:_SHOWN]]
                name = f"Clue recall@{_SHOWN}, {_familiarity(question, replayed)}"
                scores[name][arm].append(metrics.recall(ids, question.clues))
        with trial.memory(f"{case.namespace}-replay") as memory:
            withdraw(
                memory.workspace.tables, memory.workspace.tables.turns.keys()
            )  # forgetting would erase the cache of calls
    return [figure for name, arms in scores.items() for figure in compared(name, arms)]


def scaling(trial: Trial, cases: Sequence[Case]) -> list[Figure]:
    """The words of the histories, uncached. The same turns are added one by one to their first tenth and to all.

    The stores are filled without the reader, which would take hours. That keeps more facts, and closes none.
    """
    turns = [
        replace(turn, media=(), id=None, session=f"{case.id} {turn.session}") for case in cases for turn in case.turns
    ]
    added, stored = turns[-_ADDED:], turns[:-_ADDED]
    sizes = {"a tenth": len(stored) // 10, "all": len(stored)}
    seconds: Scores = defaultdict(lambda: defaultdict(list))
    with TemporaryDirectory(dir=trial.store) as folder:
        with Memory(Path(folder), config=_without_readers(trial.config), device=trial.device) as memory:
            for name, size in sizes.items():
                memory.for_namespace(name).add_many(stored[:size])
                memory.for_namespace(name).consolidate(progress=trial.progress)
        with Memory(Path(folder), config=trial.config, device=trial.device) as memory:
            memory.add_many(added)
            memory.consolidate()  # loads the models
            for turn, (name, size) in product(added, sizes.items()):
                one = memory.for_namespace(name)
                [id] = one.add_many([turn]).ids
                runs: dict[str, Callable[[], object]] = {
                    "one more turn": one.consolidate,
                    "related": partial(one.related, id),
                }
                for measure, run in runs.items():
                    began = time.perf_counter()
                    run()
                    seconds[f"Seconds for {measure}"][f"{size} turns"].append(time.perf_counter() - began)
    return [figure for name, arms in seconds.items() for figure in compared(name, arms)]


def _without_readers(config: Config) -> Config:
    off = {role: getattr(config, role).model_copy(update={"enabled": False}) for role in ("reader", "entailment")}
    return config.model_copy(update=off)


@contextmanager
def _consolidated(trial: Trial, case: Case, **settings: Any) -> Iterator[Memory]:
    with trial.memory(case.namespace, **settings) as memory:
        index_case(memory, case, trial.progress)
        memory.consolidate(now=_end(memory), progress=trial.progress)
        yield memory


def _end(memory: Memory) -> datetime:
    return memory.list(1)[0].at


def _scored(case: Case, question: Question, hits: Sequence[Hit], reply: str | None) -> dict[str, float]:
    outcome = Outcome("omnimem", question.id, [hit.record.id for hit in hits], [], reply)
    found = BENCHMARKS[case.benchmark].score(case, question, outcome, K)
    return {name: value for name, value in found.items() if name in (*_RECALL, _ANSWER[case.benchmark])}


def _recalls(memory: Memory, questions: Sequence[Question]) -> list[float]:
    asked = [one for one in questions if one.clues]
    found = memory.recall_many([one.text for one in asked], K, now=_end(memory))
    return [metrics.recall([hit.record.id for hit in hits], one.clues) for one, hits in zip(asked, found, strict=True)]


def _familiarity(question: Question, replayed: Sequence[Question]) -> str:
    if question in replayed:
        return "asked before"
    return "known clue" if any({*question.clues} & {*one.clues} for one in replayed) else "new clues"


def _replay(memory: Memory, questions: Sequence[Question]) -> None:
    """A question every ten minutes, so that only the clues of one are used together."""
    now = _end(memory)
    for start in range(0, len(questions), _BETWEEN_CONSOLIDATIONS):
        batch = questions[start : start + _BETWEEN_CONSOLIDATIONS]
        for question, hits in zip(batch, memory.recall_many([one.text for one in batch], K, now=now), strict=True):
            now += timedelta(minutes=10)
            for hit in hits[:_JUDGED]:
                memory.feedback(hit.record.id, hit.record.id in question.clues, now=now)
        memory.consolidate(now=now)
