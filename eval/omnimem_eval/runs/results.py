"""Find the outcomes of questions in a journal, and score them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from omnimem.base.errors import InputError
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.measures import shares
from omnimem_eval.runs.journal import Journal, Line, question_keys
from omnimem_eval.types import Case, Question, Result

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Answered:
    case: Case
    question: Question
    line: Line


def answered(cases: Sequence[Case], systems: Sequence[str], journal: Journal) -> Iterator[Answered]:
    """Each outcome once, though cases may overlap."""
    questions: dict[str, tuple[Case, Question]] = {}
    for case in cases:
        keys = question_keys(case)
        questions |= {keys[question.id]: (case, question) for question in case.questions}
    if len({(case.id, case.tier, one.id) for case, one in questions.values()}) < len(questions):
        raise InputError("These runs were made on different data under the same names. Report them apart.")
    for system in systems:
        for key, (case, question) in questions.items():
            if line := journal.find(system, key):
                yield Answered(case, question, line)


def judge_of(found: Sequence[Answered]) -> str | None:
    """The one judge of these outcomes, if they have any."""
    judges = sorted({one.line.judge for one in found if one.line.judge})
    if len(judges) > 1:
        raise InputError(f"These outcomes were judged by {' and '.join(judges)}. Run them again with one --judge.")
    if judges and (left := sum(not one.line.judge and one.line.outcome.error is None for one in found)):
        log.warning("%d outcomes have not been judged. Run their commands again with --judge %s.", left, judges[0])
    return judges[0] if judges else None


def scored(one: Answered, k: int) -> Result:
    line = one.line
    scores = BENCHMARKS[one.case.benchmark].score(one.case, one.question, line.outcome, k) | line.verdicts
    return Result(one.case, one.question, line.outcome, scores | shares(scores, line.outcome.answer), line.unjudged)
