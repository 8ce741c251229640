"""Walk the segments of a JPEG file without decoding it."""

import re
from collections.abc import Iterator

END = 0xD9

_SCAN, _COMMENT, _APPLICATIONS = 0xDA, 0xFE, range(0xE0, 0xF0)
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # neither a stuffed byte nor a restart, which lie within a scan


def coded_segments(content: bytes) -> Iterator[tuple[int, memoryview]]:
    """The tables and scans of the first picture, each with its marker. `END` comes last, unless the file is cut."""
    view, found = memoryview(content), _MARKER.search(content)
    while found:
        marker, start = found[0][1], found.end() + 2
        if marker == END:
            yield END, view[:0]
            return
        end = found.end() + int.from_bytes(view[found.end() : start])
        found = _MARKER.search(content, end)
        if marker == _SCAN:
            end = found.start() if found else len(content)
        if marker != _COMMENT and marker not in _APPLICATIONS:
            yield marker, view[start:end]
