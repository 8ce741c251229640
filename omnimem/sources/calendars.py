"""iCalendar files and invitations. Each event is a series, with a turn for each time that it takes place."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from itertools import islice, takewhile
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from dateutil.rrule import rrulestr

from omnimem.base.errors import MediaError
from omnimem.base.limits import MAX_CALENDAR_BYTES, MAX_OCCURRENCES, REPEATED_DAYS
from omnimem.base.times import day_of
from omnimem.base.types import Failure, Record
from omnimem.sources.exports import Item, LeftOut, Revision, Series, Setting, SourceTurn, digest
from omnimem.sources.mail_text import decoded, from_html
from omnimem.sources.speakers import CALENDAR

CANCELLED = "Cancelled: "
"""Begins the text of an event that does not take place."""

_ANSWERS = ("REPLY", "COUNTER", "DECLINECOUNTER", "REFRESH")
_UNREAD = ("VTODO", "VJOURNAL")
_TIMING = ("DTSTART", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
_HTML = re.compile(r"(?i)<(?:br|p|div|a|b|ul|span|html)\b[^>]{0,500}>")
_MOST_GUESTS = 10


def recognises(head: bytes) -> bool:
    return bool(re.match(rb"(?i)(?:\xef\xbb\xbf)?\s*BEGIN:VCALENDAR", head))


def read(path: Path, setting: Setting) -> Iterator[Item]:
    if path.stat().st_size > MAX_CALENDAR_BYTES:
        raise MediaError(f"it is over the limit of {MAX_CALENDAR_BYTES // 10**6} MB; export fewer years at a time")
    data = path.read_bytes()
    is_wide = b"\0" in data[:100]
    # A long line may be folded in the middle of a character.
    items = read_series(
        decoded(data, "utf-16") if is_wide else decoded(re.sub(rb"\r?\n[ \t]", b"", data), None), setting
    )

    return (replace(one, is_listed=True) if isinstance(one, Series) else one for one in items)


def read_series(text: str, setting: Setting) -> Iterator[Item]:
    """Yield each event of a calendar's text, or why it cannot be read."""
    import icalendar

    icalendar.timezone.tzp.use_zoneinfo()  # forgets the zones that other calendars defined under the same names
    lines = [line.rstrip() for line in re.sub(r"\n[ \t]", "", text.replace("\r", "\n").strip()).split("\n")]
    try:
        found = icalendar.Calendar.from_ical("\n".join(lines), multiple=True)
    except ValueError as error:
        raise MediaError(f"it is not a valid calendar ({error!s:.100}); export it again") from error
    if not found:
        raise MediaError("it is empty or cut short; export it again")
    for calendar in found:
        method, events = _text(calendar, "METHOD").upper(), defaultdict(list)
        yield from (LeftOut("tasks and journal entries") for one in calendar.subcomponents if one.name in _UNREAD)
        for event in calendar.walk("VEVENT") if method not in _ANSWERS else ():
            events[_text(event, "UID") or f"{_text(event, 'SUMMARY')} {event.get('DTSTART')}"].append(event)
        for uid, versions in events.items():
            reader = _Reader(f"{CALENDAR}-{digest(uid)}", setting, _zone_of(calendar), method == "CANCEL")
            try:
                yield reader.series(versions)
            except (ValueError, TypeError, OverflowError) as error:
                name = f"the event {_text(versions[0], 'SUMMARY')!r:.80}"
                yield Failure(name, f"{error!s:.200}; mend it in your calendar, and export that again")


def is_cancelled(record: Record | SourceTurn) -> bool:
    return (record.metadata or {}).get("status") == "cancelled"


def cancelled(record: Record) -> dict[str, Any]:
    """Return the changes that mark a stored event as cancelled."""
    text = CANCELLED + record.text.removeprefix(CANCELLED)
    return {"text": text, "metadata": record.metadata | {"status": "cancelled"}}


