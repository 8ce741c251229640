"""A PDF's text and tables by page, which of its pages are pictures or scans, and how a page looks."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from ctypes import c_uint
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import pypdfium2
from PIL import Image
from pypdfium2 import raw

from omnimem.base.limits import MAX_PAGES
from omnimem.base.rows import labelled
from omnimem.media.documents import Document, Passages, check_limit, damaged, encrypted, iso_time, tables

_DATE = re.compile(r"(?:D:)?(\d{8})(\d{6})?(Z|[+-]\d\d)?'?(\d\d)?")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_RUNS_ON = re.compile(r"\n(?=[a-z])|(?<=[^\n]{70}[^\n.!?:])\n")
_SENTENCE = re.compile(r".{40}|.{8}[.,]$")  # columns of prose are no table
_STATEMENT = re.compile(r": |\.$")
_PAGES_CACHED = 50  # PDFium keeps all that it has parsed until the file is closed
_CELL_GAP, _SAME_LEVEL = 0.7, 0.2  # of a line's height
_LEAST_COLUMNS, _LINES_BETWEEN_ROWS = 3, 6
_PICTURE_SHARE, _STROKES_IN_DRAWING = 0.1, 300
_LETTERS_ON_SCAN = 200  # a stamp, or a scanner's footer


@dataclass
class _Cell:
    """Words that stand close together in a line."""

    text: str
    left: float
    right: float


@dataclass
class _Table:
    """The header under which the latest rows stood, which may have been on an earlier page."""

    title: str = ""
    header: Sequence[_Cell] = field(default_factory=list)
    has_figures: bool = False
    lines_since: int = 0


def read(path: Path) -> Document:
    with closing(_opened(path)) as pdf:
        check_limit(len(pdf), MAX_PAGES, "pages")
        document = Document(iter(()), _date(pdf.get_metadata_value("CreationDate")), len(pdf))
    document.passages = _passages(path, document)
    return document


def picture(path: Path, number: int, side: int) -> Image.Image:
    """Return the page at a count from 0, with its longer side at most `side`."""
    with closing(_opened(path)) as pdf:
        pdf.init_forms()
        page = pdf[number]
        drawn: Image.Image = page.render(scale=side / max(page.get_size())).to_pil().convert("RGB")
    return drawn


def _opened(path: Path) -> Any:
    try:
        return pypdfium2.PdfDocument(path.open("rb"), autoclose=True)
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise encrypted() if is_locked else damaged("it is cut short, or its structure is wrong") from error


def _date(stated: str) -> datetime | None:
    if not (found := _DATE.match(stated)):
        return None
    day, time, zone, minutes = found.groups("")
    return iso_time(f"{day}T{time or '00'}{zone}{minutes * (len(zone) > 1)}")


def _pages(path: Path, count: int) -> Iterator[Any]:
    for start in range(0, count, _PAGES_CACHED):
        with closing(_opened(path)) as pdf:
            pdf.init_forms()
            for number in range(start, min(count, start + _PAGES_CACHED)):
                try:
                    page = pdf[number]
                except pypdfium2.PdfiumError as error:
                    raise damaged(f"page {number + 1} is lost") from error
                with closing(page):
                    yield page


def _passages(path: Path, document: Document) -> Passages:
    table = _Table()
    for number, page in enumerate(_pages(path, document.pages or 0)):
        lines = [*_lines(page)]
        letters = sum(sum(map(str.isalnum, cell.text)) for line in lines for cell in line)
        photos, drawings, strokes = _artwork(page)
        if max(photos, drawings) >= _PICTURE_SHARE or strokes >= _STROKES_IN_DRAWING:
            document.pictured.append(number)
        is_unread = not letters and (photos or strokes or lines)  # its letters are drawn, or are in no known code
        if is_unread or (letters < _LETTERS_ON_SCAN and photos >= _PICTURE_SHARE):
            document.scanned.append(number)
        prose, rows = _divided(lines, table)
        yield from ((number, text) for text in (_RUNS_ON.sub(" ", "\n".join(prose)) if letters else "", *rows))
        yield from ((number, text) for text in _annotations(page))


def _artwork(page: Any) -> tuple[float, float, int]:
    """Return the shares of a page that its bitmaps and its coloured shapes cover, and the number of its shapes."""
    width, height = page.get_size()
    photos = drawings = 0.0
    strokes = 0
    for item in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]):
        outer = item
        while outer.container is not None:  # within a form, bounds are on the form's own scale
            outer = outer.container
        is_photo = item.type == raw.FPDF_PAGEOBJ_IMAGE
        left, bottom, right, top = (outer if is_photo else item).get_bounds()
        share = (right - left) * (top - bottom) / (width * height)
        photos += share * is_photo
        drawings += share * (not is_photo and _is_coloured(item))
        strokes += not is_photo
    return photos, drawings, strokes


def _is_coloured(shape: Any) -> bool:
    *colour, alpha = (c_uint() for _ in range(4))
    raw.FPDFPageObj_GetFillColor(shape, *colour, alpha)
    levels = [one.value for one in colour]
    return max(levels) - min(levels) > 48


def _annotations(page: Any) -> Iterator[str]:
    """Yield what was filled into a form's fields or noted on the page, which is no part of its text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        value = _string(raw.FPDFAnnot_GetFormFieldValue, page.formenv, annotation) if page.formenv else ""
        if value not in ("", "Off"):
            label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, page.formenv, annotation)
            yield f"{label or _string(raw.FPDFAnnot_GetFormFieldName, page.formenv, annotation)}: {value}"
        elif raw.FPDFAnnot_GetSubtype(annotation) not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            yield from filter(None, [_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")])
        raw.FPDFPage_CloseAnnot(annotation)


def _string(function: Any, *arguments: Any) -> str:
    """Call one of PDFium's functions that first give a size, and then fill a buffer with UTF-16."""
    size = function(*arguments, None, 0)
    function(*arguments, buffer := (raw.FPDF_WCHAR * (size // 2))(), size)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")


def _lines(page: Any) -> Iterator[list[_Cell]]:
    """Yield each line, cut wherever a gap is too wide for a space. PDFium's own may end in the middle of a row."""
    cells, level = list[_Cell](), 0.0
    with closing(page.get_textpage()) as layer:
        text = "".join(chr(raw.FPDFText_GetUnicode(layer.raw, at)) for at in range(layer.count_chars()))
        for line in re.finditer(r"\S[^\r\n]*", text):
            left, bottom, _, top = layer.get_charbox(line.start(), loose=True)
            if cells and (left < cells[-1].right or abs(bottom - level) > _SAME_LEVEL * (top - bottom)):
                yield cells
                cells = []
            level = bottom
            for word in re.compile(r"\S+").finditer(text, *line.span()):
                left, bottom, _, top = layer.get_charbox(word.start(), loose=True)
                right = layer.get_charbox(word.end() - 1, loose=True)[2]
                plain = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), word[0])
                if cells and left - cells[-1].right < _CELL_GAP * (top - bottom):
                    cells[-1] = _Cell(f"{cells[-1].text} {plain}", cells[-1].left, right)
                else:
                    cells.append(_Cell(plain, left, right))
    if cells:
        yield cells


def _divided(lines: Sequence[Sequence[_Cell]], table: _Table) -> tuple[list[str], list[str]]:
    """Return a page's lines of prose, and the rows of its tables. A PDF shows a table only by its alignment."""
    prose: list[str] = []
    rows = []
    for line, following in zip(lines, [*lines[1:], []], strict=False):
        texts = [cell.text for cell in line]
        cells = _under(table.header, line) if table.lines_since < _LINES_BETWEEN_ROWS else None
        may_begin = not tables.has_figures(texts) and (not cells or (table.has_figures and table.lines_since))
        if may_begin and not any(map(_SENTENCE.search, texts)) and _under(line, following):
            if texts != [cell.text for cell in table.header]:
                table.title = next((one for one in (*prose[-1:], *prose[:1]) if not _STATEMENT.search(one)), "")
            table.header, table.has_figures, table.lines_since = line, False, 0
        elif cells:
            table.has_figures, table.lines_since = table.has_figures or tables.has_figures(cells), 0
            if cells != (names := [cell.text for cell in table.header]):
                rows.append(labelled(table.title, names, cells))
        else:
            table.lines_since += 1
            prose.append(" ".join(texts))
    return prose, rows


def _under(header: Sequence[_Cell], line: Sequence[_Cell]) -> list[str] | None:
    """Return a line's cells by the columns that they stand in, or None if it is no row under this header."""
    if min(len(header), len(line)) < max(_LEAST_COLUMNS, len(header) / 2):
        return None

    def overlap(one: _Cell, other: _Cell) -> float:
        return min(one.right, other.right) - max(one.left, other.left)

    if len(line) == len(header):
        is_aligned = 2 * sum(overlap(*pair) > 0 for pair in zip(header, line, strict=True)) > len(line)
        return [cell.text for cell in line] if is_aligned else None
    placed = {at: cell.text for cell in line for at, name in enumerate(header) if overlap(name, cell) > 0}
    is_plain = [*placed.values()] == [cell.text for cell in line]
    return [placed.get(at, "") for at in range(len(header))] if is_plain else None
