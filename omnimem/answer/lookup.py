"""Propose answers to a question of fact: read, then work out its dates, or look if the words do not tell."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from omnimem.answer import counting, operators
from omnimem.answer.inquiry import Inquiry, Proposal
from omnimem.answer.passages import Passage, passages, spoken
from omnimem.answer.proposals import Reading, as_read, look, read
from omnimem.answer.spelling import numbers_in
from omnimem.answer.steps import Work
from omnimem.context.relevance import relevance
from omnimem.periods import periods
from omnimem.types import Step
from omnimem.workspace import Workspace

_TOKENS, _LATER_TOKENS = 480, 280
_TOLD, _SURELY_TOLD = 0.3, 0.05
_RELATED = -6.0
_LISTED_DAYS = 4
_OF_A_TIME = re.compile(r"(?i)\b(?:before|after|until|first|original\w*|initial\w*|previous\w*|used to|earlier)\b")


def look_up(workspace: Workspace, inquiry: Inquiry) -> Work[tuple[list[Proposal], list[str]]]:
    """A guess from a picture never overrides an answer that the words give."""
    if not (found := passages(workspace, inquiry, inquiry.hits, _TOKENS)):
        return [], []
    [reading] = yield from read(inquiry.topic, [found])
    yield Step("read", inquiry.question, found[0].restored(reading.text), [one.hit for one in found])
    if (
        reading.is_quoted
        and reading.doubt >= _SURELY_TOLD
        and (old := passages(workspace, inquiry, inquiry.outdated, _LATER_TOKENS))
    ):
        [before] = yield from read(
            inquiry.topic, [old]
        )  # a change is often told in passing, and the first value plainly
        if before.is_quoted and reading.source and reading.source.hit is inquiry.hits[0]:
            reading = replace(reading, doubt=min(reading.doubt, before.doubt))
    kind, is_told = inquiry.intent.kind, reading.is_quoted and reading.doubt < _TOLD
    is_date = any(periods(f"on {reading.text}", inquiry.today))
    if counting.asks_for_sum(inquiry.question) and (sums := (yield from counting.total(inquiry, found))):
        return sums, []
    is_stated = is_told and reading.doubt < _SURELY_TOLD and not is_date
    if kind in ("difference", "elapsed") and not is_stated:
        return (yield from counting.time_between(workspace, inquiry)), []
    if (kind == "date" and (is_date or not is_told)) or (is_date and reading.source and not reading.is_quoted):
        return [*_dated(workspace, inquiry, reading)], []
    proposals = [as_read(workspace, inquiry, reading, found)] if reading.text else []
    if is_told and reading.source:
        if kind == "list":
            return (yield from _listed(inquiry, found, reading.source, proposals[0])), []
        return (yield from _latest(workspace, inquiry, reading.source, proposals[0])), []
    seen, notes = yield from look(workspace, inquiry)
    return [*proposals, *seen], notes


def _dated(workspace: Workspace, inquiry: Inquiry, reading: Reading) -> Iterator[Proposal]:
    """The date of the turn that the reader points to, and of the one that recall does."""
    text, [best] = operators.date_of(workspace, inquiry.question, inquiry.hits)
    dates = {text: inquiry.hits[best]}
    if source := reading.source:
        said = "" if reading.text == spoken(source.day) else reading.text
        dates[operators.date_in(workspace, inquiry.question, source.hit, said)] = source.hit
    for one, hit in dates.items():
        signs = {
            "dated": 1.0,
            "dated with doubt": reading.signs()["doubt"],
            "dated as recalled": float(one == text),
            "dated in dispute": float(len(dates) > 1),
            "dated where the words are relevant": inquiry.in_words,
            "dated as described": inquiry.in_media(hit),
        }
        yield Proposal(one, [(hit, [])], signs)


def _latest(workspace: Workspace, inquiry: Inquiry, source: Passage, first: Proposal) -> Work[list[Proposal]]:
    """Recall favours the turn that is worded like the question, so what was said on later days is read by itself."""
    if _OF_A_TIME.search(inquiry.question) or any(periods(inquiry.question, inquiry.today)):
        return [first]
    hits = [replace(hit, score=1.0) for hit in inquiry.hits if hit.record.at.date() > source.day]
    later = passages(workspace, inquiry, hits, _LATER_TOKENS) if hits else []
    if not later or relevance(workspace, inquiry.topic, [one.hit for one in later]).odds < _RELATED:
        return [first]
    [reading] = yield from read(inquiry.topic, [later])
    yield Step("read", inquiry.question, later[0].restored(reading.text), [one.hit for one in later])
    if reading.doubt >= _TOLD or not reading.is_quoted or _overlap(reading.text, first.text):
        return [first]
    second = as_read(workspace, inquiry, reading, later)
    alike = "of its sort" if _sort(first.text) == _sort(second.text) else "of another sort"
    sureness = 1 - reading.doubt / _TOLD
    return [
        replace(first, signs={**first.signs, f"followed by a value {alike}": sureness}),
        replace(second, signs={**second.signs, f"follows a value {alike}": sureness}),
    ]


def _listed(inquiry: Inquiry, found: Sequence[Passage], source: Passage, first: Proposal) -> Work[list[Proposal]]:
    """Each other day may add an item."""
    days = [*dict.fromkeys(one.day for one in found if one.day != source.day)][: _LISTED_DAYS - 1]
    items, sources = [first.text], [*first.sources]
    for one in (yield from read(inquiry.topic, [[one for one in found if one.day == day] for day in days])):
        if one.source and one.doubt < _SURELY_TOLD and not any(_overlap(old, one.text) for old in items):
            items.append(one.source.restored(one.text))
            sources.append((one.source.hit, []))
    return [Proposal(", ".join(items), sources, {**first.signs, "a list": 1.0})]


def _overlap(one: str, other: str) -> bool:
    return one.casefold() in other.casefold() or other.casefold() in one.casefold()


def _sort(text: str) -> object:
    """Numbers are of one sort and names of another. Any other phrase is of its own."""
    return "number" if numbers_in(text) else text if text.islower() or len(text.split()) > 5 else "name"
