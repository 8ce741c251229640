"""Propose answers with the embedded models, in the way that the form of the question asks for."""

import re
from collections.abc import Sequence
from dataclasses import replace

from omnimem.answer import choices, counting, dating, events
from omnimem.answer.claims import verify
from omnimem.answer.inquiry import Inquiry, Proposal
from omnimem.answer.lookup import look_up
from omnimem.answer.question import Question
from omnimem.answer.steps import Work
from omnimem.answer.storyline import summarise
from omnimem.base.periods import periods
from omnimem.base.question_forms import Form, end_of, form_of
from omnimem.base.types import Hit
from omnimem.context.evidence import asks_for_file
from omnimem.context.relevance import relevance
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_RIVALRY = 0.1
_QUESTION_CHARACTERS, _OPTIONS_CHARACTERS = 500, 2000


def propose(
    tables: Tables, models: Models, decoder: DecodePool, question: Question
) -> Work[tuple[list[Proposal], list[str]]]:
    """Every reply that could be given, and notes on the media that could not be looked at."""
    inquiry = inquiry_of(tables, models, question)
    has_options = bool(choices.options_of(inquiry.question)[1])
    listed = [] if has_options else events.events_to_order(inquiry)
    if inquiry.form in ("conflict", "yes or no") and not (has_options or listed):
        return (yield from verify(tables, models, decoder, inquiry))
    if inquiry.form == "summary" and not has_options:
        return (yield from summarise(tables.store, models, decoder, inquiry))
    if inquiry.relevance.is_none and not any(periods(inquiry.question, inquiry.today)):
        return [], []
    if has_options:
        return (yield from choices.pick_option(tables, models, decoder, inquiry)), []
    if asks_for_file(inquiry.question) and (files := choices.pick_file(tables, models, inquiry)):
        return files, []
    if listed:
        return (yield from events.order(tables, models, decoder, inquiry, listed)), []
    if inquiry.form == "sequence" and (found := (yield from events.sequence(tables, models, decoder, inquiry))):
        return found, []
    return (yield from look_up(tables, models, decoder, inquiry))


def inquiry_of(tables: Tables, models: Models, question: Question) -> Inquiry:
    question = replace(question, text=_ending(question.text), about=_ending(question.about))
    form = form_of(question.text)
    text, hits = _at_the_time_asked(tables, models, question, form)
    is_current = any(fact.valid_to is None for fact in hits[0].facts)
    outdated = [hit for hit in question.hits if is_current and hit.facts and hit.record.id != hits[0].record.id]
    relevant = relevance(tables, models, question.topic, [*hits[:1], *outdated, *hits[1:]] if outdated else hits)
    asked = Inquiry(question.text, question.topic, question.today, hits, form, relevant, outdated, question.search)
    return asked.reworded(text)


def _ending(text: str) -> str:
    """The reader is given a question many times over, and a long one mostly ends with what it asks."""
    most = _OPTIONS_CHARACTERS if choices.options_of(text[-_OPTIONS_CHARACTERS:])[1] else _QUESTION_CHARACTERS
    return text if len(text) <= most else re.sub(r"^[^.?!]*[.?!]\s+(?=\S)", "", text[-most:])


def _at_the_time_asked(tables: Tables, models: Models, question: Question, form: Form) -> tuple[str, Sequence[Hit]]:
    """Where a value changed, the hit that held at the time asked about comes first.

    Once an "as of" has been dealt with, it is taken out of the question: the reader would look for that date.
    """
    text, best = question.text, question.hits[0]
    period = next(periods(text, question.today), None)
    undated = re.sub(rf"(?i),? ?\bas (?:of )?{re.escape(period.phrase)},?", "", text) if period else text
    until = period.last if period and undated != text else None
    if any(fact.valid_to is None for fact in best.facts):  # a small reader would take an outdated value from the others
        return undated, [best]
    if form not in ("fact", "list", "number") or " or " in text or counting.operation(text):
        return text, question.hits
    hits, (end, _) = dating.around_event(tables, models, text, question.hits), end_of(text)
    if not (end or until):
        return text, hits
    hits = dating.foremost(hits, end != "first", period.last if period else None, _RIVALRY)
    return undated if until and hits[0].record.at.date() <= until else text, hits
