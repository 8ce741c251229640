"""Read times as their user means them."""

from datetime import date, datetime, time, timedelta, timezone, tzinfo

from omnimem.base.errors import InputError
from omnimem.base.types import Fact, Record, When

DATE_SOURCE = "date_source"
"""The key under which a file's record names what dated it: "sidecar", "content", "name", "modified" or "user"."""
UNKNOWN_DAY = "an unknown day"

_YEARS = range(2, 9999)  # the outermost two overflow when the time zone changes


def parse_when(value: When, zone: tzinfo, name: str = "at") -> date | datetime:
    """Return a date as a date, and a time in the store's zone unless it has an offset of its own.

    UTC is how servers write times, and says nothing about the user's day, so it is converted.
    """
    parsed = _from_iso(value.strip()) if isinstance(value, str) else value
    if not isinstance(parsed, date) or parsed.year not in _YEARS:
        raise InputError(
            f"{name}={value!r} is not a date in ISO 8601. Give one like 2024-03-02 or 2024-03-02T14:30+08:00."
        )
    if not isinstance(parsed, datetime):
        return parsed
    if parsed.utcoffset() is None:
        return parsed.replace(tzinfo=zone)
    return parsed.astimezone(zone) if parsed.tzname() == "UTC" else parsed


def parse_time(value: When, zone: tzinfo, name: str = "at") -> datetime:
    """Return a time to store: a date stands for its first moment, and the offset is fixed.

    In a named zone, the times around a change of the clocks would not equal their stored selves.
    """
    parsed = parse_when(value, zone, name)
    moment = parsed if isinstance(parsed, datetime) else datetime.combine(parsed, time(), zone)
    return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta(0)))


def last_moment(value: date | datetime, zone: tzinfo) -> datetime:
    """Return a time as it is, and for a date the end of that day."""
    return value if isinstance(value, datetime) else datetime.combine(value, time.max, zone)


def moment_of(value: When | None, zone: tzinfo, name: str) -> datetime:
    """Return the last moment of a caller's time, which defaults to now."""
    return last_moment(datetime.now(zone) if value is None else parse_when(value, zone, name), zone)


def is_undated(record: Record) -> bool:
    """Whether a record's time is only its file's modification time, which may be that of a copy."""
    return record.metadata.get(DATE_SOURCE) == "modified"


def first_day(fact: Fact) -> str:
    """Return the day on which a fact began, as it may be stated."""
    return UNKNOWN_DAY if fact.undated else str(fact.valid_from.date())


def last_day(fact: Fact) -> str:
    """Return the day on which a fact was closed, as it may be stated."""
    return UNKNOWN_DAY if fact.undated_end or not fact.valid_to else str(fact.valid_to.date())


def day_of(value: date | datetime) -> date:
    return value.date() if isinstance(value, datetime) else value


def clock(seconds: float) -> str:
    """A position in a recording, as a player shows it."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def _from_iso(text: str) -> date | datetime | None:
    for kind in (date, datetime):
        try:
            return kind.fromisoformat(text)
        except ValueError:
            continue
    return None


def span(days: int) -> str:
    """A number of days, with the larger unit that people would use for it: `21 days (3 weeks)`."""
    units = ((730, 365.25, "years"), (56, 30.44, "months"), (14, 7, "weeks"))
    rough = next((f" ({round(days / size)} {name})" for least, size, name in units if abs(days) >= least), "")
    return f"{days} day{'s' * (days != 1)}{rough}"


def distance(day: date, today: date) -> str:
    days = (day - today).days
    return "today" if not days else f"in {span(days)}" if days > 0 else f"{span(-days)} ago"
