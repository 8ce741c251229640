"""A question with its hits, the conversation that it follows, and the files that came with it."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import TypeAlias

from omnimem.answer.agenda import Agenda, consult
from omnimem.base.prompts import shorten
from omnimem.base.types import Attachment, Hit, Turn
from omnimem.context.evidence import Evidence, Limits, assemble, select
from omnimem.context.media import shown_file
from omnimem.context.relevance import relevance
from omnimem.knowledge.changes import read_for_changes
from omnimem.protocols import Part
from omnimem.recall.hits import words_of
from omnimem.recall.query import View
from omnimem.recall.recall import recall
from omnimem.recall.search import example_file, from_example, list_period, rank
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.speakers import unmarked

_EARLIER_TURNS, _TOPICAL_TURNS, _EARLIER_TOKENS = 4, 2, 80
_REFERS_BACK = re.compile(
    r"(?i)^\W*(?:and|but|so|what about|how about)\b|^\W*(?:\w+\W*){1,3}$"
    r"|\b(?:it|its|that|this|these|those|they|them|their|he|him|his|she|her|there|then)\b"
)
_ASIDE = 0.02
_ALIKE, _AS_ALIKE = 1.7, 0.85


@dataclass(frozen=True)
class Preamble:
    """What a question comes with: the turns just before it, and files that the asker shows."""

    history: Sequence[Turn] = ()
    media: Sequence[Attachment] = ()


@dataclass(frozen=True)
class Guidance:
    """What a memory program asks of the answerer. It can make that more cautious than the config, and never less.

    A chat model is given the `instructions`, and the `layout` as its evidence: lines, each with its record's id if it
    has one. `room` scales how much evidence is read, within the config's limit.
    """

    instructions: str = ""
    layout: Sequence[tuple[str | None, str]] = ()
    min_confidence: float = 0.0
    room: float = 1.0


@dataclass(frozen=True)
class Found:
    hits: list[Hit]
    guidance: Guidance = field(default_factory=Guidance)


Recall: TypeAlias = Callable[[Tables, Models, Sequence[str], int, View], list[Found]]


@dataclass(frozen=True)
class Question:
    """A question with its hits. `about` has the earlier words that it refers to.

    `search` and `during` find further hits, by words and by period, if that is allowed. With a `view`, the calendars
    are consulted, and `agenda` has the events that it asks about.
    """

    text: str
    hits: Sequence[Hit]
    today: date
    about: str = ""
    earlier: Sequence[tuple[str, str]] = ()
    shown: Sequence[Part] = ()
    search: Callable[[str], Sequence[Hit]] | None = None
    during: Callable[[date, date], Sequence[Hit]] | None = None
    view: View | None = None
    agenda: Agenda | None = None
    guidance: Guidance = field(default_factory=Guidance)

    @property
    def topic(self) -> str:
        return f"{self.about} {self.text}".strip()


def own_recall(tables: Tables, models: Models, questions: Sequence[str], k: int, view: View) -> list[Found]:
    return [*map(Found, recall(tables, models, questions, k, view))]


def recall_questions(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    questions: Sequence[str],
    k: int,
    view: View,
    preamble: Preamble,
    find: Recall = own_recall,
) -> list[Question]:
    """Return each question with its hits, recalled in the light of its history and files."""

    def look_for(words: str) -> Found:
        return find(tables, models, [words], k, view)[0]

    earlier = [(turn.speaker or "", shorten(turn.text, _EARLIER_TOKENS)) for turn in preamble.history[-_EARLIER_TURNS:]]
    asked = [
        Question(
            text,
            [],
            view.today,
            earlier=earlier,
            search=lambda words: look_for(words).hits,
            during=partial(list_period, tables, models, text, view),
            view=view,
        )
        for text in questions
    ]
    if preamble.media:
        return [_about_files(tables, models, decoder, one, preamble.media, look_for, k, view) for one in asked]
    if earlier:
        return [_follow_up(one, look_for, k) for one in asked]
    found = find(tables, models, questions, k, view)
    return [replace(one, hits=its.hits, guidance=its.guidance) for one, its in zip(asked, found, strict=True)]


def up_to_date(tables: Tables, models: Models, question: Question) -> Question:
    """Return the question with its hits reordered and marked for what has changed, or led by the events asked for."""
    if question.view and (agenda := consult(tables, models, question.text, question.hits, question.view)):
        question = replace(question, hits=agenda.hits, agenda=agenda)
        if agenda.events or agenda.reply is not None:
            return question
    if _only_documents_bear(question.hits):
        return question
    hits = read_for_changes(
        tables, models, question.text, question.hits, question.today, question.search, question.during
    )
    return replace(question, hits=hits)


def evidence_for(tables: Tables, models: Models, decoder: DecodePool, question: Question, limits: Limits) -> Evidence:
    """Return the evidence for a question. Events that were picked by their time need not be worded like it."""
    topic, hits, guidance = question.topic, question.hits, question.guidance
    limits = replace(limits, tokens=math.ceil(limits.tokens * min(1.0, guidance.room)))
    if question.agenda and question.agenda.events:
        return select(
            tables, models, decoder, topic, hits, question.today, limits, relevance(tables, models, topic, hits)
        )
    return assemble(tables, models, decoder, topic, hits, question.today, limits).relaid(guidance.layout, limits.tokens)


def _only_documents_bear(hits: Sequence[Hit]) -> bool:
    """Documents are not read for changes, so a change in some unrelated turn would take their place."""
    near = [hit for hit in hits if hit.score >= _ASIDE * hits[0].score]
    return bool(near) and all(not hit.record.text and any(one.page for one in hit.matches) for hit in near)


def _follow_up(question: Question, look_for: Callable[[str], Found], k: int) -> Question:
    """Recall a question both with its history and without. Its pronouns decide which hits lead."""
    going_on = replace(question, about=" ".join(text for _, text in question.earlier[-_TOPICAL_TURNS:]))
    first, second = (going_on, question) if _REFERS_BACK.search(question.text) else (question, going_on)
    leading = look_for(first.topic)
    return replace(first, hits=_merged(leading.hits, look_for(second.topic).hits)[:k], guidance=leading.guidance)


def _about_files(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    question: Question,
    media: Sequence[Attachment],
    look_for: Callable[[str], Found],
    k: int,
    view: View,
) -> Question:
    """Recall the records that look or sound like the files, and then what was said about those."""
    channels, heard, shown = [], [], []
    for item in media:
        with example_file(tables.store, decoder, item) as file:
            found, said = from_example(tables.segments, models, decoder, file, view.scope)
            channels += found
            heard.append(shorten(said, _EARLIER_TOKENS))
            shown += shown_file(decoder, file, said)
    near = rank(tables, models.config, channels, "", k, view)
    alike = [replace(hit, score=hit.score / near[0].score) for hit in near if hit.score >= _ALIKE]
    alike = [hit for hit in alike if hit.score >= _AS_ALIKE]
    words = [*heard, *(shorten(unmarked(words_of(hit)), _EARLIER_TOKENS) for hit in alike[:1])]
    question = replace(question, about=" ".join(filter(None, words)), shown=shown)
    said_of = look_for(question.topic) if question.about else Found([])
    return replace(question, hits=_merged(alike or said_of.hits, said_of.hits)[:k], guidance=said_of.guidance)


def _merged(leading: Sequence[Hit], others: Sequence[Hit]) -> list[Hit]:
    known = {hit.record.id for hit in leading}
    aside = (replace(hit, score=hit.score * _ASIDE) for hit in others if hit.record.id not in known)
    return sorted([*leading, *aside], key=lambda hit: -hit.score)
