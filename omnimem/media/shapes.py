"""Give pictures of extreme shapes the forms that models take."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageStat

_LONG_ASPECT = 2.5  # more than any phone's screen
_BREADTH_SHARE = 0.7
_MAX_SHEETS = 30
_GAP_PIXELS = 9


def padded(picture: Image.Image, least: int) -> Image.Image:
    """With a border of its own usual colour, if a side is shorter than `least`."""
    if min(picture.size) >= least:
        return picture
    width, height = (max(least, side) for side in picture.size)
    paper = Image.new("RGB", (width, height), tuple(ImageStat.Stat(picture).median))
    paper.paste(picture, ((width - picture.width) // 2, (height - picture.height) // 2))
    return paper


def sheets(picture: Image.Image, side: int) -> Iterator[Image.Image]:
    """A picture within `side`. A long one, whose print that would blur, is cut into several between its lines."""
    if max(picture.size) <= max(side, _LONG_ASPECT * min(picture.size)):
        picture.thumbnail((side, side))
        yield picture
        return
    is_tall, (breadth, length) = picture.height > picture.width, (round(_BREADTH_SHARE * side), _MAX_SHEETS * side)
    picture.thumbnail((breadth, length) if is_tall else (length, breadth))
    pixels = np.asarray(picture) if is_tall else np.asarray(picture).swapaxes(0, 1)
    while len(pixels):
        cut = len(pixels)
        if cut > side:
            detail = pixels[side // 2 : side * 3 // 4].std(axis=1).sum(axis=1)
            cut = side // 2 + _GAP_PIXELS // 2 + int(np.convolve(detail, np.ones(_GAP_PIXELS), "valid").argmin())
        yield Image.fromarray(pixels[:cut] if is_tall else pixels[:cut].swapaxes(0, 1))
        pixels = pixels[cut:]
