"""Recognise a file by its content, and read when and where it was made."""

import hashlib
import math
import re
from collections.abc import Generator, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from omnimem.errors import MediaError
from omnimem.limits import MAX_FILE_BYTES, MAX_SECONDS
from omnimem.media import containers, heif, images, jpeg
from omnimem.media.essence import Essence, pixels
from omnimem.media.items import FileInfo, Stamp

_EXIF_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")
_ISO_6709 = re.compile(r"([+-]\d{1,2}\.\d+)([+-]\d{1,3}\.\d+)")
_UNSET_CLOCK_YEAR = 1970
_HASHED_BYTES = 8 << 20
_WHOLE_SHARE, _WHOLE_SLACK_SECONDS = 0.9, 0.5  # headers only estimate


def probe(path: Path) -> Iterator[FileInfo | None]:
    """Yields None as a sign of life, and at last the facts."""
    stamp = Stamp.of(path)
    facts = header_facts(path)
    essence = Essence()
    if facts["modality"] != "image":
        reached = yield from _last_second(containers.packet_ends(path, essence))
        if reached and reached < _WHOLE_SHARE * (facts["duration"] or 0) - _WHOLE_SLACK_SECONDS:
            facts["breaks_off"] = reached
    elif facts.pop("is_animated"):
        with images.opened(path) as image:
            frames, played = images.frame_count(image), 0
            for _, end, frame in images.animation(image):
                essence.add("frames", pixels(frame))
                _check_duration(end)
                facts["duration"], played = end, played + 1
                yield None
            if played < frames:
                facts["breaks_off"] = facts["duration"]
    else:
        yield from _read_picture(path, essence)
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_HASHED_BYTES):
            digest.update(block)
            if len(block) == _HASHED_BYTES:
                yield None
    if Stamp.of(path) != stamp:
        raise MediaError("it changed while it was being read; try again once it is complete")
    yield FileInfo(id=digest.hexdigest(), stamp=stamp, essence=essence.hexdigest(), **facts)


def header_facts(path: Path) -> dict[str, Any]:
    size = path.stat().st_size
    if not size:
        raise MediaError("it is empty")
    if size > MAX_FILE_BYTES:
        raise MediaError(f"at {size / 1e9:,.0f} GB it is over the limit of {MAX_FILE_BYTES // 10**9} GB")
    try:
        with images.opened(path) as image:
            return {"modality": "image", **_exif_facts(image), "is_animated": images.is_animated(image)}
    except images.NotAPictureError:
        return _container_facts(path)


def _read_picture(path: Path, essence: Essence) -> Iterator[None]:
    """Photos are hashed as they are coded, since to decode them would double the cost of indexing."""
    with images.opened(path) as image, path.open("rb") as file:
        if image.format in ("JPEG", "MPO"):
            for marker, segment in jpeg.coded_segments(file.read()):
                essence.add(marker, [segment])
        elif image.format in ("HEIF", "AVIF") and (extents := heif.coded_picture(file)):
            essence.add("size", [repr(sorted(image.size)).encode()])
            for extent in extents:
                file.seek(extent.start)
                essence.add("tiles", [file.read(min(extent.end - extent.start, path.stat().st_size))])
        else:
            for page in images.pages(image):
                essence.add("frames", pixels(page))
                yield None


def _last_second(ends: Iterator[float]) -> Generator[None, None, float]:
    last = 0.0
    for end in ends:
        _check_duration(last := max(last, end))
        yield None
    return last


def _check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise MediaError(f"it lasts {seconds / 3600:,.0f} hours or more, over the limit of {MAX_SECONDS // 3600} hours")


def _exif_facts(image: Image.Image) -> dict[str, Any]:
    try:
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
    except images.PILLOW_ERRORS:
        return {}  # broken tags cost the date and the place, not the picture
    return {"taken_at": _exif_time(tags), "position": _exif_position(gps)}


def _exif_time(tags: Mapping[int, Any]) -> str | None:
    base = ExifTags.Base
    for stamp, offset in (
        (base.DateTimeOriginal, base.OffsetTimeOriginal),
        (base.DateTimeDigitized, base.OffsetTimeDigitized),
        (base.DateTime, base.OffsetTime),
    ):
        if found := _EXIF_TIME.match(str(tags.get(stamp, ""))):
            year, month, day, hour, minute, second = found.groups()
            hour = "00" if hour == "24" else hour  # how some phones write the hour after midnight
            local = f"{year}-{month}-{day}T{hour}:{minute}:{second}"
            if time := _plausible(local + str(tags.get(offset, "")).strip("\0 ")) or _plausible(local):
                return time
    return None


def _exif_position(gps: Mapping[int, Any]) -> tuple[float, float] | None:
    def degrees(value: int, reference: int) -> float:
        angle = sum(float(part) / 60.0**place for place, part in enumerate(gps[value]))
        return -angle if str(gps.get(reference)).startswith(("S", "W")) else angle

    tag = ExifTags.GPS
    try:
        position = (
            degrees(tag.GPSLatitude, tag.GPSLatitudeRef),
            degrees(tag.GPSLongitude, tag.GPSLongitudeRef),
        )
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None  # absent or malformed
    known = any(position) and all(map(math.isfinite, position))
    return (round(position[0], 6), round(position[1], 6)) if known else None


def _container_facts(path: Path) -> dict[str, Any]:
    with containers.opened(path) as container:
        video = containers.default_track(container, "video")
        audio = containers.default_track(container, "audio")
        if video is None and audio is None:
            raise MediaError("it has no picture or sound track that can be decoded")
        if video is not None:
            images.check_size(video.width, video.height)
        _check_duration(containers.length(container) or 0)
        tags = {**(video or audio).metadata, **container.metadata}
        tags = {key.lower(): value for key, value in tags.items()}
        place = _ISO_6709.match(tags.get("com.apple.quicktime.location.iso6709") or tags.get("location", ""))
        return {
            "modality": "audio" if video is None else "video",
            "duration": containers.length(container),
            "has_sound": audio is not None,
            "taken_at": _plausible(tags.get("com.apple.quicktime.creationdate", ""))
            or _plausible(tags.get("creation_time", "")),
            "position": (float(place[1]), float(place[2])) if place else None,
        }


def _plausible(text: str) -> str | None:
    """An ISO time, unless it is no time at all, a clock that was never set, or in the future."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    latest = (datetime.now(UTC) + timedelta(days=1)).date()
    return time.isoformat() if time.year > _UNSET_CLOCK_YEAR and time.date() <= latest else None
