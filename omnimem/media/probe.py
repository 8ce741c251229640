"""Recognise a file by its content: what it is, when and where it was made, and whether it is whole."""

import hashlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from PIL import ExifTags, Image

from omnimem.base.errors import MediaError
from omnimem.base.files import FileInfo, Stamp
from omnimem.base.limits import MAX_FILE_BYTES, MAX_SECONDS
from omnimem.media import boxes, containers, dates, heif, images, jpeg, packets, places
from omnimem.media.essence import Essence, pixels

_HASHED_BYTES = 8 << 20

_Facts: TypeAlias = Generator[None, None, dict[str, Any]]
"""Yields signs of life, and returns some fields of `FileInfo`."""


def probe(path: Path) -> Iterator[FileInfo | None]:
    """Yields None as a sign of life, and at last the facts."""
    stamp, essence = Stamp.of(path), Essence()
    facts = header_facts(path)
    read = _read_picture if facts["modality"] == "image" else _read_container
    facts |= yield from read(path, essence)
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
        with images.opened(path):
            return {"modality": "image"}
    except images.NotAPictureError:
        return _container_facts(path)


def _read_picture(path: Path, essence: Essence) -> _Facts:
    """JPEG, HEIC and AVIF are hashed as they are coded, since to decode them would double the cost of indexing."""
    with images.opened(path) as image:
        facts = _picture_tags(image)
        if images.is_animated(image):
            return facts | (yield from _read_animation(image, essence))
        if image.format in ("JPEG", "MPO"):
            return facts | _read_jpeg(path, image, essence)
        if image.format in ("HEIF", "AVIF") and (found := _read_heif(path, image, essence)):
            return facts | found
        return facts | (yield from _read_pages(image, essence))


def _read_pages(image: Image.Image, essence: Essence) -> _Facts:
    whole = 0.0
    try:
        for page in images.pages(image):
            essence.add("frames", pixels(images.as_stored(page)))
            whole += 1
            yield None
    except images.PILLOW_ERRORS:
        if not whole:
            raise
        return {"duration": whole, "breaks_off": whole}
    return {"duration": whole if whole > 1 else None}


def _read_animation(image: Image.Image, essence: Essence) -> _Facts:
    frames, played, end = images.frame_count(image), 0, 0.0
    for _, end, frame in images.animation(image):
        _check_duration(end)
        essence.add("frames", pixels(frame))
        played += 1
        yield None
    return {"duration": end, "breaks_off": end if played < frames else None}


def _read_jpeg(path: Path, image: Image.Image, essence: Essence) -> dict[str, Any]:
    content, marker = path.read_bytes(), None
    for marker, segment in jpeg.coded_segments(content):
        essence.add(marker, [segment])
    if marker == jpeg.END:
        return {}
    image.load()  # which fails, unless the rest is filled with zeros or only the mark of the end is missing
    share = len(content.rstrip(b"\0")) / len(content)
    return {"share_kept": share if share < 0.999 else None}


def _read_heif(path: Path, image: Image.Image, essence: Essence) -> dict[str, Any]:
    """Empty if the file has no coded picture apart from an animation's track."""
    with path.open("rb") as file:
        if not (extents := heif.coded_picture(file)):
            return {}
        essence.add("size", [repr(sorted(image.size)).encode()])
        essence.add("tiles", (boxes.content(file, extent) for extent in extents))
        if (share := heif.share_present(file)) == 1:
            return {"share_kept": None}
    images.still(image, 1)  # which fails unless a part can be shown
    return {"share_kept": share}


def _read_container(path: Path, essence: Essence) -> _Facts:
    reading = packets.read_through(path, essence)
    while True:
        try:
            _check_duration(next(reading))
        except StopIteration as end:
            return dict(end.value)
        yield None


def _check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise MediaError(f"it lasts {seconds / 3600:,.0f} hours or more, over the limit of {MAX_SECONDS // 3600} hours")


def _picture_tags(image: Image.Image) -> dict[str, Any]:
    if image.format == "PNG" and not images.is_animated(image):
        image.load()  # its tags may follow its pixels
    try:
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
    except images.PILLOW_ERRORS:
        tags, gps = {}, {}  # broken tags cost the date and the place, not the picture
    return {"taken_at": dates.of_picture(tags, image.info), "position": places.of_picture(gps)}


def _container_facts(path: Path) -> dict[str, Any]:
    with containers.opened(path) as container, path.open("rb") as file:
        video = containers.default_track(container, "video")
        audio = containers.default_track(container, "audio")
        if video is None and audio is None:
            raise MediaError("it has no picture or sound track that can be decoded")
        if video is not None:
            images.check_size(video.width, video.height)
        _check_duration(containers.length(container) or 0)
        tags = {**(video or audio).metadata, **container.metadata}
        tags = {key.lower(): value for key, value in tags.items()}
        # Films and converted tapes may be dated before 1970 on purpose. A voice recorder's clock is then just wrong.
        may_be_old = container.format.name.startswith("mov") and (video is not None or "encoder" in tags)
        made = boxes.creation_seconds(file) if may_be_old else None
        return {
            "modality": "audio" if video is None else "video",
            "duration": containers.length(container),
            "has_sound": audio is not None,
            "taken_at": dates.of_recording(tags, made),
            "position": places.of_recording(tags),
        }
