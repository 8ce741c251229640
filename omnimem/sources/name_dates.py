"""Find the date in a file's name, as phones, messengers, recorders and people write it."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from dateutil.parser import parserinfo

from omnimem.base.tags import plausible

_CALENDAR = parserinfo()
_MONTH = "|".join(name for names in _CALENDAR.MONTHS for name in reversed(names))
_YEAR, _NAMED, _ORDINAL = r"(?P<year>(?:19|20)\d\d)", rf"(?P<month>{_MONTH})\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_FORMS = {
    "year first": rf"(?<!\bv){_YEAR}(?P<gap>[-_. ]|\. )(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)(?!\d)",
    "ideographs": rf"{_YEAR}[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]",
    "figures": rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?=(?:\d{{4}}|\d{{6}}|\d{{9}})?(?!\d))",
    "year last": rf"(?<!\bv)(?P<day>\d\d?)(?P<gap>[-_.])(?P<month>\d\d?)(?P=gap){_YEAR}(?!\d)",
    "day, name": rf"{_ORDINAL}[-_ ]?{_NAMED}[-_, ]{{0,2}}{_YEAR}(?!\d)",
    "name, day": rf"(?<![a-z]){_NAMED}[-_ ]?{_ORDINAL}[-_, ]{{1,2}}{_YEAR}(?!\d)",
    "year, name": rf"{_YEAR}[-_ ]{_NAMED}[-_ ](?P<day>\d\d?)(?!\d)",
    "recorder": r"(?<!\d[-_])(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d)(?=(?:[-_]\d{6}|_\d{3,4})(?!\d))",
}
_DATES = {form: re.compile(rf"(?<!\d){pattern}", re.IGNORECASE | re.ASCII) for form, pattern in _FORMS.items()}
_CLOCK = re.compile(
    r"""[-_,.\ ]{0,3} (?P<word>[^\W\d_]{1,3}(?:\ las?)?)?? [-_\ ]?
    (?: (?P<hour>\d\d?) [-_.:h\ ] (?P<minute>\d\d) (?:[-_.:m\ ](?P<second>\d\d)(?:[-_.]\d{3})?)?
      | (?P<figures>\d{6}(?=\d{3})|\d{6}|\d{4}(?![-_.]?\d)) (?:\d{3})? ) (?!\d)
    [-_\s]? (?:(?P<half>[ap])\.?\ ?m(?![a-z]))? (?P<utc>(?:z|utc|ios)(?![a-z]))?""",
    re.VERBOSE | re.IGNORECASE,
)
_HALVES = {"上午": "a", "午前": "a", "오전": "a", "下午": "p", "午後": "p", "오후": "p"}
_IN_UTC = re.compile(r"(?:PXL_|GMT)$")  # Pixel phones, and Zoom
_MILLISECONDS = re.compile(r"(?:FB_IMG_|FB_VID_|mmexport|wx_camera_)(1\d{12})(?!\d)")
_HASH = re.compile(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?<![a-z\d])(?=\d*[a-f]+\d+[a-f])[\da-f]{10,}")
_NUMBERING = re.compile(
    r"(?i)(?:#|(?<![a-z])(?:inv|invoice|order|receipt|bill|quote|ticket|booking|case|policy|account|customer|serial"
    r"|tracking|ref|id|no|nr|number|po|sn|sku|isbn|rechnung|re|facture|factura|fattura|factuur|dsc[fn]?))[-_.# ]*$"
)
_CAMERA = re.compile(r"(?i)(?:^|[^a-z]|img|vid|rec|aud|gmt|scan|screenshot)$")


def date_in_name(stem: str, is_recording: bool = False) -> str | None:
    """Return the first ISO time that a name gives beyond doubt. Only a recorder's years have two figures."""
    if counted := _MILLISECONDS.match(stem):
        return plausible(datetime.fromtimestamp(int(counted[1]) // 1000, UTC).isoformat())
    name = _HASH.sub(" ", stem)
    found = [
        (match.start(), time)
        for form, pattern in _DATES.items()
        if form != "recorder" or is_recording
        for match in pattern.finditer(name)
        for time in _times(form, match)
    ]
    return min(found)[1] if found else None


def _times(form: str, match: re.Match[str]) -> Iterator[str]:
    """Yield the time that a match stands for, unless it is a mere number or its day and month could be swapped."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    year, day = int(match["year"]) + 2000 * (form == "recorder"), int(match["day"])
    month = _CALENDAR.month(match["month"]) or int(match["month"])
    clock = _clock(after, is_utc=bool(_IN_UTC.search(before)))
    if form == "year last" and not before.endswith("@"):  # as Telegram has it, with the day first
        if day != month and max(day, month) <= 12:
            return
        month, day = sorted((day, month))
    if form in ("figures", "recorder"):
        is_among_numbers = re.search(r"\d{7}", f"{before} {after}") or after[:1].isdigit()
        if _NUMBERING.search(before) or (not clock and (is_among_numbers or not _CAMERA.search(before))):
            return
    if month and day and (time := plausible(f"{year}-{month:02}-{day:02}{clock}")):
        yield time


def _clock(text: str, is_utc: bool) -> str:
    """Return the time of day with which a text begins, as the end of an ISO time, or else nothing."""
    found = _CLOCK.match(text)
    if not found or (len(found["figures"] or "") == 4 and (found["word"] or "T") != "T"):  # WhatsApp's counter
        return ""
    hour, minute, second = (
        re.findall("..", found["figures"].ljust(6, "0")) if found["figures"] else found.group(2, 3, 4)
    )
    half = (found["half"] or _HALVES.get(found["word"], "")).lower()
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    if hours > 23 or max(int(minute), int(second or 0)) > 59:
        return ""
    return f"T{hours:02}:{minute}:{second or '00'}{'Z' * bool(is_utc or found['utc'])}"