@dataclass(frozen=True)
class _Reader:
    """Reads the components that share a UID. `home` is the calendar's own zone, if it names one."""

    session: str
    setting: Setting
    home: tzinfo | None
    cancels: bool

    def series(self, events: Sequence[Any]) -> Series:
        for name, problem in (error for event in events for error in event.errors):
            if name in _TIMING:
                raise ValueError(f"its {name} is not valid ({problem})")
        events = sorted(events, key=self._revision)
        changed = {self._key(self._time(one, "RECURRENCE-ID"), one): one for one in events if "RECURRENCE-ID" in one}
        masters = [one for one in events if "RECURRENCE-ID" not in one]
        latest = max(self._revision(one)[1:] for one in events)
        revision = (self._revision((masters or events)[-1])[0], *latest)
        turns = {}
        if masters and self._is_off(masters[-1]):
            first = [self._turn(masters[-1], "once", self._time(masters[-1]))] if "DTSTART" in masters[-1] else []
            return Series(self.session, revision, [replace(one, revision=revision) for one in first], True, True)
        for master in masters:
            if self._revision(master) == self._revision(masters[-1]):  # some programs give all events one UID
                for key, turn in self._occurrences(master, changed):
                    key = self._key(self._time(master), master) if key == "once" and key in turns else key
                    turns[key] = replace(turn, id=f"{self.session}-{key}")
        for key, event in changed.items():
            start = self._time(event, "DTSTART" if "DTSTART" in event else "RECURRENCE-ID")
            key = "once" if [*turns] == ["once"] and key == self._key(self._time(masters[-1]), event) else key
            turns[key] = self._turn(event, key, start, masters[-1] if masters else None)
        ranked = [replace(one, revision=max(one.revision, revision)) for one in turns.values()]
        return Series(self.session, revision, ranked if masters else [*turns.values()], is_whole=bool(masters))

    def _occurrences(self, master: Any, changed: dict[str, Any]) -> Iterator[tuple[str, SourceTurn]]:
        """Yield each time that the event takes place, with the key that it keeps if it is moved."""
        first = self._time(master)
        if not ("RRULE" in master or "RDATE" in master):
            yield "once", self._turn(master, "once", first)
            return
        starts, goes_on = self._starts(master, first)
        onward = {key: one for key, one in changed.items() if "RANGE" in one["RECURRENCE-ID"].params}
        event, shift = master, timedelta(0)
        for start in starts:
            if (key := self._key(start, master)) in onward:
                event = onward[key]
                shift = _on_the_clock(self._time(event), first) - _on_the_clock(start, first)
            turn = self._turn(event, key, start + shift, master)
            more = {"repeats_on": True} if goes_on and start is starts[-1] else {}
            yield key, replace(turn, metadata={**(turn.metadata or {}), **more})

    def _starts(self, master: Any, first: date) -> tuple[list[date], bool]:
        """Return the starts up to the horizon, and whether there are more. Rules count by the clock on the wall."""
        start, goes_on = _on_the_clock(first, first), False
        horizon = datetime.combine(max(self.setting.today, start.date()) + timedelta(days=REPEATED_DAYS), time.max)
        found = {start, *(_on_the_clock(one, first) for one, _ in master.rdates)}
        for parts in map(dict, master.rrules):
            last = parts.pop("UNTIL", [date.max])[0]
            until = _on_the_clock(last, first) if isinstance(last, datetime) else datetime.combine(last, time.max)
            written = ";".join(f"{name}={','.join(map(str, its))}" for name, its in parts.items() if name[:2] != "X-")
            if parts.get("INTERVAL", [1])[0] < 1:
                raise ValueError("its RRULE has an interval of 0")
            repeats = takewhile(until.__ge__, rrulestr(written, dtstart=start))
            for one in islice(repeats, MAX_OCCURRENCES + 1):
                found.add(one)
                if one > horizon:
                    goes_on = True
                    break
        if len(found) > MAX_OCCURRENCES:
            raise ValueError(f"it repeats more than the limit of {MAX_OCCURRENCES:,} times")
        days = {one for one in master.exdates if not isinstance(one, datetime)}
        found -= {_on_the_clock(one, first) for one in master.exdates}
        kept = (one for one in sorted(found) if one.date() not in days)
        return [
            one.replace(tzinfo=first.tzinfo) if isinstance(first, datetime) else one.date() for one in kept
        ], goes_on

    def _turn(self, event: Any, key: str, start: date, master: Any = None) -> SourceTurn:
        title = " ".join((_text(event, "SUMMARY") or _text(master or {}, "SUMMARY") or "Untitled event").split())
        location, notes = " ".join(_text(event, "LOCATION").split()), _text(event, "DESCRIPTION")
        if isinstance(start, datetime) and start.tzname() == "UTC":
            start = start.astimezone(self.home or self.setting.zone)
        end = start + self._length(event)
        arrival = getattr(event.get("DTEND"), "dt", None) if "DTEND" not in dict(event.errors) else None
        if isinstance(end, datetime) and isinstance(arrival, datetime) and arrival.tzname() not in (None, "UTC"):
            end = end.astimezone(arrival.tzinfo)  # a flight ends by another clock
        people = [*event.attendees[:_MOST_GUESTS], *filter(None, [event.get("ORGANIZER")])]
        guests = ", ".join(dict.fromkeys(name for one in people if (name := str(one.params.get("CN", "")))))
        lines = [
            f"{title}, {_in_words(start, end)}{f', at {location}' * bool(location)}.",
            f"With {guests}." * bool(guests),
            from_html(notes) if _HTML.search(notes) else notes,
        ]
        metadata = {
            "source": CALENDAR,
            "title": title,
            "status": "cancelled" if self._is_off(event) else _text(event, "STATUS").lower() or "confirmed",
            "all_day": not isinstance(start, datetime),
            "end": end.isoformat(),
            **({"location": location} if location else {}),
        }
        text = CANCELLED * self._is_off(event) + "\n".join(filter(None, lines))
        id, revision = f"{self.session}-{key}", self._revision(event)
        return SourceTurn(text, (), start, None, self.session, metadata, id, place=title, revision=revision)

    def _length(self, event: Any) -> timedelta:
        """Return how long it lasts; for whole days, from the first to the last."""
        broken = {name for name, _ in event.errors}
        length = event.decoded("DURATION") if "DURATION" in event and "DURATION" not in broken else timedelta(0)
        if "DTSTART" not in event:
            return timedelta(0)
        start = self._time(event)
        if "DTEND" in event and "DTEND" not in broken:
            length = _on_the_clock(self._time(event, "DTEND"), start) - _on_the_clock(start, start)
        return max(timedelta(0), length - timedelta(days=not isinstance(start, datetime)))

    def _time(self, event: Any, name: str = "DTSTART") -> date:
        """Return a date as it is, and a time with its zone."""
        value = getattr(event.get(name), "dt", None)
        if not isinstance(value, date):
            raise ValueError(f"it has no {name}, or several")
        if not isinstance(value, datetime) or value.tzinfo:
            return value.date() if isinstance(value, datetime) and event[name].params.get("VALUE") == "DATE" else value
        zone = event[name].params.get("TZID")
        return value.replace(tzinfo=_zone_of_cities(zone) if zone else self.home or self.setting.zone)

    def _key(self, start: date, event: Any) -> str:
        is_timed = "DTSTART" not in event or isinstance(self._time(event), datetime)
        if isinstance(start, datetime) and (is_timed or start.time() != time()):
            return f"{start.astimezone(UTC):%Y%m%dT%H%M%S}"
        return f"{start:%Y%m%d}"

    def _revision(self, event: Any) -> Revision:
        broken = {name for name, _ in event.errors}
        stamps = [event[name].dt for name in ("LAST-MODIFIED", "DTSTAMP") if name in event and name not in broken]
        changed = f"{stamps[0]:%Y%m%dT%H%M%S}" if stamps else ""
        return 0 if "SEQUENCE" in broken else event.sequence, changed, self.setting.saved_at.timestamp()

    def _is_off(self, event: Any) -> bool:
        return self.cancels or _text(event, "STATUS").upper() in ("CANCELLED", "CANCELED")


