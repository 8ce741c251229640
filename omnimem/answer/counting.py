"""Propose what must be worked out from several turns: a sum, the time between events, or their order."""

import re
from collections.abc import Sequence

import numpy as np

from omnimem.answer import operators
from omnimem.answer.inquiry import Inquiry, Proposal
from omnimem.answer.passages import Passage
from omnimem.answer.proposals import read
from omnimem.answer.spelling import NUMBER, numbers_in
from omnimem.answer.steps import Work
from omnimem.context.snippets import stems
from omnimem.periods import periods
from omnimem.recall.affinity import affinity
from omnimem.types import Hit, Step
from omnimem.workspace import Workspace

_IN_TOTAL = re.compile(r"(?i) (?:in total|in all|altogether|combined|together(?=\W*$))| total\b")
_ORDER = re.compile(
    r"(?is)[^,:?]*\b(?:(?P<first>first|earlier)|last|later|recently)\b[^,:?]*[,:?] (?P<events>.+ or .+)"
)
_BETWEEN_EVENTS = re.compile(r",? or |, (?![^()]*\))")
_EVENTS = re.compile(r"(?i)\b(?:between|from|since|after|before|until|ago|and|to(?= the| my))\b")
_MOST_SUMMED, _TOLD, _DESCRIBED = 5, 0.5, 0.5


def asks_for_sum(question: str) -> bool:
    return bool(_IN_TOTAL.search(question))


def total(inquiry: Inquiry, found: Sequence[Passage]) -> Work[list[Proposal]]:
    """Each turn with a number is asked for its own part. A number that comes again is taken as told twice."""
    numbered = [one for one in found if NUMBER.search(one.words)][:_MOST_SUMMED]
    asked = _IN_TOTAL.sub("", inquiry.question)
    readings = yield from read(asked, [[one] for one in numbered] if numbered[1:] else [])
    parts = {}
    for passage, one in zip(numbered, readings, strict=False):
        others = stems(" ".join(other.words for other in numbered if other is not passage))
        is_named = " and " in asked and bool(stems(asked) & stems(passage.words) - others)
        if one.is_quoted and (one.doubt < _TOLD or is_named) and len(numbers := numbers_in(one.text)) == 1:
            parts[numbers[0]] = one
    if len(parts) < 2:
        return []
    result, hits = f"{sum(parts):,}", [one.source.hit for one in parts.values() if one.source]
    yield Step("calculate", " + ".join(map(str, parts)), result, hits)
    forms = {NUMBER.sub("{}", one.text) for one in parts.values()}
    signs = {"summed": 1.0, "summed with doubt": min(one.signs()["doubt"] for one in parts.values())}
    return [
        Proposal(forms.pop().replace("{}", result) if len(forms) == 1 else result, [(hit, []) for hit in hits], signs)
    ]


def time_between(workspace: Workspace, inquiry: Inquiry) -> Work[list[Proposal]]:
    hits = inquiry.hits
    if inquiry.intent.kind == "elapsed":
        found: tuple[str, list[int]] | None = operators.elapsed(workspace, inquiry.question, hits, inquiry.today)
    else:
        found = operators.difference(workspace, inquiry.question, hits)
    if not found or inquiry.relevance.is_slight:
        return []
    used, events = [hits[index] for index in found[1]], _EVENTS.split(inquiry.question)[1:]
    return (yield from _worked_out(inquiry, found[0], used, [(event, used) for event in events]))


def events_to_order(question: str) -> list[str]:
    """The things in "Which came first, this or that?"."""
    found = _ORDER.fullmatch(question)
    return _BETWEEN_EVENTS.split(found["events"].rstrip(" ?.")) if found else []


def order(workspace: Workspace, inquiry: Inquiry, events: Sequence[str]) -> Work[list[Proposal]]:
    """Each event is dated by the hit that matches it best, unless the question itself dates it."""
    matching = np.add(*affinity(workspace, events, inquiry.hits))
    hits = [inquiry.hits[at] for at in matching.argmax(axis=1)]
    days = [
        (next(periods(event, inquiry.today), None) or operators.time_of(workspace, event, hit)).day
        for event, hit in zip(events, hits, strict=True)
    ]
    day = min(days) if (found := _ORDER.fullmatch(inquiry.question)) and found["first"] else max(days)
    if days.count(day) > 1:
        return []
    sought = [(event, [hit]) for event, hit in zip(events, hits, strict=True)]
    return (yield from _worked_out(inquiry, events[days.index(day)], hits, sought))


def _worked_out(
    inquiry: Inquiry, text: str, used: Sequence[Hit], events: Sequence[tuple[str, Sequence[Hit]]]
) -> Work[list[Proposal]]:
    """Some hit is always the nearest to an event. It must share a word with it, unless its picture is described."""
    described = max(map(inquiry.in_media, used))
    for event, hits in events:
        known = stems(" ".join(text for hit in hits for text in (hit.record.text, *(one.text for one in hit.matches))))
        if described < _DESCRIBED and stems(event) and stems(event).isdisjoint(known):
            return []
    yield Step("calculate", inquiry.question, text, [*used])
    signs = {
        "counted": 1.0,
        "counted as described": described,
        "counted where the words are relevant": inquiry.in_words,
    }
    return [Proposal(text, [(hit, []) for hit in used], signs)]
