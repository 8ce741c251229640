"""The path of every question: recall, have a model propose answers, and give the best if it is likely to be right."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from more_itertools import chunked

from omnimem.answer.chat.propose import propose as propose_by_chat
from omnimem.answer.embedded.propose import propose
from omnimem.answer.proposals import abstain, cite, confidence
from omnimem.answer.question import Preamble, Question, Recall, evidence_for, recall_questions, up_to_date
from omnimem.answer.steps import Work, run
from omnimem.base.errors import InputError, ModelUnavailableError
from omnimem.base.prompts import count_tokens
from omnimem.base.types import Answer, Context, Hit, Profile, Step
from omnimem.context.evidence import Limits
from omnimem.knowledge.changes import change_in, is_gone
from omnimem.knowledge.profile import profile_for
from omnimem.recall.query import View
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_BATCH_QUESTIONS = 64
_NEAREST_HITS = 3
_PROFILE_SHARE = 0.5
log = logging.getLogger("omnimem")


def ask(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    questions: Sequence[str],
    k: int,
    view: View,
    preamble: Preamble,
    find: Recall,
) -> list[Answer]:
    """Recall for each question with `find`, and answer it."""
    return [
        one
        for batch in chunked(questions, _BATCH_QUESTIONS)
        for one in _answers(
            tables, models, decoder, recall_questions(tables, models, decoder, batch, k, view, preamble, find)
        )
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

    for index, event in run(models, [_answer(tables, models, decoder, one) for one in questions]):
        if isinstance(event, Step):
            steps[index].append(event)
            yield index, event
        else:
            yield finished(index, event)


def checked(questions: Sequence[str]) -> Sequence[str]:
    if not all(question.strip() for question in questions):
        raise InputError("The question is empty. Ask something.")
    return questions


def brief(
    tables: Tables, models: Models, decoder: DecodePool, question: Question, view: View, tokens: int, pictures: int
) -> Context:
    """Return the context for another model: the standing facts that could matter, and then the evidence.

    If a model that only the profile and the changes need cannot be had, the evidence comes without them.
    """
    profile, notes = Profile("", []), []
    try:
        question = up_to_date(tables, models, question)
        profile = profile_for(tables, models, question.text, view.moment, view.scope, int(_PROFILE_SHARE * tokens))
    except ModelUnavailableError as error:
        notes.append(f"The profile is left out, and changes may not be marked. {error}")
        log.warning(notes[0])
    limits = Limits(tokens - (count_tokens(f"{profile.text}\n\n") + 1 if profile.text else 0), pictures)
    evidence = evidence_for(tables, models, decoder, question, limits)
    return replace(evidence, notes=[*evidence.notes, *notes]).context(profile)


def _answer(tables: Tables, models: Models, decoder: DecodePool, question: Question) -> Work[Answer]:
    question = up_to_date(tables, models, question)
    if not question.hits:
        return abstain(question.agenda.notes if question.agenda else ())
    answerer = propose_by_chat if models.enabled("chat") else propose
    proposals, notes = yield from answerer(tables, models, decoder, question)
    notes = [*notes, *(question.agenda.notes if question.agenda else ())]
    if not proposals:
        return abstain(notes)
    best = max(proposals, key=lambda one: confidence(one) or 0)
    cited = [hit for hit, _ in best.sources]
    told = [*notes, *change_in(question.hits, cited)]
    if best.features is not None and is_gone(best.text, cited):
        return abstain(told)
    if (chance := confidence(best)) is None:
        return cite(best.text, best.sources, told)
    is_given = chance >= max(models.config.answer.min_confidence, question.guidance.min_confidence)
    yield Step("check", best.text, (best.fault or f"{chance:.0%} likely") + ", so it is not given" * (not is_given))
    return cite(best.text, best.sources, told, chance) if is_given else abstain(notes)


def _answers(tables: Tables, models: Models, decoder: DecodePool, questions: Sequence[Question]) -> list[Answer]:
    answers = {index: event for index, event in events(tables, models, decoder, questions) if isinstance(event, Answer)}
    return [answers[index] for index in range(len(questions))]
