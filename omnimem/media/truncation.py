"""Tell from a container's own bookkeeping whether the file ends before it should."""

import re
from collections.abc import Callable
from typing import BinaryIO, Literal

from omnimem.media.boxes import Extent, boxes, coded_picture, content, find

_TAIL_BYTES = 1 << 17  # more than a page of Ogg or a pack of MPEG
_HEADER_BYTES = 44  # which some writers of WAV count as sound
_OGG_LAST_PAGE = 4
_MATROSKA_NESTS = (0x18538067, 0x1F43B675)  # the segment and its clusters
_MATROSKA_BLOCKS = (0xA0, 0xA3)


def is_cut(file: BinaryIO, format: str) -> bool | None:
    """Whether a part of the file reaches past its end. None if the format, by FFmpeg's name, does not say."""
    check = _CHECKS.get(format.partition(",")[0])
    return check(file, file.seek(0, 2)) if check else None


def lacks_index(file: BinaryIO) -> bool:
    """Whether a file is an MP4 or QuickTime movie that ends before its index does, which cameras write last."""
    index = find(file, b"moov") if _read(file, 4, 4) == b"ftyp" else Extent(0, 0)
    return index is None or index.end > file.seek(0, 2)


def heif_share(file: BinaryIO) -> float:
    """How much of its coded picture a HEIC or AVIF file holds: less than 1 if it is cut short or ends in zeros."""
    size, extents = file.seek(0, 2), coded_picture(file)
    if ends_in_zeros(file):
        size = len(content(file, Extent(0, size)).rstrip(b"\0"))
    missing = sum(max(0, extent.end - max(size, extent.start)) for extent in extents)
    return 1 - missing / sum(extent.end - extent.start for extent in extents) if missing else 1.0


def ends_in_zeros(file: BinaryIO) -> bool:
    """Whether its last bytes are zeros, as in an unfinished download for which room was set aside."""
    return not any(_read(file, max(0, file.seek(0, 2) - 256), 256))


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    file.seek(at)
    return file.read(count)


def _tail(file: BinaryIO, size: int) -> bytes:
    return _read(file, max(0, size - _TAIL_BYTES), _TAIL_BYTES)


def _is_placeholder(length: int) -> bool:
    """A program that writes to a pipe cannot know the size, and gives about the largest, signed or not."""
    return any(abs(length - largest) <= 1 << 24 for largest in (1 << 31, 1 << 32))


def _mp4(file: BinaryIO, size: int) -> bool:
    """Other names than these may be those of a trailer that is no box at all."""
    last = b""
    for name, box in boxes(file):
        if box.end > size and name in (b"mdat", b"moov", b"moof"):
            return True
        last = name
    return last == b"moof"


def _matroska(file: BinaryIO, size: int) -> bool | None:
    """A live recording leaves the sizes of its segment and clusters open, so those are entered."""
    at, is_live = 0, False
    while len(head := _read(file, at, 12)) > 1 and head[0]:
        id_width = 9 - head[0].bit_length()
        width = 9 - int.from_bytes(head[id_width : id_width + 1]).bit_length()
        id, unknown = int.from_bytes(head[:id_width]), (1 << 7 * width) - 1
        length = int.from_bytes(head[id_width : id_width + width]) & unknown
        at += id_width + width
        if id in _MATROSKA_NESTS and (length == unknown or not length):
            is_live = True
        elif (at := at + length) > size:
            return id in _MATROSKA_NESTS + _MATROSKA_BLOCKS
        elif id == _MATROSKA_NESTS[0]:
            return False
    return None if is_live else False


def _chunked(wanted: bytes, order: Literal["little", "big"], first: int) -> Callable[[BinaryIO, int], bool]:
    """For RIFF and its relatives, whose outermost size is often a little wrong: only the chunk `wanted` counts."""

    def check(file: BinaryIO, size: int) -> bool:
        if (start := _read(file, 0, 28)).startswith((b"RF64", b"BW64")):
            return int.from_bytes(start[20:], "little") > size
        at = first
        while len(head := _read(file, at, 8)) == 8 and any(head):
            length = int.from_bytes(head[4:], "big" if start.startswith(b"RIFX") else order)
            if head[:4] == wanted and at + length > size:
                return not _is_placeholder(length) and at + length - size > _HEADER_BYTES
            at += 8 + length + length % 2
        return False

    return check


def _caf(file: BinaryIO, size: int) -> bool:
    at = 8
    while len(head := _read(file, at, 12)) == 12 and (length := int.from_bytes(head[4:], signed=True)) >= 0:
        if (at := at + 12 + length) > size:
            return head[:4] in (b"data", b"pakt")
    return False


def _wave64(file: BinaryIO, size: int) -> bool:
    return size < int.from_bytes(_read(file, 16, 8), "little") < 1 << 62


def _au(file: BinaryIO, size: int) -> bool:
    start, length = (int.from_bytes(_read(file, at, 4)) for at in (4, 8))
    return not _is_placeholder(length) and start + length > size


def _asf(file: BinaryIO, size: int) -> bool:
    """The object that holds the packets follows the header's."""
    data = min(size, int.from_bytes(_read(file, 16, 8), "little"))
    return data + int.from_bytes(_read(file, data + 16, 8), "little") > size


def _flv(file: BinaryIO, size: int) -> bool | None:
    """Each tag is followed by its length."""
    length = int.from_bytes(_read(file, max(0, size - 4), 4))
    is_whole = 11 <= length <= size - 4 and int.from_bytes(_read(file, size - 3 - length, 3)) == length - 11
    return None if is_whole else True


def _ogg(file: BinaryIO, size: int) -> bool:
    """Many voice messages lack the mark of a last page, so that counts only before zeros."""
    _, mark, page = _tail(file, size).rpartition(b"OggS\0")
    if ends_in_zeros(file) and not (mark and page[0] & _OGG_LAST_PAGE):
        return True
    return bool(mark) and (len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]))


def _transport_stream(file: BinaryIO, size: int) -> bool:
    """Its last packets are whole if their first bytes stand at the right distances from the end."""
    tail = _tail(file, size).rstrip(b"\0") if ends_in_zeros(file) else _tail(file, size)
    return not any(tail[-last::-step][:3] == b"GGG" for last, step in ((188, 188), (188, 192), (204, 204)))


def _program_stream(file: BinaryIO, size: int) -> bool:
    tail, at = _tail(file, size), 0
    packet = re.compile(rb"(?s)\x00\x00\x01[\xbb-\xef](..)")
    while found := packet.search(tail, max(at, tail.rfind(b"\0\0\1\xba"))):
        at = found.end() + int.from_bytes(found[1])
    return at > len(tail)


_CHECKS: dict[str, Callable[[BinaryIO, int], bool | None]] = {
    "mov": _mp4,
    "matroska": _matroska,
    "wav": _chunked(b"data", "little", first=12),
    "aiff": _chunked(b"SSND", "big", first=12),
    "avi": _chunked(b"RIFF", "little", first=0),
    "caf": _caf,
    "w64": _wave64,
    "au": _au,
    "asf": _asf,
    "flv": _flv,
    "ogg": _ogg,
    "mpegts": _transport_stream,
    "mpeg": _program_stream,
}
