"""Put a question to each statement by itself, and weigh the replies against each other.

Among many statements the reader finds one answer; given each alone, it finds them all.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from omnimem.answer.embedded.dating import time_of
from omnimem.answer.embedded.passages import Inquiry, Passage, passages, statements
from omnimem.answer.embedded.reading import Reading, numbers_in, overlap, read, to_proposal
from omnimem.answer.proposals import Proposal
from omnimem.answer.steps import Work
from omnimem.base.periods import Period
from omnimem.base.question_forms import PAST, FirstOrLast
from omnimem.base.storage import Store
from omnimem.base.types import Hit, Step
from omnimem.context.snippets import stems
from omnimem.recall.hits import distinct_hits
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.speakers import MAIL, is_addressed, is_assistant

MAX_DOUBT = 0.3
"""The doubt below which a reply is taken to be in the evidence."""

_TOKENS = 1200
_RELATED = -9.5
_UNCLEAR = (0.1, 0.75)
_BETWEEN_ITEMS = re.compile(r",? and |, ")
_MOST_ITEM_WORDS = 4
OF_ANOTHER_TIME = re.compile(r"(?i)\b(?:before|after|until|previous\w*|used to)\b")
_CHANGES_TO = re.compile(
    r"(?i)\b(?:(?:up|down|(?:ris|rais|increas|decreas|reduc|chang|lower|dropp?|fall)\w{0,3}) to|is now) \W?$"
)
_MAYBE_TOLD = 0.6
_MONEY = re.compile(r"[$€£¥₹] ?\d(?:[\d,.]*\d)?|\d(?:[\d,.]*\d)? ?(?:€|euros?|dollars?|pounds?|[A-Z]{3}\b)")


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
        return self.reading.is_quoted and self.reading.doubt < MAX_DOUBT


def related_statements(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, hits: Sequence[Hit]
) -> list[Passage]:
    """Return the statements that may bear on a question, best first by their own words."""
    level = [replace(hit, score=1.0) for hit in hits]
    found = statements(passages(tables, models, decoder, inquiry, level, _TOKENS)) if level else []
    return sorted((one for one in found if one.odds >= _RELATED), key=lambda one: -one.odds)


def search_statements(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, *searches: str
) -> list[Passage]:
    """Return people's related statements, from the question's hits and from further searches."""
    more = [hit for words in searches for hit in inquiry.search(words)] if inquiry.search else []
    hits = distinct_hits([*more, *inquiry.hits])
    return related_statements(tables, models, decoder, inquiry, without_assistant(inquiry.question, hits))


def without_assistant(question: str, hits: Sequence[Hit]) -> Sequence[Hit]:
    """Return the hits that are not an assistant's, which repeats its user and suggests what never happened."""
    return [hit for hit in hits if is_addressed(question) or not is_assistant(hit.record.speaker)] or hits


def read_each(models: Models, inquiry: Inquiry, found: Sequence[Passage]) -> Work[list[Finding]]:
    """Return what the reader finds in each statement by itself."""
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
    """Return each thing once, oldest first. Without a `key`, things are the same if they share a name or a word."""
    kept: list[Finding] = []
    for one in sorted(findings, key=lambda one: (not one.time.phrase, one.reading.doubt)):
        if not any(key(one) == key(old) if key else _is_same(question, one.text, old.text) for old in kept):
            kept.append(one)
    return sorted(kept, key=lambda one: (one.time.day, one.statement.key))


def selection_features(name: str, findings: Sequence[Finding], merged: int = 0) -> dict[str, float]:
    """Return the features of a reply that rests on choosing statements, which each unclear one may spoil.

    So may each that was `merged` with another, as telling of the same thing.
    """
    unclear = sum(_UNCLEAR[0] < one.reading.doubt < _UNCLEAR[1] and bool(one.reading.text) for one in findings)
    return {name: 1.0, "unclear statements": min(unclear + merged, 8) / 2}


def hits_of(findings: Sequence[Finding]) -> list[Hit]:
    return distinct_hits(one.statement.hit for one in findings)


def split_items(finding: Finding) -> list[Finding]:
    """Split a reply like "Ava and Lily" in two. The reader may have joined what stands apart in the statement."""
    parts = _BETWEEN_ITEMS.split(finding.reading.text)
    if " and " not in finding.reading.text or any(len(part.split()) > _MOST_ITEM_WORDS for part in parts):
        return [finding]
    found = (replace(finding.reading, text=part, source=finding.statement) for part in parts)
    return [replace(finding, reading=reading) for reading in found]


