"""Propose answers to a question of fact: read the evidence whole and in parts, or look if the words do not tell."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from omnimem.answer.embedded import counting, dating, events
from omnimem.answer.embedded.findings import (
    MAX_DOUBT,
    OF_ANOTHER_TIME,
    Finding,
    distinct,
    hits_of,
    read_each,
    related_statements,
    rival_proposals,
    split_items,
    value_kind,
)
from omnimem.answer.embedded.passages import Inquiry, Passage, format_day, passages, statements
from omnimem.answer.embedded.reading import Reading, look, read
from omnimem.answer.proposals import Proposal, confidence
from omnimem.answer.steps import Work
from omnimem.base.periods import Period, periods
from omnimem.base.question_forms import end_of
from omnimem.base.rows import cells_of
from omnimem.base.times import DATE_SOURCE
from omnimem.base.types import Hit, Step
from omnimem.context.snippets import stems
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_TOKENS, _OUTDATED_TOKENS = 480, 280
_SURELY_TOLD = 0.05
_ASKING = stems("what when where which much many have does that this with about")
_RELATED, _NEAR_THE_BEST = -6.0, 0.1
_ALONE, _LATER, _OF_SEVERAL = 3, 2, 6
_BETWEEN_EVENTS = re.compile(r"(?i)\b(?:ago|between|since|when|after|before|passed)\b")
_WHAT_DATE = re.compile(r"(?i)^(?:on )?(?:what|which) (?:exact )?date\b")  # the reader would miss a "yesterday"
_THE_NEXT = re.compile(r"(?i)\b(?:is|'s) (?:my|our) next\b")
_WEEKDAY = re.compile(r"(?i)\b(?:mon|tues|wednes|thurs|fri|satur|sun)days?\b")
_WEEKLY = re.compile(r"(?i)\b(?:what|which) days? (?:is|are|do|does)\b|\b(?:every|each|usually|weekly)\b|\wdays\b")
_OF_ANY_NUMBER = re.compile(r"(?i)^\W*(?:what|which)(?: \w+)? (?:am|is|are) (?:my )?\w+ \w+ (?:to|of)\W*$")
_TIME_UNIT = re.compile(r"(?i)\b(?:second|minute|hour|day|night|week|fortnight|month|year|decade)|\bsince\b")


def look_up(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry
) -> Work[tuple[list[Proposal], list[str]]]:
    """Return proposals and notes for a question of fact. A guess from a picture never overrides the words."""
    period, undated = dating.time_asked(inquiry.question, inquiry.today)
    end, plain = end_of(undated)
    timed = {"date": _WHAT_DATE.sub("When", inquiry.question), "span": inquiry.question}
    asked = inquiry.reworded(timed.get(inquiry.form, plain if end == "last" else undated))
    if not (found := passages(tables, models, decoder, asked, asked.hits, _TOKENS)):
        return [], []
    reading = yield from _read_whole(tables, models, decoder, asked, found)
    is_told, is_date = (
        reading.is_quoted and reading.doubt < MAX_DOUBT,
        any(periods(f"on {reading.text}", inquiry.today)),
    )
    if _wants_a_date(inquiry, reading, is_told, is_date):
        return (yield from _dated(models, inquiry, reading, found)), []
    if inquiry.form in ("span", "number"):
        is_stated = is_told and not is_date and _is_stated(inquiry, reading)
        worked = yield from _worked_out(tables, models, decoder, inquiry, is_stated)
    else:
        is_stated, worked = True, []
    if worked and not is_stated:
        return worked, []
    each = inquiry.reworded(plain)
    findings = yield from read_each(
        models, each, _to_read_alone(tables, models, decoder, each, found, reading, bool(end or period))
    )
    if period:
        reading, findings, found = yield from _in_period(tables, models, decoder, inquiry, period, findings, found)
        is_told = reading.is_quoted and reading.doubt < MAX_DOUBT
    proposals = [*rival_proposals(tables.store, inquiry, reading, found, findings, end)]
    if inquiry.form in ("span", "number"):
        features = {
            "read where it must be worked out": float(not is_stated),
            "read beside a total": float(bool(worked)),
        }
        proposals = [one.with_features(features) for one in proposals]
    if _wants_every_item(inquiry) and not end:
        proposals = [*_listed(inquiry, findings, proposals)] or proposals
    told = [reading] * is_told + [one.reading for one in findings if one.is_told and one.reading.doubt < _SURELY_TOLD]
    if any(one.source and inquiry.share(one.source.hit) >= _NEAR_THE_BEST for one in told):
        return [*proposals, *worked], []
    seen, notes = yield from look(tables.store, models, decoder, inquiry)
    return [*proposals, *seen], notes


def _read_whole(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, found: Sequence[Passage]
) -> Work[Reading]:
    """Read the passages together. A current value takes the doubt of the one it replaced, if that is less.

    A change is often told in passing, and the first value plainly.
    """
    [reading] = yield from read(inquiry.topic, [found])
    yield Step("read", inquiry.question, found[0].restored(reading.text), [one.hit for one in found])
    is_current = reading.is_quoted and reading.source and reading.source.hit is inquiry.hits[0]
    if is_current and reading.doubt >= _SURELY_TOLD:
        old = passages(tables, models, decoder, inquiry, inquiry.outdated, _OUTDATED_TOKENS)
        for before in (yield from read(inquiry.topic, [old] if old else [])):
            return replace(reading, doubt=min(reading.doubt, before.doubt)) if before.is_quoted else reading
    return reading


def _wants_every_item(inquiry: Inquiry) -> bool:
    """Return whether all answers are wanted: to name one of several allergies is to deny the others."""
    return inquiry.form == "list" or bool(_OF_ANY_NUMBER.search(inquiry.question))


def _wants_a_date(inquiry: Inquiry, reading: Reading, is_told: bool, is_date: bool) -> bool:
    """Return whether to answer with a date. "Yesterday" is no answer months later; a weekly "Tuesday" is."""
    if inquiry.form == "date":
        is_weekly = (
            _WEEKDAY.search(reading.text)
            and reading.source
            and _WEEKLY.search(f"{inquiry.question} {reading.source.said}")
        )
        source = reading.source and reading.source.hit
        is_caption = source and dating.is_picture(source) and DATE_SOURCE in source.record.metadata
        return not (is_told and is_weekly) and (is_date or not is_told or bool(is_caption))
    is_relative = any(one.relative and one.phrase == reading.text for one in periods(reading.text, inquiry.today))
    return inquiry.form == "fact" and is_date and bool(reading.source) and (is_relative or not reading.is_quoted)


def _in_period(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    inquiry: Inquiry,
    period: Period,
    findings: Sequence[Finding],
    found: Sequence[Passage],
) -> Work[tuple[Reading, list[Finding], list[Passage]]]:
    """Keep only what was found in the period. If nothing was, ask the reader again, with the date."""
    dated = (one for one in findings if period.unit != "day" or dating.as_answer(one.statement.hit, one.time))
    within = [one for one in dated if dating.is_within(one.time, period)]
    if told := [one for one in within if one.is_told]:
        return min((one.reading for one in told), key=lambda one: one.doubt), within, [one.statement for one in told]
    return (yield from _read_whole(tables, models, decoder, inquiry, found)), within, [*found]


def _is_stated(inquiry: Inquiry, reading: Reading) -> bool:
    """Whether what was read is the number asked for: of the things counted, and with its sum done."""
    said, question = reading.source.said if reading.source else "", inquiry.question
    operation, thing = counting.operation(question), counting.counted_thing(question).removesuffix("s")
    if operation and operation[0].split()[-1].casefold() not in said.casefold():
        return False
    if inquiry.form == "span":
        is_length = bool(_TIME_UNIT.search(f"{reading.text} {said.partition(reading.text)[2][:10]}"))
        return is_length and not (_BETWEEN_EVENTS.search(question) and ("long" not in question or " ago" in question))
    return not thing or (
        value_kind(reading.text) == "number" and (thing == "time" or thing[:4].casefold() in said.casefold())
    )


def _worked_out(
    tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry, is_stated: bool
) -> Work[list[Proposal]]:
    found = yield from counting.work_out(tables, models, decoder, inquiry, is_stated)
    if inquiry.form == "span" and not (found or is_stated):
        return (yield from events.time_between(tables, models, decoder, inquiry))
    return found


def _dated(models: Models, inquiry: Inquiry, reading: Reading, found: Sequence[Passage]) -> Work[list[Proposal]]:
    """Propose the date of the turn that the reader points to, and of the one that recall does.

    If they differ, each is read alone. The day on which something was said is not the day on which it will be.
    """
    timed = [dating.best_dated_hit(models, inquiry.question, inquiry.hits)]
    if (source := reading.source) and dating.may_date(inquiry.question, source.hit, inquiry.hits):
        said = "" if reading.text == format_day(source.day) else reading.text
        timed.append((source.hit, dating.time_in(models, inquiry.question, source.hit, said)))
        if said and source.hit is timed[0][0] and any(one.page for one in source.hit.matches):
            del timed[0]  # a document has many dates, among which only reading can choose
    recalled = dating.as_answer(*timed[0])
    dates = {
        dating.as_answer(hit, time): hit
        for hit, time in timed
        if time.phrase or not dating.lies_ahead(inquiry.question)
        if inquiry.text_relevance > -1 or inquiry.media_relevance(hit) or hit.record.text or not dating.is_picture(hit)
        if time.last >= inquiry.today or not _THE_NEXT.search(inquiry.question)
    }
    disputed = [one for one in found if len(dates) > 1 and one.hit in dates.values()]
    alone = yield from read(inquiry.topic, [[one] for one in disputed])
    doubts = {one.hit.record.id: its.features()["doubt"] for one, its in zip(disputed, alone, strict=True)}
    proposals = []
    for one, hit in dates.items():
        features = {
            "dated": 1.0,
            "dated with doubt": reading.features()["doubt"],
            "dated as recalled": float(one == recalled),
            "dated in dispute": float(len(dates) > 1),
            "dated with more doubt than its rival": doubts.get(hit.record.id, 1.0) - min(doubts.values(), default=1.0),
            "dated where the words are relevant": inquiry.text_relevance,
            "dated as described": inquiry.media_relevance(hit),
        }
        proposals.append(Proposal(one or "", [(hit, [])], features))
    is_unknown = proposals and not max(proposals, key=lambda one: confidence(one) or 0).text
    return [] if is_unknown else [one for one in proposals if one.text]


def _to_read_alone(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    inquiry: Inquiry,
    found: Sequence[Passage],
    reading: Reading,
    is_of_a_time: bool,
) -> list[Passage]:
    """Return the best statements, and the best of later days, which may tell of a change."""
    best = sorted(statements(found), key=lambda one: -one.odds)
    held = [one for one in best if reading.text and reading.text.casefold() in one.words.casefold()][:1]
    is_number = inquiry.form == "number" or value_kind(reading.text) == "number"
    chosen, source = [*held, *_with_numbers(best, is_number)][: _ALONE + len(held)], reading.source
    if is_of_a_time or _wants_every_item(inquiry):
        chosen = [
            *chosen,
            *_with_numbers(related_statements(tables, models, decoder, inquiry, inquiry.hits), is_number)[:_OF_SEVERAL],
        ]
    if source and reading.doubt < MAX_DOUBT and not OF_ANOTHER_TIME.search(inquiry.question):
        later = related_statements(
            tables, models, decoder, inquiry, [hit for hit in inquiry.hits if hit.record.at.date() > source.day]
        )
        chosen += [one for one in _with_numbers(later, is_number) if is_number or one.odds >= _RELATED][:_LATER]
    asked = stems(inquiry.topic)  # any row has a number, which the reader would give for an answer
    chosen = [one for one in chosen if one in held or not cells_of(one.said) or asked & stems(one.said)]
    chosen = [one for one in chosen if one in held or _may_be_meant(inquiry, one.hit)]
    return [*{(one.key, one.text): one for one in chosen}.values()]


def _may_be_meant(inquiry: Inquiry, hit: Hit) -> bool:
    """Whether a hit can be what a follow-up refers to. By itself, any price would answer "How much was it?"."""
    earlier, best = stems(inquiry.topic.removesuffix(inquiry.question)), inquiry.hits[0].record
    told = stems(" ".join([hit.record.text, *(one.text for one in hit.matches)]))
    is_beside = hit.record.session == best.session and hit.record.at.date() == best.at.date()
    return not earlier or is_beside or bool(told & earlier - _ASKING)


def _with_numbers(found: Sequence[Passage], is_needed: bool) -> list[Passage]:
    return [one for one in found if not is_needed or value_kind(one.said) == "number"]


def _listed(inquiry: Inquiry, findings: Sequence[Finding], single: Sequence[Proposal]) -> Iterator[Proposal]:
    """Yield the list of all answers. Where one would have done, the list is as likely as its likeliest item."""
    told = [one for one in findings if one.is_told]
    items = distinct(inquiry.question, [item for one in told for item in split_items(one)])
    if len(hits_of(items)) > 1:
        features = {"a list": 1.0, "listed with doubt": min(one.reading.features()["doubt"] for one in items)}
        whole = Proposal(", ".join(one.text for one in items), [(hit, []) for hit in hits_of(items)], features)
        yield whole
        if inquiry.form != "list":
            named = (
                replace(whole, features=one.features) for one in single if one.text in whole.text and not one.fault
            )
            yield from (one.with_features({"rivalled": 0.0}) for one in named)  # its rivals are in the list too
