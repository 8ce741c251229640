"""What is too large to take in. docs/formats.md lists these."""

from collections.abc import Mapping
from typing import Any, TypeVar

from omnimem.base.errors import InputError

T = TypeVar("T")

MAX_PIXELS = 250_000_000
MAX_ANIMATED_PIXELS = 20_000_000_000  # of all frames together
MAX_SECONDS = 48 * 3600
MAX_FILE_BYTES = 200 * 10**9
MAX_DOWNLOAD_BYTES = 4 << 30
MAX_DECODER_BYTES = 8 << 30

MAX_PAGES = 10_000
MAX_ROWS = 100_000  # of a document's tables, with its sections
MAX_DOCUMENT_CHARACTERS = 20_000_000
MAX_PACKED_DOCUMENT_BYTES = 10**9  # a PDF, or what a zipped document unpacks to
MAX_PLAIN_DOCUMENT_BYTES = 50 * 10**6  # HTML and CSV
MAX_PICTURED_PAGES = 100  # further ones get no vector
MAX_SCANNED_PAGES = 500  # further ones are not read

MAX_TEXT_CHARACTERS = 10_000_000
MAX_QUERY_CHARACTERS = 100_000
MAX_NAME_CHARACTERS = 4096
MAX_DOCUMENT_BYTES = 256 * 10**6
MAX_SIDECAR_BYTES = 20 * 10**6
MAX_BENCHMARK_BYTES = 4 * 10**9
MAX_LINE_CHARACTERS = 100_000_000
MAX_NESTING = 100
MAX_SERVED = 1000  # results in one HTTP reply

MAX_MAIL_BYTES = 150 * 10**6  # one message
MAX_CALENDAR_BYTES = 30 * 10**6
MAX_OCCURRENCES = 20_000  # of one event
REPEATED_DAYS = 400  # how far ahead an event's repeats are stored

MAX_EXPORT_BYTES = 2 * 10**9
MAX_EXPANSION = 100  # what is unpacked from a zip, over the zip's size
MIN_EXPANDED_BYTES = 100 * 10**6  # which any zip may unpack to
_CONTAINERS = (dict, list, tuple, Mapping)


def checked_nesting(value: T, name: str) -> T:
    level: list[Any] = [value] if isinstance(value, _CONTAINERS) else []
    for _ in range(MAX_NESTING):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, Mapping) else outer))
        if not (level := list({id(item): item for item in inner if isinstance(item, _CONTAINERS)}.values())):
            return value
    raise too_deep(name)


def too_deep(name: str) -> InputError:
    return InputError(f"{name} is nested deeper than the limit of {MAX_NESTING} levels. Flatten it.")
