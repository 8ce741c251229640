"""Recognise a file by its content: what it is, when and where it was made, and whether it is whole."""

import hashlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from PIL import Image

from omnimem.base.errors import MediaError
from omnimem.base.files import FileInfo, Stamp
from omnimem.base.limits import MAX_FILE_BYTES
from omnimem.media import boxes, containers, images, packets, tags, truncation
from omnimem.media.digests import JPEG_END, ContentDigest, jpeg_segments, pixels
from omnimem.media.documents import formats

_HASHED_BYTES = 8 << 20

_Facts: TypeAlias = Generator[None, None, dict[str, Any]]
"""Yields signs of life, and returns some fields of `FileInfo`."""


def probe(path: Path) -> Iterator[FileInfo | None]:
    """Yields None as a sign of life, and at last the facts."""
    stamp, content = Stamp.of(path), ContentDigest()
    _check_bytes(stamp.size)
    try:
        facts: dict[str, Any] = {"modality": "image"} | (yield from _read_picture(path, content))
    except images.NotAPictureError:
        facts = _other_facts(path)
        if facts["modality"] == "document":
            facts |= yield from formats.read_through(path, facts["format"])
        else:
            facts |= yield from packets.read_through(path, content)
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_HASHED_BYTES):
            digest.update(block)
            if len(block) == _HASHED_BYTES:
                yield None
    if Stamp.of(path) != stamp:
        raise MediaError("it changed while it was being read; try again once it is complete")
    essence = digest if facts["modality"] == "document" else content  # documents with the same words may differ
    yield FileInfo(id=digest.hexdigest(), stamp=stamp, essence=essence.hexdigest(), **facts)


def header_facts(path: Path) -> dict[str, Any]:
    """Return the fields of `FileInfo` that the header gives, or raise `MediaError` for a file that is refused."""
    _check_bytes(path.stat().st_size)
    try:
        with images.opened(path):
            return {"modality": "image"}
    except images.NotAPictureError:
        return _other_facts(path)


def _check_bytes(size: int) -> None:
    if not size:
        raise MediaError("it is empty")
    if size > MAX_FILE_BYTES:
        raise MediaError(f"at {size / 1e9:,.0f} GB it is over the limit of {MAX_FILE_BYTES // 10**9} GB")


def _other_facts(path: Path) -> dict[str, Any]:
    if format := formats.format_of(path):
        return {"modality": "document", "format": format}
    try:
        return _container_facts(path)
    except MediaError as error:
        raise formats.refusal(path) or error from None


def _read_picture(path: Path, content: ContentDigest) -> _Facts:
    """JPEG, HEIC and AVIF are hashed as they are coded, since to decode them would double the cost of indexing."""
    with images.opened(path) as image:
        if image.format == "PNG" and not images.is_animated(image):
            image.load()  # its tags may follow its pixels
        facts = tags.of_picture(image)
        if images.is_animated(image):
            return facts | (yield from _read_animation(image, content))
        if image.format in ("JPEG", "MPO"):
            return facts | _read_jpeg(path, image, content)
        if image.format in ("HEIF", "AVIF") and (found := _read_heif(path, image, content)):
            return facts | found
        return facts | (yield from _read_pages(image, content))


def _read_pages(image: Image.Image, content: ContentDigest) -> _Facts:
    whole = 0.0
    try:
        for page in images.pages(image):
            content.add("frames", pixels(images.as_stored(page)))
            whole += 1
            yield None
    except images.PILLOW_ERRORS:
        if not whole:
            raise
        return {"duration": whole, "breaks_off": whole}
    return {"duration": whole if whole > 1 else None}


def _read_animation(image: Image.Image, content: ContentDigest) -> _Facts:
    frames, played, end = images.frame_count(image), 0, 0.0
    for _, end, frame in images.animation(image):
        containers.check_duration(end)
        content.add("frames", pixels(frame))
        played += 1
        yield None
    return {"duration": end, "breaks_off": end if played < frames else None}


def _read_jpeg(path: Path, image: Image.Image, content: ContentDigest) -> dict[str, Any]:
    data, marker = path.read_bytes(), None
    for marker, segment in jpeg_segments(data):
        content.add(marker, [segment])
    if marker == JPEG_END:
        return {}
    image.load()  # which fails, unless the rest is filled with zeros or only the mark of the end is missing
    share = len(data.rstrip(b"\0")) / len(data)
    return {"share_kept": share if share < 0.999 else None}


def _read_heif(path: Path, image: Image.Image, content: ContentDigest) -> dict[str, Any]:
    """Empty if the file has no coded picture apart from an animation's track."""
    with path.open("rb") as file:
        if not (extents := boxes.coded_picture(file)):
            return {}
        content.add("size", [repr(sorted(image.size)).encode()])
        content.add("tiles", (boxes.content(file, extent) for extent in extents))
        if (share := truncation.heif_share(file)) == 1:
            return {"share_kept": None}
    images.still(image, 1)  # which fails unless a part can be shown
    return {"share_kept": share}


def _container_facts(path: Path) -> dict[str, Any]:
    with containers.opened(path) as container, path.open("rb") as file:
        video = containers.default_track(container, "video")
        audio = containers.default_track(container, "audio")
        if video is None and audio is None:
            raise MediaError("it has no picture or sound track that can be decoded")
        if video is not None:
            images.check_size(video.width, video.height)
        containers.check_duration(containers.length(container) or 0)
        metadata = {**(video or audio).metadata, **container.metadata}
        return {
            "modality": "audio" if video is None else "video",
            "duration": containers.length(container),
            "has_sound": audio is not None,
            **tags.of_recording(metadata, file, container.format.name, is_video=video is not None),
        }
