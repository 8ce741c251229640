"""Where a picture or video was made, by its tags."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from PIL import ExifTags

Position = tuple[float, float]

_ISO_6709 = re.compile(r"([+-])(\d+)(\.\d*)?([+-])(\d+)(\.\d*)?", re.ASCII)
_TAGS = ("com.apple.quicktime.location.iso6709", "location")


def of_picture(gps: Mapping[int, Any]) -> Position | None:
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


def of_recording(tags: Mapping[str, str]) -> Position | None:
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
