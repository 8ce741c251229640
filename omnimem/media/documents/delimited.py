"""CSV and TSV, with whichever separator and encoding they were saved."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

from omnimem.base.limits import MAX_PLAIN_DOCUMENT_BYTES
from omnimem.base.text_files import decode_head
from omnimem.media.documents import Document, tables

_SEPARATORS = "\t;,|"  # of two that fit alike, the comma is more often a decimal mark
_ANNOUNCED = re.compile(r'"?sep=(.)"?\n')
_NAME = re.compile(r"[^\W\d][\w ()%./#-]{0,40}")
_ROWS_JUDGED, _CHARACTERS_JUDGED = 50, 100_000

csv.field_size_limit(MAX_PLAIN_DOCUMENT_BYTES)


def read(path: Path) -> Document:
    text = decode_head(path.read_bytes())
    announced = _ANNOUNCED.match(text)
    text = text[announced.end() :] if announced else text
    separator = announced[1] if announced else _separator(text)
    grid = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return Document((0, row) for _, row in tables.rows(grid, has_header=True))


def is_table(head: str) -> bool:
    """Whether text without a name is plainly a table: short names, and below them rows of as many cells."""
    header, *body = _first_rows(head, _separator(head)) or [[]]
    is_regular = bool(body) and all(len(row) == len(header) for row in body[:-1] or body)
    return is_regular and len(header) > 1 and all(_NAME.fullmatch(name) and name[-1] != "." for name in header)


def _separator(text: str) -> str:
    """Return the one that divides most rows alike. `csv.Sniffer` is misled by a title above the header."""

    def regularity(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _first_rows(text, separator) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(_SEPARATORS, key=regularity)


def _first_rows(text: str, separator: str) -> list[list[str]]:
    grid = csv.reader(io.StringIO(text[:_CHARACTERS_JUDGED]), delimiter=separator, skipinitialspace=True)
    return [*islice(filter(None, grid), _ROWS_JUDGED)]
