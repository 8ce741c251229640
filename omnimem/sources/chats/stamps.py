"""The times that begin WhatsApp's lines, as phones of many regions spell them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time
from itertools import pairwise

from omnimem.errors import InputError

ORDERS = ("dmy", "mdy", "ymd")
MARKS = "\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufeff"
UNMARKED = dict.fromkeys(map(ord, MARKS))

_FIRST_YEAR = 2009  # WhatsApp's
_GAP = rf"[\s{MARKS}]{{0,4}}"
_WORD = r"[^\d\s\[\]:,\u060c\u2013-]"
_STAMP = re.compile(
    rf"{_GAP}(?P<bracket>\[)?{_GAP}(?P<a>\d{{1,4}}){_GAP}(?P<mark>[./-]){_GAP}(?P<b>\d{{1,2}}){_GAP}(?P=mark){_GAP}"
    rf"(?P<c>\d{{1,4}})(?!\d)(?P<before>[^\d\[\]:]{{1,16}})"
    rf"(?P<hour>\d{{1,2}})[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d))?"
    rf"(?P<after>{_GAP}(?:{_WORD}{{1,12}}(?:\s{_WORD}{{1,4}})?)?){_GAP}(?(bracket)\]:?|(?:\s[-\u2013]|:))(?:\s|$)"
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
class Stamp:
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


def split_stamp(line: str) -> tuple[Stamp, str] | None:
    """A line's stamp, and what follows it."""
    if not (found := _STAMP.match(line)):
        return None
    numbers = found["a"], found["b"], found["c"]
    style = bool(found["bracket"]), found["mark"], "," in found["before"]
    return Stamp(found[0].translate(UNMARKED).strip(" -:[]"), numbers, _time(found), style), line[found.end() :]


def may_follow(*stamps: Stamp) -> bool:
    """Whether their days run forward in any order of day and month."""
    readings = ([day for stamp in stamps if (day := stamp.day(order))] for order in ORDERS)
    return any(len(days) == len(stamps) and days == sorted(days) for days in readings)


def infer_order(stamps: Sequence[Stamp], asked: str | None, place: object) -> str:
    """The order in which every date exists. Of several, the one `asked` for, or the only one that runs forward."""
    changes = [stamps[0], *(new for old, new in pairwise(stamps) if new.numbers != old.numbers)]
    readings = {order: [day for stamp in changes if (day := stamp.day(order))] for order in ORDERS}
    readings = {order: days for order, days in readings.items() if len(days) == len(changes)}
    if not readings:
        raise InputError(f"{place}: its dates fit no one order of day, month and year. Export the chat again.")
    if asked in readings:
        return asked
    readings = {order: days for order, days in readings.items() if days == sorted(days)} or readings
    spans = {order: max(days) - min(days) for order, days in readings.items()}
    if "ymd" in spans and any(span <= spans["ymd"] for order, span in spans.items() if order != "ymd"):
        del readings["ymd"]  # rare with a two-digit year, which nearly any date could begin with
    for stamp, *days in zip(changes, *readings.values(), strict=True):
        if len(set(days)) > 1:
            choices = " or ".join(f"--date-order {order} for {day}" for order, day in zip(readings, days, strict=True))
            raise InputError(
                f"{place}: the date in {stamp.written!r} is ambiguous, and no other line settles it. "
                f"Give {choices} (in Python, date_order)."
            )
    return next(iter(readings))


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
