"""When a picture, recording or video was made, by its tags."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from PIL import ExifTags

_TIME = re.compile(
    r"""(?P<year>\d{4}) (?: [-:/._ ]? (?P<month>\d\d?) (?: [-:/._ ]? (?P<day>\d\d?)
        (?: [-:T_ ]* (?P<hour>\d\d?) [-:._]? (?P<minute>\d\d) (?: [-:._]? (?P<second>\d\d) (?:[.,]\d+)? )?
            \ ?(?P<half>[AP]M)? \ ?(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d)?)? )? )? )? (?!\d)""",
    re.VERBOSE | re.ASCII,
)
_EARLIEST_YEAR = 1000
# What the clocks of Windows, spreadsheets, NTP, QuickTime and Unix show when they were never set.
_EPOCHS = [datetime(*day) for day in ((1601, 1, 1), (1899, 12, 30), (1900, 1, 1), (1904, 1, 1), (1970, 1, 1))]
_BEFORE_EPOCH, _AFTER_EPOCH = timedelta(hours=12), timedelta(hours=24)  # in the westernmost zone; after running a while
_QUICKTIME_EPOCH = datetime(1904, 1, 1, tzinfo=UTC)


def of_picture(exif: Mapping[int, Any], info: Mapping[Any, Any]) -> str | None:
    """The ISO time at which a picture was taken, or else digitised, or else changed. `info` is Pillow's."""
    tag = ExifTags.Base

    def from_exif(stamp: int, offset: int) -> str | None:
        time = _text(exif.get(stamp))
        return _plausible(time + _text(exif.get(offset))) or _plausible(time)

    def from_xmp(name: str) -> str | None:
        found = re.search(
            rf"""{name}(?:\s*=\s*["']|\s*>)([^"'<]*)""", _text(info.get("xmp") or exif.get(tag.XMLPacket))
        )
        return _plausible(found[1]) if found else None

    return (
        from_exif(tag.DateTimeOriginal, tag.OffsetTimeOriginal)
        or from_xmp("exif:DateTimeOriginal")
        or from_xmp("photoshop:DateCreated")
        or from_exif(tag.DateTimeDigitized, tag.OffsetTimeDigitized)
        or from_xmp("x[am]p:CreateDate")
        or _plausible(_text(info.get("Creation Time")))
        or from_exif(tag.DateTime, tag.OffsetTime)
    )


def of_recording(tags: Mapping[str, str], quicktime_seconds: int | None) -> str | None:
    """The ISO time that a container's lower-cased tags give, or the creation time in its QuickTime header.

    A bare year is passed over: it is that of an album's release.
    """
    written = _first([tags.get("creation_time")])
    # FFmpeg moves a time before 1970 on by 66 years, for the sake of programs that count from then. Its own never do.
    if quicktime_seconds and (not written or tags.get("encoder", "").startswith("Lavf")):
        with suppress(OverflowError):
            written = _plausible((_QUICKTIME_EPOCH + timedelta(seconds=quicktime_seconds)).isoformat())
    stated = _first(tags.get(name) for name in ("date_recorded", "date"))
    is_same_day = stated and written and abs(_day(stated) - _day(written)) <= 1  # then `written` also has the hour
    return _first([tags.get("com.apple.quicktime.creationdate")]) or (written if is_same_day else stated or written)


def _first(texts: Iterable[str | None]) -> str | None:
    return next((time for text in texts if text and len(text.strip()) > 4 and (time := _plausible(text))), None)


def _day(time: str) -> int:
    return datetime.fromisoformat(time).toordinal()


def _text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")).strip("\0 ")


def _plausible(text: str) -> str | None:
    """An ISO time, unless it is no time at all, a clock that was never set, or in the future."""
    found = _TIME.match(text.strip())
    try:
        time = _from_fields(found) if found else parsedate_to_datetime(text)  # as PNG would have it
    except (ValueError, OverflowError):
        return None
    is_vague = found is not None and not int(found["day"] or 0)  # "1970" is what somebody typed
    is_unset = any(-_BEFORE_EPOCH <= time.replace(tzinfo=None) - epoch < _AFTER_EPOCH for epoch in _EPOCHS)
    is_possible = time.year >= _EARLIEST_YEAR and time.date() <= (datetime.now(UTC) + timedelta(days=1)).date()
    return time.isoformat() if is_possible and (is_vague or not is_unset) else None


def _from_fields(found: re.Match[str]) -> datetime:
    """An unknown month or day is the first. Hour 24 is how some phones write the hour after midnight."""
    year, month, day, hour, minute, second = (int(field or 0) for field in found.groups()[:6])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "PM" else 0)
    local = f"{year:04}-{month or 1:02}-{day or 1:02}T{0 if hour == 24 else hour:02}:{minute:02}:{second:02}"
    return datetime.fromisoformat(local + (found["offset"] or "").replace("UTC", "Z"))
