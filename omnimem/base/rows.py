"""A table's row as text that can be read alone: "Spring. Item: Lamp; Price: 45"."""

import re
from collections.abc import Sequence
from itertools import zip_longest

_TITLE_CHARACTERS = 80
_TITLE = re.compile(r"^.*\. (?=.*: )|^[^:]*\. (?=[^:]*$)")


def labelled(title: str, header: Sequence[str], cells: Sequence[str]) -> str:
    """Return a row under its table's title, without its empty cells. Two without a header are a name and its value."""
    if not header and len(filled := [*filter(None, cells)]) == 2:
        header, cells = filled[:1], filled[1:]
    pairs = zip_longest(header, cells, fillvalue="")
    row = "; ".join(f"{name.rstrip(':')}: {cell}" if name else cell for name, cell in pairs if cell)
    return f"{title.rstrip('.:')}. {row}" if 0 < len(title) <= _TITLE_CHARACTERS else row


def title_of(row: str) -> str:
    """Return the title of a row's table, which may be empty."""
    found = _TITLE.match(row.strip().partition("; ")[0])
    return found[0].removesuffix(". ") if found else ""


def cells_of(text: str) -> dict[str, str]:
    """Return a row's cells by the names of their columns, or nothing if the text is no row."""
    first, *rest = text.strip().split("; ")
    if "\n" in text.strip() or not any(": " in cell for cell in rest):
        return {}
    pairs = (cell.partition(": ") for cell in (_TITLE.sub("", first), *rest))
    return dict((name, value) if value else ("", name) for name, _, value in pairs)
