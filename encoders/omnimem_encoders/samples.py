"""Pictures to calibrate and check a converted model with: the demo's, so none is a user's."""

import numpy as np
from PIL import Image

from omnimem.demo import MEDIA
from omnimem.protocols import Geometry, Pixels


def sample_frames(geometry: Geometry, zoom: float = 1.0) -> list[Pixels]:
    """Each picture's top left corner, as it is and in other colours upside down."""
    frames = []
    for path in sorted(MEDIA.glob("photo-*")):
        with Image.open(path) as picture:
            corner = 0, 0, picture.width / zoom, picture.height / zoom
            frame = np.asarray(picture.convert("RGB").resize((geometry.width, geometry.height), box=corner))
        frames += [frame, frame[::-1, :, ::-1]]
    return frames
