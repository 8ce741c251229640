"""Propose answers to a question of fact: read the evidence whole and in parts, or look if the words do not tell."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from omnimem.answer import counting, dating, events
from omnimem.answer.findings import TOLD, Finding, distinct, hits_of, one_by_one, read_each, related
from omnimem.answer.inquiry import Inquiry, Proposal
from omnimem.answer.passages import Passage, passages, spoken, statements
from omnimem.answer.proposals import Reading, as_read, look, read
from omnimem.answer.spelling import numbers_in, overlap
from omnimem.answer.steps import Work
from omnimem.periods import Period, periods
from omnimem.question_forms import End, end_of
from omnimem.types import Step
from omnimem.workspace import Workspace

_TOKENS, _OUTDATED_TOKENS = 480, 280
_SURELY_TOLD, _MAYBE_TOLD = 0.05, 0.6
_RELATED, _NEAR_THE_BEST = -6.0, 0.1
_ALONE, _LATER, _OF_SEVERAL = 3, 2, 6
_BETWEEN_EVENTS = re.compile(r"(?i)\b(?:ago|between|since|when|after|before|passed)\b")
_TIME_UNIT = re.compile(r"(?i)\b(?:second|minute|hour|day|night|week|fortnight|month|year|decade)|\bsince\b")
_OF_A_TIME = re.compile(r"(?i)\b(?:before|after|until|previous\w*|used to)\b")


def look_up(workspace: Workspace, inquiry: Inquiry) -> Work[tuple[list[Proposal], list[str]]]:
    """A guess from a picture never overrides an answer that the words give."""
    period, undated = dating.time_asked(inquiry.question, inquiry.today)
    end, plain = end_of(undated)
    asked = inquiry if inquiry.form in ("date", "span") else inquiry.reworded(plain if end == "last" else undated)
    if not (found := passages(workspace, asked, asked.hits, _TOKENS)):
        return [], []
    reading = yield from _read_whole(workspace, asked, found)
    is_told, is_date = reading.is_quoted and reading.doubt < TOLD, any(periods(f"on {reading.text}", inquiry.today))
    is_of_a_turn = is_date and reading.source and not reading.is_quoted and inquiry.form == "fact"
    if is_of_a_turn or (inquiry.form == "date" and (is_date or not is_told)):
        return (yield from _dated(workspace, inquiry, reading, found)), []
    if inquiry.form in ("span", "number"):
        is_stated = is_told and not is_date and _states(inquiry, reading)
        worked = yield from _worked_out(workspace, inquiry, is_stated)
    else:
        is_stated, worked = True, []
    if worked and not is_stated:
        return worked, []
    each = inquiry.reworded(plain)
    findings = yield from read_each(workspace, each, _read_alone(workspace, each, found, reading, bool(end or period)))
    proposals = [*weighed(workspace, inquiry, reading, found, findings, end, period)]
    if inquiry.form in ("span", "number"):
        signs = {"read where it must be worked out": float(not is_stated), "read beside a total": float(bool(worked))}
        proposals = [one.with_signs(signs) for one in proposals]
    if inquiry.form == "list" and not end:
        proposals = [*_listed(inquiry, findings, period)] or proposals
    told = [reading] * is_told + [one.reading for one in findings if one.is_told and one.reading.doubt < _SURELY_TOLD]
    if any(one.source and inquiry.share(one.source.hit) >= _NEAR_THE_BEST for one in told):
        return [*proposals, *worked], []
    seen, notes = yield from look(workspace, inquiry)
    return [*proposals, *seen], notes


def _read_whole(workspace: Workspace, inquiry: Inquiry, found: Sequence[Passage]) -> Work[Reading]:
    """A change is often told in passing, and the first value plainly. Then that one's doubt holds for both."""
    [reading] = yield from read(inquiry.topic, [found])
    yield Step("read", inquiry.question, found[0].restored(reading.text), [one.hit for one in found])
    is_current = reading.is_quoted and reading.source and reading.source.hit is inquiry.hits[0]
    if is_current and reading.doubt >= _SURELY_TOLD:
        old = passages(workspace, inquiry, inquiry.outdated, _OUTDATED_TOKENS)
        for before in (yield from read(inquiry.topic, [old] if old else [])):
            return replace(reading, doubt=min(reading.doubt, before.doubt)) if before.is_quoted else reading
    return reading


