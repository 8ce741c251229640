"""The boxes that MP4, QuickTime, HEIC and AVIF files are made of (ISO/IEC 14496-12 and 23008-12)."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import BinaryIO

_IN_FILE, _IN_META = 0, 1  # where an item's offsets count from


@dataclass(frozen=True)
class Extent:
    """Bytes of a file. In one that is cut short they may lie past its end."""

    start: int
    end: int


class _Fields:
    """Reads a box's big-endian numbers in turn."""

    def __init__(self, file: BinaryIO, box: Extent) -> None:
        self._content = BytesIO(content(file, box))

    def number(self, size: int) -> int:
        if len(digits := self._content.read(size)) < size:
            raise EOFError("its header is incomplete")
        return int.from_bytes(digits)

    def version(self) -> int:
        return self.number(4) >> 24


def content(file: BinaryIO, extent: Extent) -> bytes:
    """As much of an extent as the file holds."""
    size = file.seek(0, 2)
    file.seek(min(size, extent.start))
    return file.read(max(0, min(size, extent.end) - extent.start))


def boxes(file: BinaryIO, within: Extent | None = None) -> Iterator[tuple[bytes, Extent]]:
    """The name and content of each box that begins in a file, or in a part of it."""
    file_size = file.seek(0, 2)
    at, last = (within.start, min(within.end, file_size)) if within else (0, file_size)
    while at + 8 <= last:
        file.seek(at)
        head = file.read(16)
        size, skipped = int.from_bytes(head[:4]), 8
        if size == 1:
            size, skipped = int.from_bytes(head[8:]), 16
        end = at + max(size, skipped) if size else last
        yield head[4:8], Extent(at + skipped, end)
        at = end


def find(file: BinaryIO, *names: bytes) -> Extent | None:
    """The content of the box at a path of names."""
    box = None
    for wanted in names:
        if (box := next((one for name, one in boxes(file, box) if name == wanted), None)) is None:
            break
    return box


def creation_seconds(file: BinaryIO) -> int | None:
    """When a movie was made, in seconds since 1904."""
    if (header := find(file, b"moov", b"mvhd")) is None or header.end - header.start < 12:
        return None
    fields = _Fields(file, header)
    return fields.number(8 if fields.version() else 4)


def coded_picture(file: BinaryIO) -> list[Extent]:
    """Where the primary picture lies, then its tiles and its alpha plane. Thumbnails and metadata are left out.

    The list is empty for a file that has only an animation's track.
    """
    size = file.seek(0, 2)
    meta = find(file, b"meta")
    lists = dict(boxes(file, Extent(meta.start + 4, meta.end))) if meta else {}
    if b"pitm" not in lists or b"iloc" not in lists:
        return []
    primary = _Fields(file, lists[b"pitm"])
    items = [primary.number(4 if primary.version() else 2)]
    parts = _item_parts(file, lists[b"iref"]) if b"iref" in lists else {}
    for item in items:  # which grows
        items += parts.pop(item, [])
    places = _item_extents(_Fields(file, lists[b"iloc"]), {_IN_FILE: Extent(0, size), _IN_META: lists.get(b"idat")})
    return [extent for item in items for extent in places.get(item, [])]


def _item_parts(file: BinaryIO, references: Extent) -> dict[int, list[int]]:
    """For each item, those that it is put together from, and those that add a plane to it."""
    width = 4 if _Fields(file, references).version() else 2
    tiles: dict[int, list[int]] = {}
    planes: dict[int, list[int]] = {}
    for name, box in boxes(file, Extent(references.start + 4, references.end)):
        if name in (b"dimg", b"auxl"):
            fields = _Fields(file, box)
            source = fields.number(width)
            for target in [fields.number(width) for _ in range(fields.number(2))]:
                if name == b"dimg":
                    tiles.setdefault(source, []).append(target)
                else:
                    planes.setdefault(target, []).append(source)
    return {item: tiles.get(item, []) + planes.get(item, []) for item in tiles | planes}


def _item_extents(fields: _Fields, origins: dict[int, Extent | None]) -> dict[int, list[Extent]]:
    version, sizes = fields.version(), fields.number(2)
    offset_size, length_size, base_size, index_size = (sizes >> shift & 15 for shift in (12, 8, 4, 0))
    width = 4 if version > 1 else 2
    places: dict[int, list[Extent]] = {}
    for _ in range(fields.number(width)):
        item = fields.number(width)
        origin = origins.get(fields.number(2) & 15 if version else _IN_FILE)
        fields.number(2)  # another file, which no decoder follows
        base = fields.number(base_size)
        for _ in range(fields.number(2)):
            fields.number(index_size if version else 0)
            offset, length = base + fields.number(offset_size), fields.number(length_size)
            if origin:
                start = origin.start + offset
                places.setdefault(item, []).append(Extent(start, start + length if length else origin.end))
    return places
