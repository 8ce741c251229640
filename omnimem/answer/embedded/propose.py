"""Propose answers with the embedded models, in the way that the form of the question asks for."""

import re
from collections.abc import Sequence
from dataclasses import replace

from omnimem.answer.embedded import choices, counting, dating, events
from omnimem.answer.embedded.claims import verify
from omnimem.answer.embedded.lookup import look_up
from omnimem.answer.embedded.passages import Inquiry
from omnimem.answer.embedded.summaries import summarise
from omnimem.answer.embedded.whereabouts import whereabouts
from omnimem.answer.proposals import Proposal
from omnimem.answer.question import Question
from omnimem.answer.steps import Work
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
    """Return every reply that could be given, and notes on the media that could not be looked at."""
    if places := whereabouts(question):
        return places, []
    if (agenda := question.agenda) and agenda.reply is not None:
        sources = [(hit, ()) for hit in agenda.events]
        return [Proposal(agenda.reply, sources, {"on the calendar": 1.0})] if agenda.reply else [], []
    inquiry = to_inquiry(tables, models, question)
    has_options = bool(choices.options_of(inquiry.question)[1])
    listed = [] if has_options else events.events_to_order(inquiry)
    if inquiry.form in ("conflict", "yes or no") and not (has_options or listed):
        return (yield from verify(tables, models, decoder, inquiry))
    if inquiry.form == "summary" and not has_options:
        return (yield from summarise(tables.store, models, decoder, inquiry))
    if inquiry.relevance.is_unrelated and not any(periods(inquiry.question, inquiry.today)):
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


def to_inquiry(tables: Tables, models: Models, question: Question) -> Inquiry:
    """Add to a question its form, the relevance of its hits, and which of them held at the time asked about."""
    question = replace(question, text=_ending(question.text), about=_ending(question.about))
    form = form_of(question.text)
    text, hits = _at_the_time_asked(tables, models, question, form)
    is_current = any(fact.valid_to is None for fact in hits[0].facts)
    outdated = [hit for hit in question.hits if is_current and hit.facts and hit.record.id != hits[0].record.id]
    relevant = relevance(tables, models, question.topic, [*hits[:1], *outdated, *hits[1:]] if outdated else hits)
    asked = Inquiry(question.text, question.topic, question.today, hits, form, relevant, outdated, question.search)
    return replace(asked, room=question.guidance.room).reworded(text)


def _ending(text: str) -> str:
    """Return the end of a long question, where it mostly asks. The reader is given it many times over."""
    most = _OPTIONS_CHARACTERS if choices.options_of(text[-_OPTIONS_CHARACTERS:])[1] else _QUESTION_CHARACTERS
    return text if len(text) <= most else re.sub(r"^[^.?!]*[.?!]\s+(?=\S)", "", text[-most:])


def _at_the_time_asked(tables: Tables, models: Models, question: Question, form: Form) -> tuple[str, Sequence[Hit]]:
    """Return the question without its "as of", and the hits with the one that held then first.

    The reader would otherwise look for that date.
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
    hits = dating.earliest_or_latest(hits, end != "first", period.last if period else None, _RIVALRY)
    return undated if until and hits[0].record.at.date() <= until else text, hits