def _states(inquiry: Inquiry, reading: Reading) -> bool:
    """Whether what was read is the number asked for: of the things counted, and with its sum done."""
    said, question = reading.source.said if reading.source else "", inquiry.question
    operation, thing = counting.operation(question), counting.counted_thing(question).removesuffix("s")
    if operation and operation[0].split()[-1].casefold() not in said.casefold():
        return False
    if inquiry.form == "span":
        is_length = bool(_TIME_UNIT.search(f"{reading.text} {said.partition(reading.text)[2][:10]}"))
        return is_length and not (_BETWEEN_EVENTS.search(question) and ("long" not in question or " ago" in question))
    return not thing or (
        _sort(reading.text) == "number" and (thing == "time" or thing[:4].casefold() in said.casefold())
    )


def _worked_out(workspace: Workspace, inquiry: Inquiry, is_stated: bool) -> Work[list[Proposal]]:
    found = yield from counting.work_out(workspace, inquiry, is_stated)
    if inquiry.form == "span" and not (found or is_stated):
        return (yield from events.time_between(workspace, inquiry))
    return found


def _dated(workspace: Workspace, inquiry: Inquiry, reading: Reading, found: Sequence[Passage]) -> Work[list[Proposal]]:
    """The date of the turn that the reader points to, and of the one that recall does.

    If they differ, each is read alone. The day on which something was said is not the day on which it will be.
    """
    timed = [dating.likeliest(workspace, inquiry.question, inquiry.hits)]
    if source := reading.source:
        said = "" if reading.text == spoken(source.day) else reading.text
        timed.append((source.hit, dating.time_in(workspace, inquiry.question, source.hit, said)))
    recalled = dating.worded(timed[0][1], timed[0][0].record.at.date())
    dates = {
        dating.worded(time, hit.record.at.date()): hit
        for hit, time in timed
        if time.phrase or not dating.lies_ahead(inquiry.question)
    }
    disputed = [one for one in found if len(dates) > 1 and one.hit in dates.values()]
    alone = yield from read(inquiry.topic, [[one] for one in disputed])
    doubts = {one.hit.record.id: its.signs()["doubt"] for one, its in zip(disputed, alone, strict=True)}
    proposals = []
    for one, hit in dates.items():
        signs = {
            "dated": 1.0,
            "dated with doubt": reading.signs()["doubt"],
            "dated as recalled": float(one == recalled),
            "dated in dispute": float(len(dates) > 1),
            "dated with more doubt than its rival": doubts.get(hit.record.id, 1.0) - min(doubts.values(), default=1.0),
            "dated where the words are relevant": inquiry.in_words,
            "dated as described": inquiry.in_media(hit),
        }
        proposals.append(Proposal(one, [(hit, [])], signs))
    return proposals


def _read_alone(
    workspace: Workspace, inquiry: Inquiry, found: Sequence[Passage], reading: Reading, is_of_a_time: bool
) -> list[Passage]:
    """The best statements, and the best of later days, which may tell of a change."""
    best = sorted(statements(found), key=lambda one: -one.odds)
    held = [one for one in best if reading.text and reading.text.casefold() in one.words.casefold()][:1]
    is_number = inquiry.form == "number" or _sort(reading.text) == "number"
    chosen, source = [*held, *_with_numbers(best, is_number)][: _ALONE + len(held)], reading.source
    if is_of_a_time or inquiry.form == "list":
        chosen = [*chosen, *_with_numbers(related(workspace, inquiry, inquiry.hits), is_number)[:_OF_SEVERAL]]
    if source and reading.doubt < TOLD and not _OF_A_TIME.search(inquiry.question):
        later = related(workspace, inquiry, [hit for hit in inquiry.hits if hit.record.at.date() > source.day])
        chosen += [one for one in _with_numbers(later, is_number) if is_number or one.odds >= _RELATED][:_LATER]
    return [*{(one.key, one.text): one for one in chosen}.values()]


