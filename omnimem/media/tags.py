"""When and where a picture, recording or video was made, and what its owner wrote about it, by its tags."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, BinaryIO

from PIL import ExifTags, Image, IptcImagePlugin

from omnimem.base.places import Position
from omnimem.base.tags import Tags, degrees, merged, of_xmp, on_earth, own_words, plausible, xmp_time
from omnimem.media.boxes import creation_seconds
from omnimem.media.images import PILLOW_ERRORS

_QUICKTIME_EPOCH = datetime(1904, 1, 1, tzinfo=UTC)
_ISO_6709 = re.compile(r"([+-])(\d+)(\.\d*)?([+-])(\d+)(\.\d*)?", re.ASCII)
_TAGS = ("com.apple.quicktime.location.iso6709", "location")
_IPTC_DAY, _IPTC_TIME, _IPTC_KEYWORDS, _IPTC_CAPTIONS = (2, 55), (2, 60), (2, 25), [(2, 5), (2, 105), (2, 120)]


def of_picture(image: Image.Image) -> dict[str, Any]:
    """Return `taken_at`, `position` and `words` for `FileInfo`."""
    try:
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
    except PILLOW_ERRORS:
        tags, gps = {}, {}  # broken tags cost what they say, not the picture
    try:
        iptc = IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
    except (*PILLOW_ERRORS, IndexError):
        iptc = {}
    xmp = _text(image.info.get("xmp") or tags.get(ExifTags.Base.XMLPacket))
    time = _picture_time(tags, xmp, iptc, image.info)
    return vars(merged([Tags(time, _picture_position(gps)), of_xmp(xmp), *_picture_words(tags, iptc, image.info)]))


def of_recording(metadata: Mapping[str, str], file: BinaryIO, format: str, is_video: bool) -> dict[str, Any]:
    """Return `taken_at`, `position` and `words` for `FileInfo`. `format` is FFmpeg's name for the container."""
    tags = {key.lower(): value for key, value in metadata.items()}
    # Films and converted tapes may be dated before 1970 on purpose. A voice recorder's clock is then just wrong.
    may_be_old = format.startswith("mov") and (is_video or "encoder" in tags)
    made = creation_seconds(file) if may_be_old else None
    caption, keywords = (tags.get(f"com.apple.quicktime.{name}", "") for name in ("description", "keywords"))
    return vars(Tags(_recording_time(tags, made), _recording_position(tags), own_words([caption], keywords.split(","))))


def _picture_time(exif: Mapping[int, Any], xmp: str, iptc: Mapping[Any, Any], info: Mapping[Any, Any]) -> str | None:
    """The ISO time at which a picture was taken, or else digitised, or else changed. `info` is Pillow's."""
    tag = ExifTags.Base

    def from_exif(stamp: int, offset: int) -> str | None:
        time = _text(exif.get(stamp))
        return plausible(time + _text(exif.get(offset))) or plausible(time)

    return (
        from_exif(tag.DateTimeOriginal, tag.OffsetTimeOriginal)
        or xmp_time(xmp, "exif:DateTimeOriginal", "photoshop:DateCreated")
        or plausible(f"{_text(iptc.get(_IPTC_DAY))} {_text(iptc.get(_IPTC_TIME))}")
        or from_exif(tag.DateTimeDigitized, tag.OffsetTimeDigitized)
        or xmp_time(xmp, "x[am]p:CreateDate")
        or plausible(_text(info.get("Creation Time")))
        or from_exif(tag.DateTime, tag.OffsetTime)
    )


def _picture_words(exif: Mapping[int, Any], iptc: Mapping[Any, Any], info: Mapping[Any, Any]) -> list[Tags]:
    """The captions and keywords in IPTC, in the tags of Windows, and in EXIF and PNG."""
    tag = ExifTags.Base

    def from_windows(key: int) -> str:
        return value.decode("utf-16-le", "ignore") if isinstance(value := exif.get(key), bytes) else ""

    keywords = iptc.get(_IPTC_KEYWORDS, [])
    make, model = _text(exif.get(tag.Make)), _text(exif.get(tag.Model))
    camera = {*f"{make} {model}".casefold().split()}
    captions = [_text(exif.get(tag.ImageDescription)), _comment(exif.get(tag.UserComment))]
    captions += [_text(info.get(name)) for name in ("Title", "Description")]
    return [
        Tags(words=words)
        for words in (
            own_words(
                (_text(iptc.get(key)) for key in _IPTC_CAPTIONS),
                map(_text, keywords if isinstance(keywords, list) else [keywords]),
            ),
            own_words(
                map(from_windows, (tag.XPTitle, tag.XPSubject, tag.XPComment)), from_windows(tag.XPKeywords).split(";")
            ),
            own_words(one for one in captions if not camera.issuperset(one.casefold().split())),
        )
    ]


