"""The path of every question: recall, have a model propose answers, and give the best if it is likely to be right."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from omnimem.answer.chat import consult
from omnimem.answer.confidence import confidence
from omnimem.answer.embedded import propose
from omnimem.answer.question import Lead, Question, Recall, recalled, up_to_date
from omnimem.answer.steps import Work, run
from omnimem.answer.verdicts import abstain, cite
from omnimem.base.errors import InputError
from omnimem.base.types import Answer, Hit, Step
from omnimem.knowledge.updates import change_in, is_gone
from omnimem.recall.query import View
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_BATCH_QUESTIONS = 64
_NEAREST_HITS = 3


def ask(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    questions: Sequence[str],
    k: int,
    view: View,
    lead: Lead,
    find: Recall,
) -> list[Answer]:
    batches = (questions[start : start + _BATCH_QUESTIONS] for start in range(0, len(questions), _BATCH_QUESTIONS))
    return [
        one
        for batch in batches
        for one in _answers(tables, models, decoder, recalled(tables, models, decoder, batch, k, view, lead, find))
    ]


def answer(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    questions: Sequence[str],
    found: Sequence[Sequence[Hit]],
    today: date,
) -> list[Answer]:
    """Answer each question from these hits alone."""
    return _answers(tables, models, decoder, [Question(*pair, today) for pair in zip(questions, found, strict=True)])


def events(
    tables: Tables, models: Models, decoder: DecodePool, questions: Sequence[Question]
) -> Iterator[tuple[int, Step | Answer]]:
    """Yield each question's steps and then its answer, with its index. Without hits no model is asked."""
    steps = [[Step("recall", one.topic, f"{len(one.hits)} found", [*one.hits])] for one in questions]
    yield from ((index, taken[0]) for index, taken in enumerate(steps))

    def finished(index: int, answer: Answer) -> tuple[int, Answer]:
        return index, replace(answer, nearest=[*questions[index].hits[:_NEAREST_HITS]], steps=steps[index])

    yield from (finished(index, abstain()) for index, one in enumerate(questions) if not one.hits)
    indexes = [index for index, one in enumerate(questions) if one.hits]
    works = [_answer(tables, models, decoder, questions[index]) for index in indexes]
    for at, event in run(models, works):
        if isinstance(event, Step):
            steps[indexes[at]].append(event)
            yield indexes[at], event
        else:
            yield finished(indexes[at], event)


def checked(questions: Sequence[str]) -> Sequence[str]:
    if not all(question.strip() for question in questions):
        raise InputError("The question is empty. Ask something.")
    return questions


def _answer(tables: Tables, models: Models, decoder: DecodePool, question: Question) -> Work[Answer]:
    question = up_to_date(tables, models, question)
    answerer = consult if models.enabled("chat") else propose
    proposals, notes = yield from answerer(tables, models, decoder, question)
    if not proposals:
        return abstain(notes)
    best = max(proposals, key=lambda one: confidence(one) or 0)
    cited = [hit for hit, _ in best.sources]
    told = [*notes, *change_in(question.hits, cited)]
    if best.signs is not None and is_gone(best.text, cited):
        return abstain(told)
    if (chance := confidence(best)) is None:
        return cite(best.text, best.sources, told)
    is_given = chance >= models.config.answer.min_confidence
    yield Step("check", best.text, (best.fault or f"{chance:.0%} likely") + ", so it is not given" * (not is_given))
    return cite(best.text, best.sources, told, chance) if is_given else abstain(notes)


def _answers(tables: Tables, models: Models, decoder: DecodePool, questions: Sequence[Question]) -> list[Answer]:
    answers = {index: event for index, event in events(tables, models, decoder, questions) if isinstance(event, Answer)}
    return [answers[index] for index in range(len(questions))]
