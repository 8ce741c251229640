"""Index each case, put to each system the questions that it has not answered yet, and have the outcomes judged."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from omnimem import Hit, InputError, Memory, OmnimemError
from omnimem.base.types import OnProgress
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.calls import CachedStore, estimate_tokens
from omnimem_eval.cases import index_case
from omnimem_eval.cli import Options
from omnimem_eval.judges import Judge, judge_model, judge_name, judge_url, read_templates
from omnimem_eval.runs.record import Answered, Journal, Line, Pass, question_keys
from omnimem_eval.systems import History, NotRunError, Reader, Retriever, text_of
from omnimem_eval.systems.base import Factory
from omnimem_eval.systems.retrievers import Oracle
from omnimem_eval.systems.scoring import rank_score
from omnimem_eval.types import Case, Outcome, Question

Item = TypeVar("Item")
Output = TypeVar("Output")

log = logging.getLogger("omnimem")


@dataclass
class Runner:
    """Adds outcomes to `journal`, and times and notes to `record`."""

    systems: Mapping[str, Factory]
    store: CachedStore
    options: Options
    journal: Journal
    record: Pass
    progress: OnProgress
    umpire: Judge | None = field(init=False)

    def __post_init__(self) -> None:
        """The judge is built first, so that a fault in its settings wastes no run."""
        options, self.umpire = self.options, None
        if options.judge or options.judge_url:
            model = judge_model(options.judge, options.judge_url, options.judge_timeout)
            cached = self.store.calls.wrap("judge", model, [judge_name(options.judge), judge_url(options.judge_url)])
            templates = read_templates(options.judge_prompts) if options.judge_prompts else {}
            self.umpire = Judge(cached, templates, of_retrieval=not options.no_retrieval_judge)

    def unanswered(self, case: Case) -> dict[str, list[Question]]:
        """Return the questions that are still to be put, by system."""
        keys = question_keys(case)
        return {
            name: questions
            for name in self.systems
            if name not in self.record.not_run
            and (questions := [one for one in case.questions if not self._is_done(name, keys[one.id])])
        }

    def unjudged(self, cases: Sequence[Case]) -> list[Answered]:
        """Return the outcomes that the judge has still to score, by these rules. Failed judgments are among them."""
        if self.umpire is None:
            return []
        wanted = judge_name(self.options.judge), self.umpire.rules
        sound = (one for one in self.journal.answered(cases, self.record.systems) if one.line.outcome.error is None)
        return [one for one in sound if (one.line.judge, one.line.rules) != wanted or one.line.unjudged]

    def run(self, case: Case) -> bool:
        """Return whether there was anything to do."""
        if not (due := self.unanswered(case)):
            return False
        keys = question_keys(case)
        log.info("%s: %d turns", " ".join(filter(None, [case.benchmark, case.id, case.tier])), len(case.turns))
        with self.store.open(case.namespace) as memory:
            history = self._index(case, memory)
            for name, questions in due.items():
                with self._timed(name):
                    for outcomes in self._outcomes(name, history, questions):
                        self.journal.append([Line(keys[one.question], case.id, case.tier, one) for one in outcomes])
        return True

    def judge(self, due: Sequence[Answered]) -> Iterator[Line]:
        """Have these outcomes scored. Each is yielded once it is in the journal, and its time on record."""
        if (umpire := self.umpire) is None:
            return
        name, rules = judge_name(self.options.judge), umpire.rules

        def judged(one: Answered) -> Line:
            judge = replace(umpire)
            verdicts, unjudged = BENCHMARKS[one.case.benchmark].judge(judge, one.case, one.question, one.line.outcome)
            line = replace(one.line, judge=name, verdicts=verdicts, unjudged=unjudged, unparsable=judge.unparsable)
            return replace(line, rules=rules, prompts="benchmark" if judge.templates else "omnimem")

        pool = ThreadPoolExecutor(self.options.judge_concurrency, thread_name_prefix="omnimem-judge")
        with ExitStack() as stack:
            stack.callback(pool.shutdown, cancel_futures=True)
            lines = pool.map(judged, due)
            for done in range(1, len(due) + 1):
                with self._timed("judging"):
                    self.journal.append([line := next(lines)])
                self.progress("Judging", done, len(due))
                yield line

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.record.seconds[stage] = round(self.record.seconds.get(stage, 0) + time.perf_counter() - began, 3)

    def _is_done(self, system: str, key: str) -> bool:
        line = self.journal.find(system, key)
        return line is not None and line.outcome.error is None

    def _index(self, case: Case, memory: Memory) -> History:
        with self._timed("indexing"):
            unread = index_case(memory, case, self.progress, self.options.describe, self.options.allow_missing_media)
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
                system = self.systems[name](history)
                if close := getattr(system, "close", None):
                    stack.callback(close)
                if note := getattr(system, "note", ""):
                    self.record.notes[name] = str(note)
                examiner = Examiner(name, system, history, self.options.k, not self.options.no_answers)
                self.progress(name, 0, len(questions))
                while batch := questions[done : done + self.options.batch]:
                    yield examiner.ask(batch)
                    done += len(batch)
                    self.progress(name, done, len(questions))
        except Exception as error:
            if isinstance(error, NotRunError) and all(line.outcome.system != name for line in self.journal):
                self.record.not_run[name] = str(error)
            elif done == len(questions):
                raise
            else:
                yield [_failed(name, question, error) for question in questions[done:]]


class Examiner:
    """Puts batches of questions to one system. This is the only way from a question to a system."""

    def __init__(self, name: str, system: object, history: History, k: int, answers: bool) -> None:
        if not isinstance(system, Retriever | Oracle | Reader):
            raise NotRunError("It has neither `recall`, nor `answer` and `evidence`. See docs/evaluation.md.")
        if not (answers or isinstance(system, Retriever | Oracle)):
            raise NotRunError("It retrieves nothing, and --no-answers was given.")
        self._name, self._system, self._history, self._k, self._answers = name, system, history, k, answers
        self._records = {record.id: record for record in history.records}

    def ask(self, questions: Sequence[Question]) -> list[Outcome]:
        """A question's seconds are its share of the batch's."""
        if not isinstance(self._system, Retriever | Oracle):
            return self._read(self._system, questions)
        found, seconds = _timed_batch(partial(self._recall, self._system), questions)
        outcomes = [self._recalled(*pair, seconds) for pair in zip(questions, found, strict=True)]
        ready = {at: (questions[at].text, hits) for at, hits in enumerate(found) if isinstance(hits, list)}
        if self._answers and ready:
            replies, seconds = _timed_batch(self._answer, list(ready.values()))
            for at, reply in zip(ready, replies, strict=True):
                outcomes[at] = _answered(outcomes[at], reply, seconds)
        return outcomes

    def _read(self, system: Reader, questions: Sequence[Question]) -> list[Outcome]:
        replies, seconds = _timed_batch(system.answer, [question.text for question in questions])
        tokens = estimate_tokens(system.evidence)
        return [
            _answered(Outcome(self._name, question.id, None, [], evidence_tokens=tokens), reply, seconds)
            for question, reply in zip(questions, replies, strict=True)
        ]

    def _recall(self, system: Retriever | Oracle, questions: Sequence[Question]) -> list[list[Hit]]:
        texts = [question.text for question in questions]
        if isinstance(system, Oracle):
            return [self._hits(found) for found in system.rank(texts, [one.clues for one in questions], self._k)]
        return [self._hits(found) for found in system.recall(texts, self._k)]

    def _hits(self, found: Sequence[str | Hit]) -> list[Hit]:
        """Every system gets at most K distinct turns."""
        hits: dict[str, Hit] = {}
        for one in found:
            id = one.record.id if isinstance(one, Hit) else one
            if id not in self._records:
                raise InputError(
                    f"{self._name} recalled {id!r:.80}, which is no turn's id. Return ids of history.turns."
                )
            hits.setdefault(id, one if isinstance(one, Hit) else Hit(self._records[id], rank_score(len(hits)), []))
        return list(hits.values())[: self._k]

    def _recalled(self, question: Question, hits: list[Hit] | Exception, seconds: float) -> Outcome:
        if isinstance(hits, Exception):
            return _failed(self._name, question, hits)
        evidence = self._history.memory.context(question.text, max_media=0, hits=hits, now=self._history.today).text
        ids, texts = [hit.record.id for hit in hits], [text_of(hit.record) for hit in hits]
        return Outcome(
            self._name, question.id, ids, texts, evidence_tokens=estimate_tokens(evidence), recall_seconds=seconds
        )

    def _answer(self, asked: Sequence[tuple[str, list[Hit]]]) -> list[str]:
        questions, found = zip(*asked, strict=True)
        return [one.text for one in self._history.memory.ask_many(questions, hits=found, now=self._history.today)]


def _failed(system: str, question: Question, error: Exception) -> Outcome:
    return Outcome(system, question.id, None, [], error=_explained(error))


def _answered(outcome: Outcome, reply: str | Exception, seconds: float) -> Outcome:
    if isinstance(reply, Exception):
        return replace(outcome, error=_explained(reply), answer_seconds=seconds)
    return replace(outcome, answer=str(reply), answer_seconds=seconds)


def _explained(error: Exception) -> str:
    return str(error) if isinstance(error, OmnimemError) else f"{type(error).__name__}: {error}"


def _timed_batch(
    work: Callable[[Sequence[Item]], Sequence[Output]], items: Sequence[Item]
) -> tuple[list[Output | Exception], float]:
    """Return each item's output or error, and the seconds per item."""
    began = time.perf_counter()
    return _one_by_one_on_error(work, items), (time.perf_counter() - began) / len(items)


def _one_by_one_on_error(
    work: Callable[[Sequence[Item]], Sequence[Output]], items: Sequence[Item]
) -> list[Output | Exception]:
    """When a batch fails its items are tried alone, so that one does not take the others with it."""
    try:
        made = work(items)
        if len(made) != len(items):
            raise InputError(f"The system gave {len(made)} results for {len(items)} questions. Give one for each.")
        return list(made)
    except NotRunError:
        raise
    except Exception as error:  # noqa: BLE001 (it is reported as the question's outcome)
        if len(items) == 1:
            return [error]
    return [one for item in items for one in _one_by_one_on_error(work, [item])]
