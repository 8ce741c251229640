"""Find the English dates in a text, such as "last Tuesday" or "in March", and the days that they stand for.

dateparser does not do this well enough: in chat it takes "we" for Wednesday, and misses "last weekend".
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Literal, TypeAlias

from dateutil import parser
from dateutil.relativedelta import relativedelta

Unit: TypeAlias = Literal["day", "weekend", "week", "month", "year"]

_UNITS: dict[str, tuple[Unit, int]] = {
    "day": ("day", 1),
    "night": ("day", 1),
    "weekend": ("weekend", 1),
    "week": ("week", 1),
    "fortnight": ("week", 2),
    "month": ("month", 1),
    "year": ("year", 1),
}
NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNTS = {"a couple of": 2, "a couple": 2, "a few": 3, "a": 1} | {word: n for n, word in enumerate(NUMBERS, 1)}
_STEPS = {"this past": -1, "last": -1, "this": 0, "next": 1}
_DAYS = {"the day before yesterday": -2, "the day after tomorrow": 2, "yesterday": -1, "tomorrow": 1}
_DAYS |= dict.fromkeys(["today", "tonight", "this morning", "this afternoon", "this evening"], 0)
_CALENDAR = parser.parserinfo()
_MONTH = "|".join(name for names in _CALENDAR.MONTHS for name in reversed(names)).replace("May", "(?-i:May)")
_WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?-i:Mon|Tues?|Wed|Thu|Thurs|Fri|Sat|Sun)"
_DAY, _YEAR = r"[0-3]?\d(?:st|nd|rd|th)?", r"(?:19|20)\d\d"
_FORMS = [
    rf"(?P<day>{'|'.join(_DAYS)})",
    rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<unit>{'|'.join(_UNITS)})s? ago",
    rf"the (?:past|last) (?P<length>\d{{1,3}}|few|couple of|{'|'.join(NUMBERS)}) (?P<units>{'|'.join(_UNITS)})s",
    rf"(?<!the )(?P<step>{'|'.join(_STEPS)}) (?:(?P<period>{'|'.join(_UNITS)})|(?P<weekday>{_WEEKDAY}))",
    rf"on (?P<on>{_WEEKDAY})(?!,? (?:the )?\d|,? (?:{_MONTH}))",
    r"(?:on|since|from|until) (?P<figures>[0-3]?\d/[0-3]?\d(?:/(?:20)?\d\d)?)(?!/)",
    rf"(?P<iso>{_YEAR}-\d\d-\d\d)",
    rf"(?P<date>(?:{_DAY} (?:of )?(?:{_MONTH})|(?:{_MONTH})\.? {_DAY}\b)(?:,? ?{_YEAR})?|(?:{_MONTH}),? {_YEAR})",
    rf"(?:in|during|of|by|since|until|last|next|early|late|mid)[ -](?P<bare>{_MONTH}|{_YEAR})(?![ ,]*\d|-\d)",
]
_PHRASE = re.compile(rf"\b(?:{'|'.join(_FORMS)})\b", re.IGNORECASE | re.ASCII)
_FARTHEST_YEARS = 1000


@dataclass(frozen=True)
class Period:
    """The days that a phrase stands for, both ends included, and the likeliest of them.

    A `relative` phrase counts from the day on which it was said, in a direction that it gives.
    """

    phrase: str
    unit: Unit
    first: date
    last: date
    day: date
    relative: bool

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"


def periods(text: str, today: date, ahead: bool = False) -> Iterator[Period]:
    """Yield the periods that a text names, counted from `today`.

    A date without a year, or a weekday without a week, is the latest such, or if `ahead` the next. Weeks begin on
    Monday.
    """
    if not date.min.year + _FARTHEST_YEARS < today.year < date.max.year - _FARTHEST_YEARS:
        return
    for found in _PHRASE.finditer(text):
        words = {name: word.lower() for name, word in found.groupdict().items() if word}
        if written := words.get("iso") or words.get("date") or words.get("bare"):
            is_last = found[0].lower().startswith("last")
            before = today.replace(day=1) - timedelta(days=1) if is_last else today
            is_next = found[0].lower().startswith("next")
            start = today.replace(day=1) + relativedelta(months=1) if is_next else before
            yield from _on_the_calendar(found[0], written, start, is_next or (ahead and not is_last))
        elif figures := words.get("figures"):
            yield from _nearest_reading(found[0], figures, today, ahead)
        elif length := words.get("length"):
            ago = {"count": f"a {length}" if f"a {length}" in _COUNTS else length, "unit": words["units"]}
            stretch = _period(found[0], *_offset(ago, today), today, relative=True)
            yield replace(stretch, first=stretch.day, last=today)
        else:
            step = {"step": "next"} if ahead and "on" in words else {}
            yield _period(found[0], *_offset(words | step, today), today, relative="on" not in words)


def _offset(words: dict[str, str], today: date) -> tuple[Unit, int]:
    if "day" in words:
        return "day", _DAYS[words["day"]]
    if name := words.get("weekday") or words.get("on"):
        weekday, step = _CALENDAR.weekday(name[:3]) or 0, _STEPS[words.get("step", "last")]
        ahead = (weekday - today.weekday()) % 7
        return "day", {-1: ahead - 7, 0: weekday - today.weekday(), 1: ahead or 7}[step]
    unit, size = _UNITS[words.get("period") or words["unit"]]
    return unit, size * (
        _STEPS[words["step"]] if "step" in words else -int(_COUNTS.get(words["count"], words["count"]))
    )


def _on_the_calendar(phrase: str, written: str, today: date, ahead: bool) -> Iterator[Period]:
    """Yield the period of a written date. Parsing with two unlike defaults shows what the text leaves open."""
    try:
        one, other = (parser.parse(written, default=datetime(year, n, n)) for year, n in ((2000, 1), (2004, 3)))
        day = one.date()
        if one.year != other.year:
            then, now = (day.month, day.day), (today.month, today.day if one.day == other.day else 1)
            day = day.replace(year=today.year + (then < now) if ahead else today.year - (then > now))
    except ValueError:  # such as "31 June": not a date after all
        return
    unit: Unit = "day" if one.day == other.day else "month" if one.month == other.month else "year"
    yield _period(phrase, unit, 0, day, relative=False)


def _nearest_reading(phrase: str, figures: str, today: date, ahead: bool) -> list[Period]:
    """Of day/month and month/day, the one that is nearer to the day on which it was said."""
    one, other, *year = figures.split("/")
    spelt = (
        f"{day} {_CALENDAR.MONTHS[int(month) - 1][0]} {''.join('20' + part[-2:] for part in year)}"
        for day, month in ((one, other), (other, one))
        if 1 <= int(month) <= 12 and 1 <= int(day) <= 31
    )
    found = (period for written in spelt for period in _on_the_calendar(phrase, written, today, ahead))
    return sorted(found, key=lambda period: abs(period.day - today))[:1]


def _period(phrase: str, unit: Unit, steps: int, today: date, relative: bool) -> Period:
    monday, week = today - timedelta(days=today.weekday()), relativedelta(weeks=1)
    current, length = {
        "day": (today, relativedelta(days=1)),
        "weekend": (monday, week),
        "week": (monday, week),
        "month": (today.replace(day=1), relativedelta(months=1)),
        "year": (today.replace(month=1, day=1), relativedelta(years=1)),
    }[unit]
    start = current + length * steps
    first = start + timedelta(days=5 * (unit == "weekend"))
    return Period(phrase, unit, first, start + length - timedelta(days=1), max(first, today + length * steps), relative)
