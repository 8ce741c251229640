"""Pick the events of calendars that a question asks about. Words say which kind, and code says which occurrence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Literal

from omnimem.base.periods import Period, periods
from omnimem.base.question_forms import PAST, form_of
from omnimem.base.storage import Scope, Turns
from omnimem.base.types import Hit, Match, Record
from omnimem.ingest.publish import each_entry
from omnimem.knowledge import reading
from omnimem.recall.query import View
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.calendars import is_cancelled
from omnimem.sources.speakers import CALENDAR, is_event

_NEXT = re.compile(r"(?i)\b(?:next|upcoming|coming up)\b(?! to\b)")
_LAST = re.compile(r"(?i)\b(?:last|previous|latest|most recent(?:ly)?)\b(?!\W*name)")
_ANY_EVENT = "appointments?|events?|plans?|planned|schedule[d]?|calendar|agenda|diary|booked|happening"
_OF_EVENTS = re.compile(rf"(?i)\b(?:{_ANY_EVENT}|(?:I|we) (?:have|got)|am I doing|are we doing|what(?:'s| is) on)\b")
_NO_SUBJECT = re.compile(
    rf"{_ANY_EVENT}|wh\w+|how|time|date|day|is|are|am|was|were|be|do|does|did|doing|have|has|had|got|will|s|i|we|my|our"
    "|me|a|an|the|any|anything|something|thing|there|on|at|in|to|for|with|of|up|next|upcoming|coming|last|previous|latest"
    "|most|recent|recently|see|seeing|go|going|due|start|begin|take|place|tell|show|list|please|can|you|again|exactly"
)
_ASKS_WHEN = re.compile(r"(?i)\bwhat time\b")
_ASKS_WHERE = re.compile(r"(?i)^\W*where(?:'s| is| was| will)\b")
_ASKS_WHICH = re.compile(r"(?i)^\W*wh(?:at|ich)(?:'s| is| was) (?:my|our|the) (?:next|last)\b(?!.* (?:for|about)\W*$)")
_ASKS_FOR_ANY = re.compile(r"(?i)^\W*(?:wh(?:at|ich)|do|did|have|is there|any|list|show|tell)")
_MOVED = re.compile(r"(?i)\b(?:moved|rescheduled|postponed|changed|brought forward)\b[^.]{0,80}?\b(?:to|until|for) ")
_MOST_LOOKED_AT, _MOST_LISTED, _MOST_JUDGED, _NEAR_HITS = 5000, 20, 4, 3
_FITS, _BESIDE = 0.8, 0.3
_LONGEST_EVENT = timedelta(days=60)

_Way = Literal["next", "last", "during"]


@dataclass(frozen=True)
class Agenda:
    """The `events` asked about, and the `hits` to answer from, which begin with them.

    `reply` is the answer if the calendar gives it outright, and is empty if it shows that none may be given.
    """

    events: Sequence[Hit]
    hits: Sequence[Hit]
    reply: str | None = None
    notes: Sequence[str] = ()


def consult(tables: Tables, models: Models, question: str, hits: Sequence[Hit], view: View) -> Agenda | None:
    """Return what the calendars have for a question, or None if there are none or it is not for them."""
    question = question.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if "cancel" in question.casefold() or not tables.turns.keys(1, id_prefix=f"{CALENDAR}-"):
        return None
    live = [hit for hit in hits if not (is_event(hit.record) and is_cancelled(hit.record))]
    way, period, undated = _time_asked(question, view.today)
    words = [word for word in re.findall(r"[^\W_]+", undated) if not _NO_SUBJECT.fullmatch(word.casefold())]
    if form_of(question) == "yes or no" and (dropped := _cancelled(question, hits, live)):
        return Agenda([dropped], [dropped], dropped.record.text.partition("\n")[0])
    is_filtered = replace(view.scope, after=(), before=()) != Scope(modalities=[])
    if not way or is_filtered or not (words or _OF_EVENTS.search(question)):
        return Agenda([], live) if len(live) < len(hits) else None
    others = [hit for hit in hits if not is_event(hit.record)]
    found = _occurrences(tables.turns, way, period, view)
    if words:
        found = _matching(models, words, " ".join([*words, *re.findall("appointment", undated)]), found)
    elif "appointment" in question.casefold():
        found = [one for one in found if not one.metadata.get("all_day")]
    if way != "next" and any(one.metadata.get("repeats_on") and one.at < view.moment for one in found):
        return Agenda([], [], "", ["The stored repeats of this event have run out. Index its calendar again."])
    chosen = [*islice((one for one in found if not is_cancelled(one)), _MOST_LISTED if period else 1)]
    skipped = found if period or not chosen else found[: found.index(chosen[0])]
    notes = [one.text.partition("\n")[0] for one in skipped if is_cancelled(one)][:_NEAR_HITS]
    if not chosen:
        return Agenda([], [], "", notes) if notes and words else Agenda([], others, notes=notes)
    events = [Hit(one, 1.0, [Match(None, None, None, one.text.partition("\n")[0])]) for one in chosen]
    near = others[:_NEAR_HITS] if way == "next" else []
    if moved := [hit for hit in near if _moves(hit.record, words, found, view.today)]:
        return Agenda([], moved, notes=[f"The calendar has: {events[0].matches[0].text}"])
    if reply := _reply(question, bool(words), chosen, tables):
        return Agenda(events, events, reply, notes)
    return Agenda(events, [*events, *(replace(hit, score=hit.score * _BESIDE) for hit in others)], notes=notes)


def _cancelled(question: str, hits: Sequence[Hit], live: Sequence[Hit]) -> Hit | None:
    """Return the best hit, if it is a cancelled event that the question names and no other event has that title."""
    if not hits or hits[0] in live or PAST.search(question):
        return None
    title = hits[0].record.metadata.get("title") or ""
    is_named = title and _has(question, re.findall(r"[^\W_]+", title))
    return hits[0] if is_named and all(one.record.metadata.get("title") != title for one in live) else None


def _time_asked(question: str, today: date) -> tuple[_Way | None, Period | None, str]:
    """Return which occurrences a question wants, its period, and its other words."""
    is_past = bool(PAST.search(question))
    named = [*periods(question, today, ahead=not is_past)]
    if len(named) > 1 or re.search(r"(?i)\b(?:after|before|since|until|usually|every|often)\b", question):
        return None, None, question
    if named:
        is_today = not is_past and named[0].phrase.casefold() == f"on {today:%A}".casefold()
        period = replace(named[0], first=today, last=today) if is_today else named[0]
        return "during", period, question.replace(period.phrase, " ")
    if is_past:
        return "last" if _LAST.search(question) else None, None, question
    is_when = form_of(question) == "date" or _ASKS_WHEN.search(question)
    return "next" if _NEXT.search(question) or (is_when and not _LAST.search(question)) else None, None, question


def _occurrences(turns: Turns, way: _Way, period: Period | None, view: View) -> list[Record]:
    """Return the events of a period in their order, or those to come or gone by, the nearest to now first."""
    now = view.moment
    if now.time() == time.max:  # only a day was given, all of which may still lie ahead
        now = datetime.combine(now.date(), time(), now.tzinfo)
    after, before = [*view.scope.after], [*view.scope.before]
    if period:
        after, before = [*after, period.first - _LONGEST_EVENT], [*before, period.last]
    else:
        after, before = ([*after, now.date()], before) if way == "next" else (after, [*before, now])
    keys = turns.keys(after=after, before=before, id_prefix=f"{CALENDAR}-")
    entries = each_entry(turns, (keys if way == "last" else keys[::-1])[:_MOST_LOOKED_AT])
    found = [entry.record for entry in entries if is_event(entry.record)]
    if period:
        return [one for one in found if _last_day(one) >= period.first]
    if way == "last":
        return [one for one in found if one.at < now]
    return [one for one in found if one.at >= now or one.metadata.get("all_day")]


def _last_day(event: Record) -> date:
    end = datetime.fromisoformat(event.metadata.get("end") or event.at.isoformat())
    return max(event.at.date(), (end - timedelta(seconds=bool(end.tzinfo))).date())


def _matching(models: Models, words: Sequence[str], kind: str, events: Sequence[Record]) -> list[Record]:
    """Return the events whose title and place have all the words, or that the reader takes to be of this kind."""
    names = {one.id: ", ".join(filter(None, map(one.metadata.get, ("title", "location")))) for one in events}
    fit = {name for name in set(names.values()) if _has(name, words)}
    others = sorted(set(names.values()) - fit)
    if others and models.enabled("reader"):
        likeness = models.text.encode_passages(others) @ models.text.encode_queries([kind])[0]
        nearest = [others[at] for at in (-likeness).argsort()[:_MOST_JUDGED]]
        fit |= {name for name, one in zip(nearest, reading.fitting(models, kind, nearest), strict=True) if one >= _FITS}
    return [one for one in events if names[one.id] in fit]


def _has(text: str, words: Sequence[str]) -> bool:
    def stems(some: Sequence[str]) -> set[str]:
        return {re.sub(r"(?<=\w{3})(?:ing|s)$", "", word.casefold()) for word in some}

    return stems(words) <= stems(re.findall(r"[^\W_]+", text))


def _moves(record: Record, words: Sequence[str], events: Sequence[Record], today: date) -> bool:
    """Whether a message tells that such an event was moved to a coming day on which the calendar has none."""
    if not (words and _has(record.text, words) and (moved := _MOVED.search(record.text))):
        return False
    told = next(periods(record.text[moved.end() :], record.at.date(), ahead=True), None)
    return bool(told and told.unit == "day" and told.day >= today and all(one.at.date() != told.day for one in events))


def _reply(question: str, has_subject: bool, events: Sequence[Record], tables: Tables) -> str | None:
    """Return the events' times and titles, or their place, if that is what is asked."""
    if _ASKS_WHERE.match(question):
        return "; ".join(dict.fromkeys(filter(None, (one.metadata.get("location") for one in events)))) or None
    is_when = form_of(question) == "date" or _ASKS_WHEN.search(question)
    if not (is_when or _ASKS_WHICH.match(question) or (not has_subject and _ASKS_FOR_ANY.match(question))):
        return None
    replies = []
    for one in events:
        is_abroad = one.at.utcoffset() != one.at.astimezone(tables.store.zone).utcoffset()
        clock = "" if one.metadata.get("all_day") else f" at {one.at:%H:%M}" + f" {one.at:%Z}" * is_abroad
        until = f" to {_day(_last_day(one))}" if not clock and _last_day(one) > one.at.date() else ""
        when, title = _day(one.at) + clock + until, one.metadata.get("title")
        replies.append(f"{when} ({title})" if is_when else f"{title}, {when}")
    return "; ".join(replies)


def _day(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B %Y}"
