"""Find the coded picture among the boxes of a HEIC or AVIF file (ISO/IEC 23008-12), without decoding it."""

from typing import BinaryIO

from omnimem.media.boxes import Extent, Fields, boxes, content, find
from omnimem.media.endings import ends_in_zeros

_IN_FILE, _IN_META = 0, 1  # where an item's offsets count from


def coded_picture(file: BinaryIO) -> list[Extent]:
    """Where the primary picture lies, then its tiles and its alpha plane. Thumbnails and metadata are left out.

    The list is empty for a file that has only an animation's track.
    """
    size = file.seek(0, 2)
    meta = find(file, b"meta")
    lists = dict(boxes(file, Extent(meta.start + 4, meta.end))) if meta else {}
    if b"pitm" not in lists or b"iloc" not in lists:
        return []
    primary = Fields(file, lists[b"pitm"])
    items = [primary.number(4 if primary.version() else 2)]
    parts = _parts(file, lists[b"iref"]) if b"iref" in lists else {}
    for item in items:  # which grows
        items += parts.pop(item, [])
    places = _places(Fields(file, lists[b"iloc"]), {_IN_FILE: Extent(0, size), _IN_META: lists.get(b"idat")})
    return [extent for item in items for extent in places.get(item, [])]


def share_present(file: BinaryIO) -> float:
    """How much of the coded picture the file holds: less than 1 if it is cut short, or its rest is zeros."""
    size, extents = file.seek(0, 2), coded_picture(file)
    if ends_in_zeros(file):
        size = len(content(file, Extent(0, size)).rstrip(b"\0"))
    missing = sum(max(0, extent.end - max(size, extent.start)) for extent in extents)
    return 1 - missing / sum(extent.end - extent.start for extent in extents) if missing else 1.0


def _parts(file: BinaryIO, references: Extent) -> dict[int, list[int]]:
    """For each item, those that it is put together from, and those that add a plane to it."""
    width = 4 if Fields(file, references).version() else 2
    tiles: dict[int, list[int]] = {}
    planes: dict[int, list[int]] = {}
    for name, box in boxes(file, Extent(references.start + 4, references.end)):
        if name in (b"dimg", b"auxl"):
            fields = Fields(file, box)
            source = fields.number(width)
            for target in [fields.number(width) for _ in range(fields.number(2))]:
                if name == b"dimg":
                    tiles.setdefault(source, []).append(target)
                else:
                    planes.setdefault(target, []).append(source)
    return {item: tiles.get(item, []) + planes.get(item, []) for item in tiles | planes}


def _places(fields: Fields, origins: dict[int, Extent | None]) -> dict[int, list[Extent]]:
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
