"""When and where a picture, recording or video was made, by its tags."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from omnimem.media.boxes import creation_seconds
from omnimem.media.images import PILLOW_ERRORS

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
Position = tuple[float, float]
_ISO_6709 = re.compile(r"([+-])(\d+)(\.\d*)?([+-])(\d+)(\.\d*)?", re.ASCII)
_TAGS = ("com.apple.quicktime.location.iso6709", "location")


def of_picture(image: Image.Image) -> dict[str, Any]:
    """Return `taken_at` and `position` for `FileInfo`."""
    try:
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
    except PILLOW_ERRORS:
        tags, gps = {}, {}  # broken tags cost the date and the place, not the picture
    return {"taken_at": _picture_time(tags, image.info), "position": _picture_position(gps)}


def of_recording(metadata: Mapping[str, str], file: BinaryIO, format: str, is_video: bool) -> dict[str, Any]:
    """Return `taken_at` and `position` for `FileInfo`. `format` is FFmpeg's name for the container."""
    tags = {key.lower(): value for key, value in metadata.items()}
    # Films and converted tapes may be dated before 1970 on purpose. A voice recorder's clock is then just wrong.
    may_be_old = format.startswith("mov") and (is_video or "encoder" in tags)
    made = creation_seconds(file) if may_be_old else None
    return {"taken_at": _recording_time(tags, made), "position": _recording_position(tags)}


def _picture_time(exif: Mapping[int, Any], info: Mapping[Any, Any]) -> str | None:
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


def _recording_time(tags: Mapping[str, str], quicktime_seconds: int | None) -> str | None:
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


def _picture_position(gps: Mapping[int, Any]) -> Position | None:
    """Latitude and longitude from EXIF's GPS tags, unless the receiver marked its fix as void."""
    tag = ExifTags.GPS

    def letter(key: int) -> str:
        value = gps.get(key, "")
        return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()[:1].upper()

    if letter(tag.GPSStatus) == "V":
        return None
    try:
        return _on_earth(
            _degrees(map(float, gps[tag.GPSLatitude]), letter(tag.GPSLatitudeRef) == "S"),
            _degrees(map(float, gps[tag.GPSLongitude]), letter(tag.GPSLongitudeRef) == "W"),
        )
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None  # absent or malformed


def _recording_position(tags: Mapping[str, str]) -> Position | None:
    """Latitude and longitude from a container's lower-cased tags."""
    for name in _TAGS:
        if found := _ISO_6709.match(tags.get(name, "").strip()):
            latitude, longitude = _iso_degrees(2, *found.groups("")[:3]), _iso_degrees(3, *found.groups("")[3:])
            if position := _on_earth(latitude, longitude):
                return position
    return None


def _iso_degrees(width: int, sign: str, digits: str, fraction: str) -> float:
    """Two more digits than the degrees' `width` are minutes, and two more again are seconds."""
    parts = [digits[:width], *(digits[at : at + 2] for at in range(width, len(digits), 2))]
    if len(parts) > 3 or any(len(part) < 2 or int(part) >= 60 for part in parts[1:]):
        return float("nan")
    return _degrees(map(float, [*parts[:-1], parts[-1] + fraction]), sign == "-")


def _degrees(parts: Iterable[float], is_negative: bool) -> float:
    angle = sum(part / 60.0**place for place, part in enumerate(parts))
    return -angle if is_negative else angle


def _on_earth(latitude: float, longitude: float) -> Position | None:
    """None for what is out of range, and for the zeros that a device without a fix writes."""
    position = round(latitude, 6), round(longitude, 6)
    return position if any(position) and abs(latitude) <= 90 and abs(longitude) <= 180 else None
