"""Cut a stream of frames into shots, keeping only the frames that show something new."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from omnimem.media.images import fit
from omnimem.media.items import Shot
from omnimem.protocols import Geometry, Pixels

TimedFrame: TypeAlias = tuple[float, float, Image.Image]
"""A frame with the seconds between which it stands for the video."""

MAX_SHOT_SECONDS = 10.0

_THUMBNAIL = (32, 32)
_CUT = 0.10  # mean change of a thumbnail, from 0 to 1
_CUT_OVER_MOTION = 2.5  # a cut also stands out from the movement before it
_NEW_CONTENT = 0.015  # root mean square, so that a small change such as a slide's text counts


@dataclass(frozen=True)
class Pace:
    """Seconds between inspected frames, between cuts at least, and between kept frames at least."""

    inspect: float
    cut: float
    keep: float

    @classmethod
    def of(cls, duration: float | None) -> "Pace":
        """Short clips are looked at more closely, down to every frame of a brief animation."""
        seconds = duration or 60.0
        return cls(inspect=min(0.24, seconds / 20), cut=min(1.0, seconds / 10), keep=min(3.0, seconds / 5))


def cut_shots(frames: Iterable[TimedFrame], pace: Pace, geometry: Geometry) -> Iterator[Shot | None]:
    """Yield each shot as it ends, and None between shots as a sign of life.

    A changing take is divided every `MAX_SHOT_SECONDS`; one that stands still stays one shot.
    """
    kept: list[Pixels] = []
    began = kept_at = end = motion = 0.0
    previous = reference = None
    for start, end, picture in frames:  # noqa: B007 - the last `end` closes the last shot
        thumbnail = _thumbnail(picture)
        change = 0.0 if previous is None else float(np.abs(thumbnail - previous).mean())
        is_new = reference is None or float(np.sqrt(np.square(thumbnail - reference).mean())) > _NEW_CONTENT
        is_due = is_new and start - kept_at >= pace.keep
        is_cut = change > max(_CUT, _CUT_OVER_MOTION * motion) and start - began >= pace.cut
        if kept and (is_cut or (is_due and start - began >= MAX_SHOT_SECONDS)):
            yield Shot(round(began, 3), round(start, 3), np.stack(kept))
            kept, began = [], start
        if kept and start - began < pace.cut / 2:
            kept = []  # a shot's very first frame is often still a fade or a blur
        if not kept or is_due:
            kept.append(fit(picture, geometry))
            reference, kept_at = thumbnail, start
        else:
            yield None
        previous, motion = thumbnail, 0.0 if is_cut else (motion + change) / 2
    if kept:
        yield Shot(round(began, 3), round(end, 3), np.stack(kept))


def _thumbnail(picture: Image.Image) -> NDArray[np.float32]:
    return np.asarray(picture.resize(_THUMBNAIL, Image.Resampling.BOX), dtype=np.float32) / np.float32(255)
