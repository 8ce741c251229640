"""Measure what each stage of a run costs, on a small piece of its data in a scratch store."""

import logging
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from omnimem import Attachment, Memory, ModelError, Turn
from omnimem_eval.runs.estimate import ANSWERS, COSTS, RETRIEVALS, Cost, Rates, files_of
from omnimem_eval.runs.record import Answered, Line
from omnimem_eval.runs.runner import Examiner, Runner
from omnimem_eval.systems import History, NotRunError
from omnimem_eval.types import Case, Outcome, Question

_QUESTIONS, _TURNS, _FILES, _JUDGED = 5, 24, 4, 2
_PAID_ROLES = ("chat", "judge")

log = logging.getLogger("omnimem")


@dataclass
class Probe:
    """Fills in `rates`. The `runner` must have an empty store without a cache, and an empty journal."""

    runner: Runner
    rates: Rates

    def measure(self, case: Case, files: Mapping[str, Sequence[str]]) -> None:
        """`files` are those of all histories, by kind. A stage's first item is not timed, since it loads models."""
        chance = random.Random(0)
        pool = [one for one in case.questions if one.clues] or case.questions
        questions = chance.sample(pool, min(_QUESTIONS, len(pool)))
        chosen = {clue for one in questions for clue in one.clues}
        chosen |= {str(turn.id) for turn in chance.sample(case.turns, min(_TURNS, len(case.turns)))}
        turns = [turn for turn in case.turns if turn.id in chosen]
        self.rates.turns = len(turns)
        with self.runner.store.open("probe") as memory:
            self._index(memory, turns, files)
            history = History(turns, case.now, case.persona, memory)
            asked = [self._ask(name, history, questions) for name in self.runner.systems]
        by_id = {one.id: one for one in questions}
        fullest = max(asked, key=lambda outcomes: (any(one.retrieved_texts for one in outcomes), len(outcomes)))
        self._judge([Answered(case, by_id[one.question], Line(one.question, case.id, None, one)) for one in fullest])

    def _index(self, memory: Memory, turns: Sequence[Turn], files: Mapping[str, Sequence[str]]) -> None:
        """Files go first, so that the rate of turns is that of a history whose files are known."""
        aside, describe, ours = memory.for_namespace("files"), self.runner.options.describe, files_of(turns)
        aside.add(turns[0].text or "Hello.")
        for kind, every in files.items():
            sources = dict.fromkeys([*ours[kind], *every[: max(0, _FILES - len(ours[kind]))]])
            bare = [Turn(media=[Attachment(source, copy=False)]) for source in sources]
            if len(bare) > 1:
                aside.add_many([bare.pop()], describe=describe)
            with self._metered(kind, len(bare)):
                aside.add_many(bare, describe=describe)
        with self._metered("turns", len(turns)):
            memory.add_many(turns, describe=describe)

    def _ask(self, name: str, history: History, questions: Sequence[Question]) -> list[Outcome]:
        options, timed = self.runner.options, questions[1:] or questions
        try:
            with ExitStack() as stack:
                with self._metered(f"{name}: turns", len(history.turns)):
                    system = self.runner.systems[name](history)
                if close := getattr(system, "close", None):
                    stack.callback(close)
                examiner = Examiner(name, system, history, options.k, not options.no_answers)
                examiner.ask(questions[:1])
                with self._metered(f"{name}: questions", len(timed)):
                    outcomes = examiner.ask(timed)
        except NotRunError as error:
            log.warning("%s will not be run. %s", name, error)
            self.rates.stages.pop(f"{name}: turns", None)
            return []
        if not (sound := [one for one in outcomes if one.error is None]):
            raise ModelError(
                f"{name} failed every question of the probe, so the run has not begun. {outcomes[0].error}"
            )
        if sound[0].retrieved is not None:
            self.rates.retrieving.append(name)
        elif sound[0].evidence_tokens:
            self.rates.reading.append(name)
        return sound

    def _judge(self, answered: Sequence[Answered]) -> None:
        """As many go at once as in the run, since only some servers gain by it."""
        if not (self.runner.umpire and answered):
            return
        for stage in (ANSWERS, RETRIEVALS):
            due = [_only(stage, one) for one in answered[: max(_JUDGED, self.runner.options.judge_concurrency)]]
            with self._metered(stage, len(due)):
                lines = list(self.runner.judge(due))
            if not self.rates.stages[stage]["calls"]:
                del self.rates.stages[stage]
            if all(line.unjudged for line in lines):
                remedy = "Choose a stronger --judge" + ", or pass --no-retrieval-judge" * (stage == RETRIEVALS)
                reason = next(iter(lines[0].unjudged.values()))
                raise ModelError(f"The probe failed at {stage}, so the run has not begun. {reason} {remedy}.")

    @contextmanager
    def _metered(self, stage: str, items: int) -> Iterator[None]:
        before = self._spent()
        yield
        self.rates.stages[stage] = {name: (value - before[name]) / items for name, value in self._spent().items()}

    def _spent(self) -> Cost:
        usage = self.runner.store.calls.usage()
        counts: Cost = {name: sum(usage.get(role, {}).get(name, 0) for role in _PAID_ROLES) for name in COSTS}
        return counts | {"seconds": time.perf_counter()}


def _only(stage: str, one: Answered) -> Answered:
    outcome = one.line.outcome
    part = replace(outcome, retrieved_texts=[]) if stage == ANSWERS else replace(outcome, answer=None)
    return replace(one, line=replace(one.line, outcome=part))