def _text(component: Any, name: str) -> str:
    value = component.get(name, "")
    return str(value[0] if isinstance(value, list) else value).strip()


def _zone_of(calendar: Any) -> tzinfo | None:
    try:
        return ZoneInfo(_text(calendar, "X-WR-TIMEZONE"))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


@cache
def _zone_of_cities(name: str) -> tzinfo:
    """Return the zone that Outlook calls "(UTC+01:00) Amsterdam, Berlin", or raise `ValueError`."""
    zones = {key.rpartition("/")[2].replace("_", " "): key for key in sorted(available_timezones()) if "/" in key}
    for city in name.rpartition(") ")[2].split(", "):
        if city in zones:
            return ZoneInfo(zones[city])
    raise ValueError(f"its time zone {name!r} is unknown, and the file does not define it")


def _on_the_clock(value: date, like: date) -> datetime:
    """Return a time as a clock in the zone of `like` shows it. A date takes the time of day of `like`."""
    if not (isinstance(value, datetime) and isinstance(like, datetime)):
        return datetime.combine(day_of(value), like.time() if isinstance(like, datetime) else time())
    is_far = value.year == date.max.year  # which would overflow
    return (value.astimezone(like.tzinfo) if value.tzinfo and not is_far else value).replace(tzinfo=None)


def _in_words(start: date, end: date) -> str:
    first, last = (f"{one:%A} {one.day} {one:%B} {one.year}" for one in (start, end))
    if not isinstance(start, datetime):
        return f"on {first}, all day" if first == last else f"from {first} to {last}"
    if first != last:
        return f"from {first} at {start:%H:%M} to {last} at {end:%H:%M}"
    return f"on {first} at {start:%H:%M}" + f" until {end:%H:%M}" * (end > start)
