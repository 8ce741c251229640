"""Consolidation on a benchmark's histories: recall and answers, ageing, replayed feedback and time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any

from more_itertools import chunked

from omnimem import Memory
from omnimem_eval import metrics
from omnimem_eval.bench.report import seconds_of
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.calls import digest
from omnimem_eval.cases import index_case
from omnimem_eval.consolidation.trial import K, Score, Trial
from omnimem_eval.types import Case, Outcome, Question

_MEASURES = {"omnimembench": ("clue_recall", "string_match"), "locomo": ("evidence_recall", "f1")}
_FEEDBACK_ARMS = {"fixed": {}, "learnt": {"learning": True}, "learnt, with links": {"learning": True, "links": True}}
_ADDED = 10
_JUDGED, _SHOWN, _BETWEEN_CONSOLIDATIONS = 5, 3, 10


def gains(trial: Trial, cases: Sequence[Case], answers: bool) -> Iterator[Score]:
    """Answers are given without consolidation and with its defaults; recall also with each switch turned."""
    defaults = trial.store.config.knowledge
    arms: dict[str, dict[str, Any]] = {"plain": {}, "consolidated": {}}
    for name in ("routing", "ageing"):
        arms[f"{name} {'off' if getattr(defaults, name) else 'on'}"] = {name: not getattr(defaults, name)}
    for case in cases:
        texts, plain = [question.text for question in case.questions], f"{case.namespace}-plain"
        with _consolidated(trial, case, ageing=True) as memory:
            index_case(memory.for_namespace(plain), case, trial.progress)
            now = case.now or _end(memory)
        for done, (arm, settings) in enumerate(arms.items()):
            trial.progress(f"Asking {case.id}", done, len(arms))
            with trial.memory(plain if arm == "plain" else case.namespace, **settings) as memory:
                found = memory.recall_many(texts, K, now=now)
                replies = memory.ask_many(texts, hits=found, now=now) if answers and not settings else None
            for at, question in enumerate(case.questions):
                ids, reply = [hit.record.id for hit in found[at]], replies[at].text if replies else None
                scores = BENCHMARKS[case.benchmark].score(case, question, Outcome(arm, question.id, ids, [], reply), K)
                for name, group in product(scores.keys() & _MEASURES[case.benchmark], ("all", question.type)):
                    yield Score(f"{case.benchmark} {name}, {group}", scores[name], arm)


def ageing(trial: Trial, cases: Sequence[Case]) -> Iterator[Score]:
    """Each history is aged to a year after it began, or to its end if that is later."""
    for case in cases:
        with _consolidated(trial, case, ageing=True) as memory:
            aged = max(_end(memory), memory.list(1, len(memory) - 1)[0].at + timedelta(days=365))
            yield Score("Active share", memory.consolidate(now=aged).active / len(memory), "aged")
        for arm in ("not aged", "aged"):
            with trial.memory(case.namespace, ageing=arm == "aged") as memory:
                recalls = _recalls(memory, [one for one in case.questions if one.clues], K)
            yield from (Score("Clue recall", recall, arm) for recall in recalls)


def feedback(trial: Trial, cases: Sequence[Case]) -> Iterator[Score]:
    """A user asks half the questions and says which of the first five hits were clues. Then all are scored."""
    for case in cases:
        asked = sorted((one for one in case.questions if one.clues), key=lambda one: digest(one.text))
        replayed, namespace = asked[: len(asked) // 2], f"{case.namespace}-replay"
        with _consolidated(trial, replace(case, namespace=namespace), learning=True) as memory:
            _replay(memory, replayed)
        for arm, settings in _FEEDBACK_ARMS.items():
            with trial.memory(namespace, **settings) as memory:
                for question, recall in zip(asked, _recalls(memory, asked, _SHOWN), strict=True):
                    yield Score(f"Clue recall@{_SHOWN}, {_familiarity(question, replayed)}", recall, arm)
        with trial.memory(namespace) as memory:
            _empty(memory)


def scaling(trial: Trial, cases: Sequence[Case]) -> Iterator[Score]:
    """The words of the histories, uncached. The same turns are added one by one to their first tenth and to all.

    The stores are filled without the reader, which would take hours. That keeps more facts, and closes none.
    """
    turns = [
        replace(turn, media=(), id=None, session=f"{case.id} {turn.session}") for case in cases for turn in case.turns
    ]
    added, stored = turns[-_ADDED:], turns[:-_ADDED]
    sizes, config = {"a tenth": len(stored) // 10, "all": len(stored)}, trial.store.config
    off = {role: getattr(config, role).model_copy(update={"enabled": False}) for role in ("reader", "entailment")}
    with TemporaryDirectory(dir=trial.store.path) as folder:
        with Memory(folder, config=config.model_copy(update=off), device=trial.store.device) as memory:
            for name, size in sizes.items():
                memory.for_namespace(name).add_many(stored[:size])
                memory.for_namespace(name).consolidate(progress=trial.progress)
        with Memory(folder, config=config, device=trial.store.device) as memory:
            memory.add_many(added)
            memory.consolidate()  # loads the models
            for turn, (name, size) in product(added, sizes.items()):
                grown = memory.for_namespace(name)
                [id] = grown.add_many([turn]).ids
                yield Score("Seconds for one more turn", seconds_of(grown.consolidate), f"{size} turns")
                yield Score("Seconds for related", seconds_of(partial(grown.related, id)), f"{size} turns")


@contextmanager
def _consolidated(trial: Trial, case: Case, **settings: Any) -> Iterator[Memory]:
    with trial.memory(case.namespace, **settings) as memory:
        index_case(memory, case, trial.progress)
        memory.consolidate(now=_end(memory), progress=trial.progress)
        yield memory


def _end(memory: Memory) -> datetime:
    return memory.list(1)[0].at


def _recalls(memory: Memory, questions: Sequence[Question], places: int) -> list[float]:
    """Return the share of each question's clues that are among its first hits."""
    found = zip(questions, memory.recall_many([one.text for one in questions], K, now=_end(memory)), strict=True)
    return [metrics.recall([hit.record.id for hit in hits[:places]], question.clues) for question, hits in found]


def _familiarity(question: Question, replayed: Sequence[Question]) -> str:
    if question in replayed:
        return "asked before"
    return "known clue" if any({*question.clues} & {*one.clues} for one in replayed) else "new clues"


def _replay(memory: Memory, questions: Sequence[Question]) -> None:
    """A question every ten minutes, so that only the clues of one are used together."""
    now = _end(memory)
    for batch in chunked(questions, _BETWEEN_CONSOLIDATIONS):
        for question, hits in zip(batch, memory.recall_many([one.text for one in batch], K, now=now), strict=True):
            now += timedelta(minutes=10)
            for hit in hits[:_JUDGED]:
                memory.feedback(hit.record.id, hit.record.id in question.clues, now=now)
        memory.consolidate(now=now)


def _empty(memory: Memory) -> None:
    """Delete a namespace's turns, so that the next run starts afresh. Forgetting would erase the cache of calls."""
    tables = memory.workspace.tables
    with tables.store.locked():
        tables.turns.delete(keys := tables.turns.keys())
        tables.segments.replace({}, keys)
