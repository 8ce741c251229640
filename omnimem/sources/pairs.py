"""Tell which files a camera made of one shot: a picture, its raw file, and the video of a Live Photo."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from omnimem.base.files import FileInfo
from omnimem.base.tags import RAW_SUFFIXES

_STILLS, _MOTIONS = {".jpg", ".jpeg", ".heic", ".heif", ".hif"}, {".mov", ".mp4", ".mp"}
_PART = re.compile(r"\.raw-\d\d\..*|\.mp$|_hevc$")  # by which Pixel phones and iCloud tell a shot's files apart
_NUMBERED_BY_CAMERA = re.compile(r"\d{4}")
_LIVE_SECONDS, _APART_SECONDS = 6, 60
_ZONE_STEP, _WIDEST_ZONE = 900, 14 * 3600


def shot_name(path: Path) -> tuple[Path, str]:
    """Return what the files of one shot have in common. That of any other kind of file is its own."""
    if path.suffix.lower() in _STILLS | _MOTIONS or path.suffix.lower() in RAW_SUFFIXES:
        return path.parent, _PART.sub("", path.stem.lower())
    return path, ""


def one_shot(namesakes: Mapping[Path, FileInfo]) -> list[Path]:
    """Return those of some files with one `shot_name` that belong together, the picture first; or none."""
    pictures = [path for path, info in namesakes.items() if info.modality == "image"]
    if len(namesakes) < 2 or not pictures:
        return []
    first = min(pictures, key=lambda path: path.suffix.lower() in RAW_SUFFIXES)
    others = [path for path, info in namesakes.items() if path != first and _belongs(path, info, namesakes[first])]
    return [first, *others] if others else []


def zone_between(one: str, other: str) -> int | None:
    """Return by how many seconds one ISO time's clock is ahead of another's, if they can be the same moment."""
    times = [datetime.fromisoformat(time) for time in (one, other)]
    ahead = (times[0].replace(tzinfo=None) - times[1].replace(tzinfo=None)).total_seconds()
    zone = round(ahead / _ZONE_STEP) * _ZONE_STEP
    if all(time.tzinfo for time in times) and abs((times[0] - times[1]).total_seconds()) > _APART_SECONDS:
        return None
    return zone if abs(zone) <= _WIDEST_ZONE and abs(ahead - zone) <= _APART_SECONDS else None


def _belongs(path: Path, info: FileInfo, picture: FileInfo) -> bool:
    """Cameras' counters start again, and people name unrelated files alike, so the times must agree where known."""
    is_raw = path.suffix.lower() in RAW_SUFFIXES
    if not is_raw and (info.modality != "video" or (info.duration or 0) > _LIVE_SECONDS):
        return False
    if info.taken_at and picture.taken_at:
        return zone_between(info.taken_at, picture.taken_at) is not None
    return is_raw or bool(_NUMBERED_BY_CAMERA.search(path.stem))
