"""The boxes that MP4, QuickTime, HEIC and AVIF files are made of (ISO/IEC 14496-12)."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import BinaryIO


@dataclass(frozen=True)
class Extent:
    """Bytes of a file. In one that is cut short they may lie past its end."""

    start: int
    end: int


class Fields:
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
    fields = Fields(file, header)
    return fields.number(8 if fields.version() else 4)
