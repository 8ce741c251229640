"""XLSX. Each sheet is a page. A formula gives the value that was last saved with it, and is never worked out."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from defusedxml.ElementTree import fromstring
from openpyxl import load_workbook
from openpyxl.xml.constants import ARC_CORE

from omnimem.media.documents import Document, Passages, iso_time, tables

_UNNAMED = re.compile(r"(?i)(?:sheet|tabelle|feuil|hoja|foglio|blad|planilha|лист|工作表) ?\d*")
_TOKEN = re.compile(r'"(?P<text>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<money>[^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].|(?P<plain>.)')
_DIGITS = re.compile(r"(?P<whole>[#0?,]*)(?:\.(?P<fraction>[#0?]*))?")
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
_ROWS_IN_SHEET = 1 << 20


def read(path: Path) -> Document:
    file = path.open("rb")  # by its path, the library would go by the name
    book = load_workbook(file, read_only=True, data_only=True, keep_links=False)

    def passages() -> Passages:
        with file, closing(book):
            for sheet in (one for one in book.worksheets if one.sheet_state == "visible"):
                title, number = (
                    "" if _UNNAMED.fullmatch(sheet.title) else sheet.title,
                    book.sheetnames.index(sheet.title),
                )
                yield from ((number, row) for _, row in tables.rows(_grid(sheet), title, has_header=True))

    return Document(passages(), _created(path))


def _created(path: Path) -> datetime | None:
    """The library would give the present for a workbook without a date, such as one from Google Sheets."""
    with ZipFile(path) as archive:
        has_properties = ARC_CORE in archive.namelist()
        return iso_time(fromstring(archive.read(ARC_CORE)).findtext("{*}created") if has_properties else None)


def _grid(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # many programs state them wrongly
    for row in sheet.iter_rows(max_row=_ROWS_IN_SHEET):
        cells = ["" if cell.value is None else shown(cell.value, cell.number_format) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def shown(value: object, format: str) -> str:
    """Return a value as its cell shows it, but a date in ISO 8601, whose order cannot be mistaken."""
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(Decimal(f"{value:.15g}"), format or "")
        case datetime() if "h" not in format.lower():
            return value.date().isoformat()
        case datetime() | time():
            return str(value.replace(microsecond=0)).removesuffix(":00")
        case timedelta():
            hours, seconds = divmod(round(value.total_seconds()), 3600)
            return f"{hours}:{seconds // 60:02}:{seconds % 60:02}".removesuffix(":00")
    return str(value)


def _number(value: Decimal, format: str) -> str:
    """A negative number always has a minus, since neither red ink nor brackets would be understood."""
    if not (parsed := _parsed(format)):
        return f"{value:f}"
    before, whole, fraction, after, scale = parsed
    rounded = _ROUNDING.quantize(abs(value) * scale, Decimal(10) ** -len(fraction))
    units, _, decimals = f"{rounded:{',' * (',' in whole)}f}".partition(".")
    decimals = decimals.rstrip("0").ljust(fraction.count("0"), "0")
    return f"{'-' * (value < 0)}{before}{units.zfill(whole.count('0'))}{'.' * bool(decimals)}{decimals}{after}".strip()


@cache
def _parsed(format: str) -> tuple[str, str, str, str, int] | None:
    """Return what a format puts before a number, its digits around the point, what follows, and its factor.

    None for one that is general, or has more than a single plain run of digits.
    """
    before = digits = after = ""
    scale = 1
    for token in _TOKEN.finditer(format):
        if (plain := token["plain"]) == ";":
            break
        if plain and plain in "#0?,.":
            digits += after + plain
            continue
        scale *= 100 if plain == "%" else 1
        text = token[token.lastgroup] if token.lastgroup else ""
        before, after = (before, after + text) if digits else (before + text, after)
    found = _DIGITS.fullmatch(digits)
    if not digits or not found or found["whole"].endswith(","):
        return None
    return before, found["whole"], found["fraction"] or "", after, scale
