"""The times that begin WhatsApp's lines, as phones of many regions spell them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import pairwise

from omnimem.base.errors import InputError
from omnimem.sources.exports import DATE_ORDERS
from omnimem.sources.whatsapp.spacing import LEFT_TO_RIGHT, find_all

_FIRST_YEAR = 2009  # WhatsApp's
_LONGEST = 120  # characters of a stamp, marks included
_DASHES = r"\u2010-\u2015\u2212-"
_WORD = rf"[^\d\s\[\]:,\u060c{_DASHES}]"
_STAMP = re.compile(
    r"\A ?(?P<bracket>\[)? ?(?P<a>\d{1,4}) ?(?P<mark>[./-]) ?(?P<b>\d{1,2}) ?(?P=mark) ?"
    r"(?P<c>\d{1,4})(?!\d)(?P<before>[^\d\[\]:]{1,16})"
    r"(?P<hour>\d{1,2})[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d))?"
    rf"(?P<after> ?(?:{_WORD}{{1,12}}(?: {_WORD}{{1,4}})?)?) ?"
    rf"(?(bracket)\]:? ?|(?: [{_DASHES}](?!\d) ?|[:{_DASHES}](?: |$)))"
)
# The first of the twelve hours that each word can stand beside.
_PERIODS = {
    word: first
    for first, spellings in {
        0: "am vorm morgens vormittags fm öö πμ ص 오전 午前 上午 凌晨 清晨 早上",
        10: "mittags 中午",
        12: "pm nachm nachmittags em ös μμ م 오후 午後 下午 傍晚",
        17: "abends nachts 晚上",
    }.items()
    for word in spellings.split()
}


@dataclass(frozen=True)
class Timestamp:
    """`style` is the same throughout one export. `time` is None where the clock cannot be read."""

    written: str
    numbers: tuple[str, str, str]
    time: time | None
    style: tuple[bool, str, bool]

    def day(self, order: str) -> date | None:
        parts = dict(zip(order, self.numbers, strict=True))
        year = int(parts["y"]) + (2000 if len(parts["y"]) == 2 else 0)
        try:
            day = date(year, int(parts["m"]), int(parts["d"]))
        except ValueError:
            return None
        return day if _FIRST_YEAR <= year <= date.today().year + 1 else None

    def moment(self, order: str) -> datetime | None:
        day = self.day(order)
        return datetime.combine(day, self.time) if day and self.time is not None else None


def split_timestamp(line: str) -> tuple[Timestamp, str] | None:
    """Return a line's timestamp and what follows it, if it has one."""
    if not (stamps := find_all(_STAMP, line[:_LONGEST].replace(LEFT_TO_RIGHT, "\u200f"))):  # here a mark like any
        return None
    found, rest = stamps[0].match, line[stamps[0].span().stop :]
    numbers = found["a"], found["b"], found["c"]
    style = bool(found["bracket"]), found["mark"], "," in found["before"]
    return Timestamp(found[0].strip(" -:[]"), numbers, _time(found), style), rest


def may_follow(*stamps: Timestamp) -> bool:
    """Whether their days run forward in any order of day and month."""
    readings = ([day for stamp in stamps if (day := stamp.day(order))] for order in DATE_ORDERS)
    return any(len(days) == len(stamps) and days == sorted(days) for days in readings)


def likeliest_orders(stamps: Sequence[Timestamp], asked: str | None) -> list[str]:
    """Return the orders in which every date exists and the days go back least often, or the one `asked` for."""
    readings = _readings(_first_of_each_day(stamps))
    if asked in readings:
        return [asked]
    readings = _without_unlikely_ymd(readings)
    setbacks = {order: sum(new < old for old, new in pairwise(days)) for order, days in readings.items()}
    return [order for order, count in setbacks.items() if count == min(setbacks.values())]


def infer_order(stamps: Sequence[Timestamp], asked: str | None, place: object) -> str:
    """Return the order in which every date exists. Of several: the one `asked` for, or the one that runs forward."""
    changes = _first_of_each_day(stamps)
    if not (readings := _readings(changes)):
        raise InputError(f"{place}: its dates fit no one order of day, month and year. Export the chat again.")
    if asked in readings:
        return asked
    forward = {order: days for order, days in readings.items() if days == sorted(days)}
    readings = _without_unlikely_ymd(forward or readings)
    for stamp, *days in zip(changes, *readings.values(), strict=True):
        if len(set(days)) > 1:
            choices = " or ".join(f"--date-order {order} for {day}" for order, day in zip(readings, days, strict=True))
            raise InputError(
                f"{place}: the date in {stamp.written!r} is ambiguous, and no other line settles it. "
                f"Give {choices} (in Python, date_order)."
            )
    return next(iter(readings))


def _first_of_each_day(stamps: Sequence[Timestamp]) -> list[Timestamp]:
    return [*stamps[:1], *(new for old, new in pairwise(stamps) if new.numbers != old.numbers)]


def _readings(stamps: Sequence[Timestamp]) -> dict[str, list[date]]:
    """Return the days in each order in which all of them exist."""
    readings = {order: [day for stamp in stamps if (day := stamp.day(order))] for order in DATE_ORDERS}
    return {order: days for order, days in readings.items() if days and len(days) == len(stamps)}


def _without_unlikely_ymd(readings: dict[str, list[date]]) -> dict[str, list[date]]:
    """Nearly any date could begin with a two-digit year, which is rare: it counts only if it gives the least span."""
    spans = {order: max(days) - min(days) for order, days in readings.items()}
    is_rivalled = "ymd" in spans and any(span <= spans["ymd"] for order, span in spans.items() if order != "ymd")
    return {order: days for order, days in readings.items() if not (is_rivalled and order == "ymd")}


def _time(found: re.Match[str]) -> time | None:
    hour = int(found["hour"])
    before, after = (re.sub(r"[\W_]", "", found[side]).lower() for side in ("before", "after"))
    first = _PERIODS.get(after, _PERIODS.get(before))
    if first is not None and hour <= 12:
        hour = (first + (hour - first) % 12) % 24
    elif first is None and after not in ("", "h", "uhr"):
        return None
    try:
        return time(0 if hour == 24 else hour, int(found["minute"]), int(found["second"] or 0))
    except ValueError:
        return None
