"""Load pictures, and give them the shapes that models take. Only for decoding workers: it changes Pillow's settings."""

import os
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from itertools import count, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat, PngImagePlugin, UnidentifiedImageError

from omnimem.base.errors import MediaError
from omnimem.base.limits import MAX_ANIMATED_PIXELS, MAX_PIXELS
from omnimem.media import raw, truncation
from omnimem.protocols import Geometry, Pixels

PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError, struct.error)

if find_spec("pillow_heif"):  # the encoding benchmark runs from a bare checkout
    import_module("pillow_heif").register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow has to enforce it, because it decodes an icon while opening it
warnings.filterwarnings("ignore", module=r"PIL\.")  # of broken tags; damage that matters is in `FileInfo`
warnings.simplefilter("error", Image.DecompressionBombWarning)  # up to twice the limit it would only warn
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # an editor's XMP can be many megabytes
Image.init()

# Named, because Pillow would also claim MPEG video and hand PostScript to an outside program.
_FORMATS: list[str] = [
    name
    for name in ("JPEG", "PNG", "GIF", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "JPEG2000", "PPM", "ICO", "PSD")
    if name in Image.OPEN
]
# What FFmpeg must not be offered: it would play a HEIC's tiles as a video.
_SIGNATURE = re.compile(rb"(?s).{4}ftyp(?:hei[cxms]|mif1|avi[fs])|\x89PNG|GIF8[79]a|RIFF.{4}WEBP")
_TIFF_ORDERS: dict[bytes, Literal["little", "big"]] = {b"II*\0": "little", b"MM\0*": "big"}
_ANIMATED_FORMATS = {"GIF", "WEBP", "PNG", "AVIF"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_RESAMPLING = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
_CUT_ERRORS = (*PILLOW_ERRORS, IndexError)
_OVER_LIMIT = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
_DAMAGED = "the picture is damaged ({}), and none of it can be kept"
_LIGHT_INK = 230
_LARGE_PIXELS = 24_000_000  # reduced at once, so that no copy is made at full size
_DEFAULT_FRAME_MILLISECONDS = 100
_LONG_ASPECT = 2.5  # more than any phone's screen
_BREADTH_SHARE = 0.7
_MAX_SHEETS = 30
_GAP_PIXELS = 9


class NotAPictureError(MediaError):
    """The content is in no picture format that we read."""


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Open a picture by its content. Only a camera's raw file is decoded at once."""
    try:
        with raw.developed(path) or Image.open(path, formats=_FORMATS) as image:
            yield image
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise MediaError(f"it is {_OVER_LIMIT}") from error
    except UnidentifiedImageError as error:
        with path.open("rb") as file:
            head = file.read(12)
        order = _TIFF_ORDERS.get(head[:4])
        if _SIGNATURE.match(head) or (order and not _has_tags(path, int.from_bytes(head[4:8], order))):
            raise MediaError(_DAMAGED.format("it is cut short, or its header is wrong")) from error
        raise NotAPictureError("it is not a picture") from error
    except PILLOW_ERRORS as error:
        raise MediaError(_DAMAGED.format(str(error).strip())) from error


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise MediaError(f"at {width}x{height} it is {_OVER_LIMIT}")


def is_animated(image: Image.Image) -> bool:
    return image.format in _ANIMATED_FORMATS and frame_count(image) > 1


def frame_count(image: Image.Image) -> int:
    """Including one in which a GIF breaks off."""
    try:
        return getattr(image, "n_frames", 1)
    except _CUT_ERRORS:
        if image.format != "GIF":
            raise
        begun = image.tell() + 1
        image.seek(0)
        return begun


def still(image: Image.Image, side: int) -> Image.Image:
    """Decode to upright, opaque RGB. A JPEG is decoded at a reduced size of at least `side`."""
    image.draft(None, (side, side))
    image.load()
    turn = _TURNS.get(_orientation(image))
    if image.format == "HEIF":
        with _path(image).open("rb") as file:
            image = image if truncation.heif_share(file) == 1 else _without_missing_tiles(image)
    factor = min(image.size) // (2 * side) if image.width * image.height > _LARGE_PIXELS else 1
    flat = _opaque(image.reduce(factor) if factor > 1 and _is_reducible(image) else image)
    return flat if turn is None else flat.transpose(turn)


def pages(image: Image.Image) -> Iterator[Image.Image]:
    """A picture, or each page of a TIFF, not yet decoded. A page stands for one second."""
    yield image
    if image.format != "TIFF":
        return
    pixels = image.width * image.height
    for number in count(1):
        start = getattr(image, "tag_v2").next  # noqa: B009
        try:
            image.seek(number)
        except _CUT_ERRORS as error:
            if start and not _has_tags(_path(image), start):
                raise OSError("a page is lost") from error
            return  # at the end, or at a camera's raw data
        check_size(*image.size)
        if (pixels := pixels + image.width * image.height) > MAX_ANIMATED_PIXELS:
            raise MediaError(f"its pages are over the limit of {MAX_ANIMATED_PIXELS // 10**9} gigapixels in all")
        if _is_page(image):
            yield image


def page(image: Image.Image, number: int) -> Image.Image:
    """The page that `pages` gives at a count from 0, or the last."""
    *_, frame = (one.tell() for one in islice(pages(image), number + 1))
    if image.format == "TIFF":
        image.seek(frame)
    return image


def as_stored(image: Image.Image) -> Image.Image:
    """Decoded without regard to its orientation tag, which Pillow applies to a TIFF."""
    orientation = _orientation(image) if image.format == "TIFF" else 1
    image.load()
    undo = _TURNS.get({6: 8, 8: 6}.get(orientation, orientation))
    return image if undo is None else image.transpose(undo)


def animation(image: Image.Image) -> Iterator[tuple[float, float, Image.Image]]:
    """Each frame of an animation, with its start and end second. A GIF is played as far as it goes."""
    if (frames := frame_count(image)) * image.width * image.height > MAX_ANIMATED_PIXELS:
        raise MediaError(
            f"its {frames:,} frames are over the limit of {MAX_ANIMATED_PIXELS // 10**9} gigapixels in all"
        )
    milliseconds = 0.0
    for number in range(frames):
        try:
            image.seek(number)
            check_size(*image.size)  # a GIF may grow
            picture = _opaque(image)
        except _CUT_ERRORS as error:
            if number and (image.format == "GIF" or isinstance(error, EOFError)):
                return  # `probe` counts the frames, and reports the cut
            raise
        shown = image.info.get("duration") or _DEFAULT_FRAME_MILLISECONDS
        yield milliseconds / 1000, (milliseconds + shown) / 1000, picture
        milliseconds += shown


def fit(picture: Image.Image, geometry: Geometry) -> Pixels:
    """Give a picture the shape that a model takes."""
    size, method = (geometry.width, geometry.height), _RESAMPLING[geometry.resample]
    if geometry.fit == "crop":
        return np.asarray(ImageOps.fit(picture, size, method))
    if geometry.fit == "pad":
        scale = min(size[0] / picture.width, size[1] / picture.height)
        inner = picture.resize([max(1, round(side * scale)) for side in picture.size], method)
        return np.asarray(ImageOps.pad(inner, size, method))
    return np.asarray(picture.resize(size, method))


def _orientation(image: Image.Image) -> int:
    """Read after loading: Pillow has by then turned a TIFF or HEIC itself and dropped the tag."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except PILLOW_ERRORS:
        return 1  # a broken tag says nothing about which way is up


def _path(image: Any) -> Path:
    return Path(os.fsdecode(image.filename))


def _has_tags(path: Path, start: int) -> bool:
    """Whether a TIFF holds the whole list of a frame's tags."""
    with path.open("rb") as file:
        head = file.read(4)
        width, entry = (8, 20) if b"+" in head else (2, 12)  # BigTIFF's are wider
        file.seek(start)
        tags = int.from_bytes(file.read(width), "big" if head.startswith(b"MM") else "little")
        return tags > 0 and start + width + tags * entry <= file.seek(0, 2)


def _is_page(image: Any) -> bool:
    """Whether a TIFF's frame is neither a thumbnail nor a mask."""
    return not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101


def _without_missing_tiles(image: Image.Image) -> Image.Image:
    """libheif leaves them at zero, which is pure green. Cut them off, and give the rest of their row the mean."""
    pixels = np.array(image.convert("RGB"))
    is_there = (pixels[..., 0] > 0) | (pixels[..., 1] == 0) | (pixels[..., 2] > 0)
    if not is_there.any():
        raise MediaError(_DAMAGED.format("it is cut short"))
    pixels[~is_there] = pixels[is_there].mean(axis=0)
    return Image.fromarray(pixels).crop(Image.fromarray(is_there).getbbox())


def _is_reducible(image: Image.Image) -> bool:
    return image.mode in ("L", "LA", "RGB", "RGBA", "CMYK") and "transparency" not in image.info


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(min=0)
        image = Image.fromarray((levels * (255 / (levels.max() or 1))).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = image.convert("RGBA")
    alpha = layer.getchannel("A")
    ink = ImageStat.Stat(layer.convert("L"), alpha).mean[0] if alpha.getbbox() else 0
    paper = Image.new("RGB", layer.size, "black" if ink > _LIGHT_INK else "white")
    paper.paste(layer, mask=alpha)
    return paper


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
