"""Write a table as rows that can each be found and read alone, because each names its columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median_high

from more_itertools import spy

from omnimem.base.rows import labelled

_FIGURE = re.compile(r"(?:[A-Z]{3} )?\W*\d[\W\d]*(?:[A-Z]{3})?")
_YEAR = re.compile(r"(?:19|20)\d\d(?:/\d\d)?")
_DAY = re.compile(r"\d{4}-\d\d(?:-\d\d)?|\d\d?[./]\d\d?[./]\d{2,4}")
_ROWS_JUDGED = 40


def has_figures(cells: Iterable[str]) -> bool:
    """Whether any cell is a number, an amount or a date in digits. A year is none, as it may name a column."""
    return any(_FIGURE.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in cells)


def rows(table: Iterable[Iterable[str]], title: str = "", has_header: bool = False) -> Iterator[tuple[int, str]]:
    """Yield each row of a grid under the names of its columns, with its index. Lines above the header stay as they are.

    With `has_header`, the file marks a header or its format usually has one. Another table may follow an empty row.
    """
    grid = enumerate([" ".join(cell.split()) for cell in row] for row in table)
    first, filled = spy(((at, cells) for at, cells in grid if any(cells)), _ROWS_JUDGED)
    ahead = [cells for _, cells in first]
    top = _top(ahead)
    header = ahead[top] if ahead and _is_header(ahead[top:], has_header) else []
    heading, is_numeric, is_divided, last = title, False, False, 0
    for number, (at, cells) in enumerate(filled):
        is_divided, last = (is_divided or at > last + 1) and is_numeric and not has_figures(cells), at
        if number < top or (is_divided and _filled(cells) == 1):
            heading = ": ".join(dict.fromkeys(filter(None, [title, *cells]))) if _filled(cells) == 1 else heading
            yield at, labelled("", (), cells)
        elif is_divided:
            header, is_numeric = cells, False
            yield at, ", ".join(filter(None, cells))
        elif cells != header:
            is_numeric = is_numeric or has_figures(cells)
            yield at, labelled(heading, header, cells)


def _top(ahead: Sequence[Sequence[str]]) -> int:
    """Return which row is the table's first. Titles and notes above it are narrower, and its corner may be empty."""
    starts = [next(at for at, cell in enumerate(cells) if cell) for cells in ahead]
    widths = [_filled(cells) for cells in ahead] or [0]
    for number, (start, following) in enumerate(pairwise(starts)):
        widths[number] += start == following + 1 and widths[number] > 1
    usual = median_high([width for width in widths if width > 1] or [1])
    least = max(min(2, usual), 0.7 * usual, 0.5 * max(widths) + 0.1)
    return next((number for number, width in enumerate(widths) if width >= least), 0)


def _is_header(table: Sequence[Sequence[str]], is_expected: bool) -> bool:
    """Whether a table's first row names its columns. Of two columns, the first may instead name the rows."""
    first, *body = table
    names = [*filter(None, first)]
    if not body or (len(names) == 2 and names[0].endswith(":")):
        return False
    if has_figures(names):  # days may head the columns
        return len(names) > 2 and all(map(_DAY.fullmatch, names[1:])) and not any(map(_DAY.fullmatch, body[0]))
    return is_expected or (len(names) > 1 and (max(map(_filled, table)) > 2 or all(map(has_figures, body))))


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))
