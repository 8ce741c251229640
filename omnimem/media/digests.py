"""Digests of what a file shows or plays, which stay the same when only its metadata change."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from PIL import Image

_STRIP_PIXELS = 1 << 20
_START_CODE = b"\0\0\1"
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}  # in the codec's configuration record
JPEG_END = 0xD9
_SCAN, _COMMENT, _APPLICATIONS = 0xDA, 0xFE, range(0xE0, 0xF0)
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # neither a stuffed byte nor a restart, which lie within a scan


class ContentDigest:
    """`FileInfo.essence`. Each part, such as a track, is hashed by itself, so their order and numbers do not matter."""

    def __init__(self) -> None:
        self._parts: defaultdict[object, Any] = defaultdict(hashlib.sha256)

    def add(self, part: object, blocks: Iterable[bytes | memoryview]) -> None:
        for block in blocks:
            self._parts[part].update(block)

    def hexdigest(self) -> str:
        return hashlib.sha256(b"".join(sorted(part.digest() for part in self._parts.values()))).hexdigest()


def pixels(image: Image.Image) -> Iterator[bytes]:
    """A decoded picture's size and colours, whichever mode holds them. The colour of what is invisible is left out."""
    yield repr(image.size).encode()
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(image.height, top + rows)))
        if strip.mode.startswith(("I", "F")):
            strip = strip.convert("F")
        elif strip.has_transparency_data:
            strip = strip.convert("RGBA")
            strip = strip.convert("RGB" if strip.getchannel("A").getextrema()[0] == 255 else "RGBa")
        elif strip.mode != "RGB":
            strip = strip.convert("RGB")
        yield strip.tobytes()


def payload(packet: Any) -> list[bytes | memoryview]:
    """A packet's coded picture or sound, without the framing that differs from one container to another."""
    codec = packet.stream.codec_context
    if codec.name in _LENGTH_SIZE_AT:
        return [unit for unit in _units(packet, _length_size(codec)) if unit and _is_slice(codec.name, unit[0])]
    content = memoryview(packet)
    if codec.name == "aac" and len(content) > 1 and content[0] == 0xFF and content[1] & 0xF6 == 0xF0:
        return [content[7 if content[1] & 1 else 9 :]]  # after an ADTS header, which may have a checksum
    return [content]


def is_garbled(packet: Any) -> bool:
    """Whether it is H.264 or HEVC whose units do not fit in it, which the decoder refuses."""
    codec, content = packet.stream.codec_context, memoryview(packet)
    size = _length_size(codec)
    if not size or content[:4] == b"\0" + _START_CODE:
        return False
    at = 0
    while at + size < len(content) and (length := int.from_bytes(content[at : at + size])):
        at += size + length
    return not 0 < at <= len(content)


def _length_size(codec: Any) -> int:
    """How many bytes give the length of each NAL unit. 0 if start codes divide them, or the codec has none."""
    configuration, at = codec.extradata or b"", _LENGTH_SIZE_AT.get(codec.name)
    if at is None or len(configuration) <= at or configuration.startswith((_START_CODE, b"\0" + _START_CODE)):
        return 0
    return (configuration[at] & 3) + 1


def _units(packet: Any, size: int) -> Iterator[bytes | memoryview]:
    """The NAL units of H.264 or HEVC."""
    if not size:
        yield from (unit.rstrip(b"\0") for unit in bytes(packet).split(_START_CODE))
        return
    content, at = memoryview(packet), 0
    while at < len(content):
        start = at + size
        at = start + int.from_bytes(content[at:start])
        yield content[start:at]


def _is_slice(codec: str, header: int) -> bool:
    return 1 <= header & 31 <= 5 if codec == "h264" else header >> 1 < 32


def jpeg_segments(content: bytes) -> Iterator[tuple[int, memoryview]]:
    """The tables and scans of the first picture, with their markers. `JPEG_END` comes last unless the file is cut."""
    view, found = memoryview(content), _JPEG_MARKER.search(content)
    while found:
        marker, start = found[0][1], found.end() + 2
        if marker == JPEG_END:
            yield JPEG_END, view[:0]
            return
        end = found.end() + int.from_bytes(view[found.end() : start])
        found = _JPEG_MARKER.search(content, end)
        if marker == _SCAN:
            end = found.start() if found else len(content)
        if marker != _COMMENT and marker not in _APPLICATIONS:
            yield marker, view[start:end]
