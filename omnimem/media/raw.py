"""Read cameras' raw files through LibRaw."""

import re
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from omnimem.base.errors import MediaError
from omnimem.base.limits import MAX_PIXELS
from omnimem.base.tags import RAW_SUFFIXES

_SIGNATURE = re.compile(rb"(?s)II\*\0.{4}CR\x02|.{4}ftypcrx |FUJIFILMCCD|IIR[OS]|IIU\0")  # the others pass for TIFF
_TIFF_HEADS = {b"II": b"II*\0", b"MM": b"MM\0*"}  # which Olympus and Panasonic alter
_ORIENTATIONS = {3: 3, 5: 8, 6: 6}  # EXIF's numbers for LibRaw's
_LEAST_PREVIEW_SIDE = 1000


def developed(path: Path) -> Image.Image | None:
    """Return a raw file's picture with its tags, or None if it is another kind of file."""
    with path.open("rb") as file:
        head = file.read(16)
        if path.suffix.lower() not in RAW_SUFFIXES and not _SIGNATURE.match(head):
            return None
        import rawpy

        try:
            file.seek(0)
            with rawpy.imread(file) as raw:
                if raw.sizes.width * raw.sizes.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                picture, orientation = _picture(raw), _ORIENTATIONS.get(raw.sizes.flip, 1)
                taken = raw.other.timestamp
        except rawpy.LibRawError as error:
            if head[:2] not in _TIFF_HEADS and not _SIGNATURE.match(head):
                return None
            raise MediaError("it is a raw file that is damaged, or of a camera that LibRaw does not know") from error
        if head[:2] in _TIFF_HEADS and head[6:10] != b"HEAP":  # Canon's oldest format is no TIFF
            file.seek(4)
            picture.info["exif"] = _TIFF_HEADS[head[:2]] + file.read()
    exif = picture.getexif()
    exif[ExifTags.Base.Orientation] = orientation
    if taken:
        exif[ExifTags.Base.DateTime] = f"{taken:%Y:%m:%d %H:%M:%S}"
    return picture


def _picture(raw: Any) -> Image.Image:
    """The camera's own JPEG if it is large, since to develop the sensor's data takes seconds. It is not turned."""
    import rawpy

    try:
        preview = raw.extract_thumb().data
    except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
        preview = None
    if isinstance(preview, bytes):
        with Image.open(BytesIO(preview), formats=["JPEG"]) as image:
            if max(image.size) >= _LEAST_PREVIEW_SIDE:
                return image.convert("RGB")
    return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0))