def _comment(value: object) -> str:
    """EXIF's comment, whose first eight bytes name its encoding. Cameras also keep binary data in it."""
    if isinstance(value, bytes) and value.startswith(b"UNICODE\0"):
        data = value[8:]
        is_big_endian = data.startswith(b"\xfe\xff") or data[::2].count(0) > data[1::2].count(0)
        text = data.decode("utf-16-be" if is_big_endian else "utf-16-le", "ignore").strip("\ufeff\0")
    else:
        text = _text(value).removeprefix("ASCII\0\0\0")
    return text if "".join(text.split()).replace("\u200d", "").isprintable() else ""


def _recording_time(tags: Mapping[str, str], quicktime_seconds: int | None) -> str | None:
    """The ISO time that a container's lower-cased tags give, or the creation time in its QuickTime header.

    A bare year is passed over: it is that of an album's release.
    """
    written = _first([tags.get("creation_time")])
    # FFmpeg moves a time before 1970 on by 66 years, for the sake of programs that count from then. Its own never do.
    if quicktime_seconds and (not written or tags.get("encoder", "").startswith("Lavf")):
        with suppress(OverflowError):
            written = plausible((_QUICKTIME_EPOCH + timedelta(seconds=quicktime_seconds)).isoformat())
    stated = _first(tags.get(name) for name in ("date_recorded", "date"))
    is_same_day = stated and written and abs(_day(stated) - _day(written)) <= 1  # then `written` also has the hour
    return _first([tags.get("com.apple.quicktime.creationdate")]) or (written if is_same_day else stated or written)


def _first(texts: Iterable[str | None]) -> str | None:
    return next((time for text in texts if text and len(text.strip()) > 4 and (time := plausible(text))), None)


def _day(time: str) -> int:
    return datetime.fromisoformat(time).toordinal()


def _text(value: object) -> str:
    """A tag's text. Tags name no encoding, and Pillow takes all of EXIF's for Latin-1."""
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value or "")
    with suppress(UnicodeError):  # it is then not UTF-8
        text = text.encode("latin-1").decode()
    return text.strip("\0 ")


def _picture_position(gps: Mapping[int, Any]) -> Position | None:
    """Latitude and longitude from EXIF's GPS tags, unless the receiver marked its fix as void."""
    tag = ExifTags.GPS

    def letter(key: int) -> str:
        value = gps.get(key, "")
        return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()[:1].upper()

    if letter(tag.GPSStatus) == "V":
        return None
    try:
        return on_earth(
            degrees(map(float, gps[tag.GPSLatitude]), letter(tag.GPSLatitudeRef) == "S"),
            degrees(map(float, gps[tag.GPSLongitude]), letter(tag.GPSLongitudeRef) == "W"),
        )
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None  # absent or malformed


def _recording_position(tags: Mapping[str, str]) -> Position | None:
    """Latitude and longitude from a container's lower-cased tags."""
    for name in _TAGS:
        if found := _ISO_6709.match(tags.get(name, "").strip()):
            latitude, longitude = _iso_degrees(2, *found.groups("")[:3]), _iso_degrees(3, *found.groups("")[3:])
            if position := on_earth(latitude, longitude):
                return position
    return None


def _iso_degrees(width: int, sign: str, digits: str, fraction: str) -> float:
    """Two more digits than the degrees' `width` are minutes, and two more again are seconds."""
    parts = [digits[:width], *(digits[at : at + 2] for at in range(width, len(digits), 2))]
    if len(parts) > 3 or any(len(part) < 2 or int(part) >= 60 for part in parts[1:]):
        return float("nan")
    return degrees(map(float, [*parts[:-1], parts[-1] + fraction]), sign == "-")
