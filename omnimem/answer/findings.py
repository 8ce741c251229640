"""Put a question to each statement by itself. Among many, the reader finds one answer; alone, it finds each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from omnimem.answer.dating import time_of
from omnimem.answer.inquiry import Inquiry
from omnimem.answer.passages import Passage, passages, statements
from omnimem.answer.proposals import Reading, read
from omnimem.answer.steps import Work
from omnimem.base.periods import Period
from omnimem.base.types import Hit, Step
from omnimem.context.snippets import stems
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.speakers import is_addressed, is_assistant

TOLD = 0.3
"""The doubt below which a reply is taken to be in the evidence."""

_TOKENS = 1200
_RELATED = -9.5
_UNCLEAR = (0.1, 0.75)
_BETWEEN_ITEMS = re.compile(r",? and |, ")
_MOST_ITEM_WORDS = 4


@dataclass(frozen=True)
class Finding:
    """What the reader took from one statement, and when that happened."""

    statement: Passage
    reading: Reading
    time: Period

    @property
    def text(self) -> str:
        return self.statement.restored(self.reading.text)

    @property
    def is_told(self) -> bool:
        return self.reading.is_quoted and self.reading.doubt < TOLD


def related(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, hits: Sequence[Hit]
) -> list[Passage]:
    """The statements that may bear on a question, best first by their own words, whatever their turns' ranks."""
    level = [replace(hit, score=1.0) for hit in hits]
    found = statements(passages(tables, models, decoder, inquiry, level, _TOKENS)) if level else []
    return sorted((one for one in found if one.odds >= _RELATED), key=lambda one: -one.odds)


def widely(tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, *searches: str) -> list[Passage]:
    """What people said in its hits, and in those of further searches."""
    more = [hit for words in searches for hit in inquiry.search(words)] if inquiry.search else []
    hits = [*{hit.record.id: hit for hit in [*more, *inquiry.hits]}.values()]
    return related(tables, models, decoder, inquiry, own_words(inquiry.question, hits))


def own_words(question: str, hits: Sequence[Hit]) -> Sequence[Hit]:
    """An assistant repeats what it was told, and suggests what never happened."""
    return [hit for hit in hits if is_addressed(question) or not is_assistant(hit.record.speaker)] or hits


def read_each(models: Models, inquiry: Inquiry, found: Sequence[Passage]) -> Work[list[Finding]]:
    readings = yield from read(inquiry.topic, [[one] for one in found])
    findings = [
        Finding(one, reading, time_of(models, f"{inquiry.question} {reading.text}", one.hit, one.said))
        for one, reading in zip(found, readings, strict=True)
    ]
    if told := [one for one in findings if one.is_told]:
        yield Step("read", inquiry.question, "; ".join(one.text for one in told), hits_of(told))
    return findings


def distinct(
    question: str, findings: Sequence[Finding], key: Callable[[Finding], object] | None = None
) -> list[Finding]:
    """Each thing once, oldest first. Without a `key`, things are the same if they share a name, or else a word."""
    kept: list[Finding] = []
    for one in sorted(findings, key=lambda one: (not one.time.phrase, one.reading.doubt)):
        if not any(key(one) == key(old) if key else _is_same(question, one.text, old.text) for old in kept):
            kept.append(one)
    return sorted(kept, key=lambda one: (one.time.day, one.statement.key))


def sorting(name: str, findings: Sequence[Finding], merged: int = 0) -> dict[str, float]:
    """The signs of a reply that rests on taking the right statements: each unclear one may spoil it.

    So may each that was `merged` with another, as telling of the same thing.
    """
    unclear = sum(_UNCLEAR[0] < one.reading.doubt < _UNCLEAR[1] and bool(one.reading.text) for one in findings)
    return {name: 1.0, "unclear statements": min(unclear + merged, 8) / 2}


def hits_of(findings: Sequence[Finding]) -> list[Hit]:
    return [*{one.statement.hit.record.id: one.statement.hit for one in findings}.values()]


def one_by_one(finding: Finding) -> list[Finding]:
    """A reply like "Ava and Lily" as two. The reader may have joined what stands apart in the statement."""
    parts = _BETWEEN_ITEMS.split(finding.reading.text)
    if " and " not in finding.reading.text or any(len(part.split()) > _MOST_ITEM_WORDS for part in parts):
        return [finding]
    found = (replace(finding.reading, text=part, source=finding.statement) for part in parts)
    return [replace(finding, reading=reading) for reading in found]


def _is_same(question: str, one: str, other: str) -> bool:
    asked = stems(question) | stems(re.sub(r"s\b", "", question))
    names = [{*re.findall(r"\b[A-Z]\w{2,}", text)} for text in (one, other)]
    names = [{name[:5] for name in found if stems(name).isdisjoint(asked)} for found in names]
    mine, theirs = names if all(names) else (stems(one) - asked, stems(other) - asked)
    return one.casefold() == other.casefold() or not mine.isdisjoint(theirs)
