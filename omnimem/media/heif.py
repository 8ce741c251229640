"""Find the coded picture among the boxes of a HEIC or AVIF file (ISO/IEC 23008-12), without decoding it."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import BinaryIO

_IN_FILE, _IN_META = 0, 1  # where an item's offsets count from


@dataclass(frozen=True)
class Extent:
    """Bytes of the file. In one that is cut short they may lie past its end."""

    start: int
    end: int


def coded_picture(file: BinaryIO) -> list[Extent]:
    """Where the primary picture lies, then its tiles and its alpha plane. Thumbnails and metadata are left out.

    The list is empty for a file that has only an animation's track.
    """
    size = file.seek(0, 2)
    meta = next((box for name, box in _boxes(file, Extent(0, size)) if name == b"meta"), None)
    boxes = dict(_boxes(file, Extent(meta.start + 4, min(size, meta.end)))) if meta else {}
    if b"pitm" not in boxes or b"iloc" not in boxes:
        return []
    primary = _Fields(file, boxes[b"pitm"])
    items = [primary.number(4 if primary.version() else 2)]
    parts = _parts(file, boxes[b"iref"]) if b"iref" in boxes else {}
    for item in items:  # which grows
        items += parts.pop(item, [])
    places = _places(_Fields(file, boxes[b"iloc"]), {_IN_FILE: Extent(0, size), _IN_META: boxes.get(b"idat")})
    return [extent for item in items for extent in places.get(item, [])]


class _Fields:
    """Reads a box's big-endian numbers in turn."""

    def __init__(self, file: BinaryIO, box: Extent) -> None:
        size = file.seek(0, 2)
        file.seek(box.start)
        self._content = BytesIO(file.read(max(0, min(size, box.end) - box.start)))

    def number(self, size: int) -> int:
        if len(content := self._content.read(size)) < size:
            raise EOFError("its list of contents is incomplete")
        return int.from_bytes(content)

    def version(self) -> int:
        return self.number(4) >> 24


def _boxes(file: BinaryIO, within: Extent) -> Iterator[tuple[bytes, Extent]]:
    """Each box's name and content."""
    at = within.start
    while at + 8 <= within.end:
        file.seek(at)
        head = file.read(16)
        size, skipped = int.from_bytes(head[:4]), 8
        if size == 1:
            size, skipped = int.from_bytes(head[8:]), 16
        end = at + max(size, skipped) if size else within.end
        yield head[4:8], Extent(at + skipped, end)
        at = end


def _parts(file: BinaryIO, references: Extent) -> dict[int, list[int]]:
    """For each item, those that it is put together from, and those that add a plane to it."""
    width = 4 if _Fields(file, references).version() else 2
    tiles: dict[int, list[int]] = {}
    planes: dict[int, list[int]] = {}
    for name, box in _boxes(file, Extent(references.start + 4, references.end)):
        if name in (b"dimg", b"auxl"):
            fields = _Fields(file, box)
            source = fields.number(width)
            for target in [fields.number(width) for _ in range(fields.number(2))]:
                if name == b"dimg":
                    tiles.setdefault(source, []).append(target)
                else:
                    planes.setdefault(target, []).append(source)
    return {item: tiles.get(item, []) + planes.get(item, []) for item in tiles | planes}


def _places(fields: _Fields, origins: dict[int, Extent | None]) -> dict[int, list[Extent]]:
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
