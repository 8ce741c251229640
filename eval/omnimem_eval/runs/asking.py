"""Put a batch of questions to one system. This is the only way from a question to a system."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from omnimem.answer.ask import answer
from omnimem.base.errors import InputError, OmnimemError
from omnimem.base.types import Hit
from omnimem.context.evidence import Limits, assemble
from omnimem_eval.runs.calls import estimate_tokens
from omnimem_eval.systems import History, NotRunError, Reader, Retriever, text_of
from omnimem_eval.systems.oracle import Oracle
from omnimem_eval.systems.scoring import rank_score
from omnimem_eval.types import Outcome, Question

Item = TypeVar("Item")
Made = TypeVar("Made")


class Examiner:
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
        found, seconds = _each(partial(self._recall, self._system), questions)
        outcomes = [self._recalled(*pair, seconds) for pair in zip(questions, found, strict=True)]
        ready = {at: (questions[at].text, hits) for at, hits in enumerate(found) if isinstance(hits, list)}
        if self._answers and ready:
            replies, seconds = _each(self._answer, list(ready.values()))
            for at, reply in zip(ready, replies, strict=True):
                outcomes[at] = _answered(outcomes[at], reply, seconds)
        return outcomes

    def _read(self, system: Reader, questions: Sequence[Question]) -> list[Outcome]:
        replies, seconds = _each(system.answer, [question.text for question in questions])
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
            return failed(self._name, question, hits)
        memory = self._history.memory
        limits = Limits(memory.config.answer.max_tokens)
        evidence = assemble(*memory.workspace, question.text, hits, self._history.today, limits)
        ids, texts = [hit.record.id for hit in hits], [text_of(hit.record) for hit in hits]
        return Outcome(
            self._name, question.id, ids, texts, evidence_tokens=estimate_tokens(evidence.text), recall_seconds=seconds
        )

    def _answer(self, asked: Sequence[tuple[str, list[Hit]]]) -> list[str]:
        questions, found = zip(*asked, strict=True)
        return [one.text for one in answer(*self._history.workspace, questions, found, self._history.today)]


def failed(system: str, question: Question, error: Exception) -> Outcome:
    return Outcome(system, question.id, None, [], error=_explained(error))


def _answered(outcome: Outcome, reply: str | Exception, seconds: float) -> Outcome:
    if isinstance(reply, Exception):
        return replace(outcome, error=_explained(reply), answer_seconds=seconds)
    return replace(outcome, answer=str(reply), answer_seconds=seconds)


def _explained(error: Exception) -> str:
    return str(error) if isinstance(error, OmnimemError) else f"{type(error).__name__}: {error}"


def _each(
    work: Callable[[Sequence[Item]], Sequence[Made]], items: Sequence[Item]
) -> tuple[list[Made | Exception], float]:
    """What was made of each item, or why nothing was, and the seconds per item."""
    began = time.perf_counter()
    return _isolating(work, items), (time.perf_counter() - began) / len(items)


def _isolating(work: Callable[[Sequence[Item]], Sequence[Made]], items: Sequence[Item]) -> list[Made | Exception]:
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
    return [one for item in items for one in _isolating(work, [item])]