def _with_numbers(found: Sequence[Passage], is_needed: bool) -> list[Passage]:
    return [one for one in found if not is_needed or _sort(one.said) == "number"]


def weighed(
    workspace: Workspace,
    inquiry: Inquiry,
    whole: Reading,
    found: Sequence[Passage],
    findings: Sequence[Finding],
    end: End | None = None,
    period: Period | None = None,
) -> Iterator[Proposal]:
    """Each different reply, with what the others say for and against it."""
    likely = sorted((one for one in findings if one.reading.is_quoted), key=lambda one: one.reading.doubt)
    replies = [whole] if whole.text else []
    for one in likely:
        if one.reading.doubt < _MAYBE_TOLD and not any(overlap(one.reading.text, old.text) for old in replies):
            replies.append(one.reading)
    for reply in replies:
        own = [one for one in likely if overlap(one.reading.text, reply.text)]
        rivals = [one for one in likely if one.is_told and one not in own]
        signs = {"found only alone": float(reply is not whole), "not found alone": float(not own)}
        signs["doubt"] = whole.signs()["doubt"] if reply is whole else max(0.0, whole.signs()["doubt"])
        if own:
            signs["doubt alone"] = own[0].reading.signs()["doubt"]
            signs |= _in_time(inquiry.question, own, rivals, end, period)
            if signs.get("follows a value of its sort") or signs.get("foremost in time"):
                signs["share of its hit"] = 0.0  # recall favours the turn that is worded like the question
        else:
            signs["rivalled"] = max((1 - one.reading.doubt / TOLD for one in rivals), default=0.0)
        yield as_read(workspace, inquiry, reply, found).with_signs(signs)


def _in_time(
    question: str, own: Sequence[Finding], rivals: Sequence[Finding], end: End | None, period: Period | None
) -> dict[str, float]:
    """Unless a question asks about another time, a later value replaces an earlier one of its sort."""

    def strongest(chosen: Sequence[Finding]) -> float:
        return max((1 - one.reading.doubt / TOLD for one in chosen), default=0.0)

    if period:
        if not any(dating.is_within(one.time, period) for one in own):
            return {"of another time": 1.0}
        rivals = [one for one in rivals if dating.is_within(one.time, period)]
        return {"of the time asked": 1.0, **_in_time(question, own, rivals, end, None)}
    days = [one.time.day if end else one.statement.day for one in own if one is own[0] or one.is_told]
    if end == "first":
        before = [one for one in rivals if one.time.day < min(days)]
        return {"outdone in time": strongest(before), "foremost in time": float(bool(rivals) and not before)}
    if end:
        after = [one for one in rivals if one.time.day > max(days)]
        return {"outdone in time": strongest(after), "foremost in time": float(bool(rivals) and not after)}
    alike = [one for one in rivals if _sort(one.text) == _sort(own[0].text) and not _OF_A_TIME.search(question)]
    after, before = ([one for one in alike if sign * (one.statement.day - max(days)).days > 0] for sign in (1, -1))
    return {
        "followed by a value of its sort": strongest(after),
        "follows a value of its sort": 0.0 if after else strongest(before),
        "rivalled": strongest([one for one in rivals if one not in after and one not in before]),
    }


def _listed(inquiry: Inquiry, findings: Sequence[Finding], period: Period | None) -> Iterator[Proposal]:
    told = [one for one in findings if one.is_told and (not period or dating.is_within(one.time, period))]
    items = distinct(inquiry.question, [item for one in told for item in one_by_one(one)])
    if len(hits_of(items)) > 1:
        signs = {"a list": 1.0, "listed with doubt": min(one.reading.signs()["doubt"] for one in items)}
        yield Proposal(", ".join(one.text for one in items), [(hit, []) for hit in hits_of(items)], signs)


def _sort(text: str) -> object:
    """Numbers are of one sort and names of another. Any other phrase is of its own."""
    is_number = numbers_in(text) or re.search(r"(?i)\b(?:once|twice)\b|\d", text)
    return "number" if is_number else text if text.islower() or len(text.split()) > 5 else "name"