def rival_proposals(
    store: Store,
    inquiry: Inquiry,
    whole: Reading,
    found: Sequence[Passage],
    findings: Sequence[Finding],
    end: FirstOrLast | None = None,
) -> Iterator[Proposal]:
    """Yield a proposal for each different reply, with features for what the others say for and against it."""
    likely = sorted((one for one in findings if one.reading.is_quoted), key=lambda one: one.reading.doubt)
    replies = [whole] if whole.text else []
    for one in likely:
        if one.reading.doubt < _MAYBE_TOLD and not any(overlap(one.reading.text, old.text) for old in replies):
            replies.append(one.reading)
    for reply in replies:
        own = [one for one in likely if overlap(one.reading.text, reply.text)]
        rivals = [one for one in likely if one.is_told and one not in own]
        features = {"found only alone": float(reply is not whole), "not found alone": float(not own)}
        features["doubt"] = whole.features()["doubt"] if reply is whole else max(0.0, whole.features()["doubt"])
        if own:
            features["doubt alone"] = own[0].reading.features()["doubt"]
            features |= _in_time(inquiry, own, rivals, end)
            if features.get("follows a value of its sort") or features.get("foremost in time"):
                features["share of its hit"] = 0.0  # recall favours the turn that is worded like the question
        else:
            features["rivalled"] = _strongest(rivals)
        proposal = to_proposal(store, inquiry, reply, found).with_features(features)
        is_of_now = end != "first" and not OF_ANOTHER_TIME.search(inquiry.question)
        news = [one for one in likely if own and is_of_now and one not in own and may_outdate(one, own[0])]
        is_outdated = news or (is_of_now and own and is_reopened(own[0], inquiry))
        yield replace(proposal, fault="a later message gives another figure") if is_outdated else proposal
        latest = max(news, key=lambda one: one.statement.day, default=None)
        # A new figure is as sure to be asked for as the one that it replaces.
        if latest and _is_new_figure(latest, inquiry) and not is_reopened(latest, inquiry):
            doubts = {name: features[name] for name in ("doubt", "doubt alone")}
            yield to_proposal(store, inquiry, latest.reading, found).with_features(doubts)


def may_outdate(later: Finding, first: Finding) -> bool:
    """Return whether a later message on the very subject has another figure than a document.

    A contract states its figure plainly and a change comes in passing, so the reader's doubt of it counts for nothing.
    """
    is_written = [any(item.modality == "document" for item in one.statement.hit.record.media) for one in (first, later)]
    is_news = is_written == [True, False] and later.statement.day > first.statement.day and later.statement.odds > 0
    return is_news and value_kind(first.text) == value_kind(later.text) == "number"


def is_reopened(finding: Finding, inquiry: Inquiry) -> bool:
    """Return whether a mail's amount may hold no longer, because its thread went on to other amounts only."""
    mail, amounts = finding.statement.hit.record, {*_MONEY.findall(finding.text)}
    if not amounts or mail.metadata.get("source") != MAIL or PAST.search(inquiry.question):
        return False
    later = [hit.record for hit in inquiry.hits if hit.record.session == mail.session and hit.record.at > mail.at]
    last = max((one for one in later if _MONEY.search(one.text)), key=lambda one: one.at, default=None)
    return last is not None and amounts.isdisjoint(_MONEY.findall(last.text))


def _is_new_figure(finding: Finding, inquiry: Inquiry) -> bool:
    """Return whether its statement says that something changes to this figure, and that has taken effect."""
    before = finding.statement.said.partition(finding.reading.text)[0]
    return bool(_CHANGES_TO.search(before)) and finding.time.first <= inquiry.today


def value_kind(text: str) -> object:
    """Return "number" or "name", or for any other phrase the phrase itself."""
    is_number = numbers_in(text) or re.search(r"(?i)\b(?:once|twice)\b|\d", text)
    return "number" if is_number else text if text.islower() or len(text.split()) > 5 else "name"


def _is_same(question: str, one: str, other: str) -> bool:
    asked = stems(question) | stems(re.sub(r"s\b", "", question))
    names = [{*re.findall(r"\b[A-Z]\w{2,}", text)} for text in (one, other)]
    names = [{name[:5] for name in found if stems(name).isdisjoint(asked)} for found in names]
    mine, theirs = names if all(names) else (stems(one) - asked, stems(other) - asked)
    return one.casefold() == other.casefold() or not mine.isdisjoint(theirs)


def _in_time(
    inquiry: Inquiry, own: Sequence[Finding], rivals: Sequence[Finding], end: FirstOrLast | None
) -> dict[str, float]:
    """Return the features of order: a later value replaces one of its kind, unless another time is asked about."""

    days = [one.time.day if end else one.statement.day for one in own if one is own[0] or one.is_told]
    if end == "first":
        before = [one for one in rivals if one.time.day < min(days)]
        return {"outdone in time": _strongest(before), "foremost in time": float(bool(rivals) and not before)}
    if end:
        after = [one for one in rivals if one.time.day > max(days)]
        return {"outdone in time": _strongest(after), "foremost in time": float(bool(rivals) and not after)}
    alike = [one for one in rivals if inquiry.form == "number" or value_kind(one.text) == value_kind(own[0].text)]
    alike = [] if OF_ANOTHER_TIME.search(inquiry.question) else alike
    after, before = ([one for one in alike if sign * (one.statement.day - max(days)).days > 0] for sign in (1, -1))
    return {
        "followed by a value of its sort": _strongest(after),
        "follows a value of its sort": 0.0 if after else _strongest(before),
        "rivalled": _strongest([one for one in rivals if one not in after and one not in before]),
    }


def _strongest(findings: Sequence[Finding]) -> float:
    return max((1 - one.reading.doubt / MAX_DOUBT for one in findings), default=0.0)
