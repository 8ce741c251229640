"""Index each case, and put to each system the questions that it has not answered yet."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from omnimem.base.errors import InputError
from omnimem.base.types import Describe, OnProgress
from omnimem.memory import Memory
from omnimem.runtime.config import Config
from omnimem_eval.runs.asking import Examiner, failed
from omnimem_eval.runs.calls import Calls
from omnimem_eval.runs.indexing import index_case
from omnimem_eval.runs.journal import Journal, Line, question_keys
from omnimem_eval.runs.record import Pass
from omnimem_eval.systems import History, NotRunError
from omnimem_eval.systems.registry import Factory
from omnimem_eval.types import Case, Outcome, Question

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Runner:
    """Adds outcomes to `journal`, and to `record` what else there is to say."""

    systems: Mapping[str, Factory]
    config: Config
    describe: Describe | None
    k: int
    answers: bool
    calls: Calls
    journal: Journal
    record: Pass
    progress: OnProgress
    allow_missing_media: bool

    def run(self, case: Case) -> bool:
        """Return whether there was anything to do."""
        keys = question_keys(case)
        due = {
            name: questions
            for name in self.systems
            if name not in self.record.not_run
            and (questions := [one for one in case.questions if not self._is_done(name, keys[one.id])])
        }
        if not due:
            return False
        log.info("%s: %d turns", " ".join(filter(None, [case.benchmark, case.id, case.tier])), len(case.turns))
        with Memory(Path(self.record.store), case.namespace, self.config, device=self.record.device) as memory:
            history = self._index(case, memory)
            for name, questions in due.items():
                with self.timed(name):
                    for outcomes in self._outcomes(name, history, questions):
                        self.journal.append([Line(keys[one.question], case.id, case.tier, one) for one in outcomes])
        return True

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.record.seconds[stage] = round(self.record.seconds.get(stage, 0) + time.perf_counter() - began, 3)

    def _is_done(self, system: str, key: str) -> bool:
        line = self.journal.find(system, key)
        return line is not None and line.outcome.error is None

    def _index(self, case: Case, memory: Memory) -> History:
        memory.workspace.models.build_with(self.calls.build)
        with self.timed("indexing"):
            unread = index_case(memory, case, self.progress, self.describe, self.allow_missing_media)
        if len(memory) != len(case.turns):
            raise InputError(
                f"The namespace {case.namespace} of {memory.path} holds {len(memory)} turns, and the benchmark's "
                f"history {len(case.turns)}. Choose another --store."
            )
        self.record.unread_media[case.namespace] = unread
        return History(case.turns, case.now, case.persona, memory)

    def _outcomes(self, name: str, history: History, questions: Sequence[Question]) -> Iterator[list[Outcome]]:
        """A system that cannot start, or cannot go on, fails the questions that are left."""
        done = 0
        try:
            with ExitStack() as stack:
                examiner = self._start(name, history, stack)
                self.progress(name, 0, len(questions))
                while batch := questions[done : done + self.record.batch]:
                    yield examiner.ask(batch)
                    done += len(batch)
                    self.progress(name, done, len(questions))
        except Exception as error:
            if isinstance(error, NotRunError) and all(line.outcome.system != name for line in self.journal):
                self.record.not_run[name] = str(error)
            elif done == len(questions):
                raise
            else:
                yield [failed(name, question, error) for question in questions[done:]]

    def _start(self, name: str, history: History, stack: ExitStack) -> Examiner:
        system = self.systems[name](history)
        if close := getattr(system, "close", None):
            stack.callback(close)
        if note := getattr(system, "note", ""):
            self.record.notes[name] = str(note)
        return Examiner(name, system, history, self.k, self.answers)
