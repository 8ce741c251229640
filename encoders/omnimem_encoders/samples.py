"""Inputs to calibrate a converted model with, and others to check it. They are the demo's, so none is a user's."""

import numpy as np
from PIL import Image

from omnimem.protocols import Geometry, Pixels
from omnimem.runtime import demo

_ZOOMS = (1.0, 1.6)


def sample_frames(geometry: Geometry) -> list[list[Pixels]]:
    """The whole pictures, and then their corners: each as it is, and in other colours upside down."""
    batches: list[list[Pixels]] = [[] for _ in _ZOOMS]
    for path in sorted(demo.MEDIA.glob("photo-*")):
        with Image.open(path) as picture:
            for zoom, batch in zip(_ZOOMS, batches, strict=True):
                corner = 0, 0, picture.width / zoom, picture.height / zoom
                frame = np.asarray(picture.convert("RGB").resize((geometry.width, geometry.height), box=corner))
                batch += [frame, frame[::-1, :, ::-1]]
    return batches


def sample_texts() -> list[list[str]]:
    said = [turn.text for turn in demo.turns()]
    return [[*said, " ".join(said), said[0].split()[-1]], demo.QUESTIONS]
