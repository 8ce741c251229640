"""HTML, and EPUB with a page for each chapter."""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from zipfile import ZipFile

from defusedxml.ElementTree import fromstring
from selectolax.lexbor import LexborHTMLParser, LexborNode

from omnimem.base.html_text import HEADINGS, parsed, runs
from omnimem.base.text_files import decode_head
from omnimem.media.documents import Document, Passages, encrypted, iso_time
from omnimem.media.documents.flow import Flow

_DATES = "article:published_time", "datePublished", "dcterms.created", "dc.date", "created", "date"
_DATED = ", ".join(f"meta[{key}='{name}' i]" for name in _DATES for key in ("name", "property", "itemprop"))
_MOST_COLUMNS, _PROSE_IN_CELL = 256, 1000


def read_page(path: Path) -> Document:
    tree = parsed(decode_head(path.read_bytes()))
    stated = tree.css_first(_DATED)
    return Document(_passages(tree, 0), iso_time(stated.attributes.get("content") if stated else None))


def read_book(path: Path) -> Document:
    with ZipFile(path) as book:
        [name, *_] = _attributes(book, "META-INF/container.xml", "rootfile", "full-path")
        package = fromstring(book.read(name))
        has_locks = "META-INF/encryption.xml" in book.namelist()
        locked = _attributes(book, "META-INF/encryption.xml", "CipherReference", "URI") if has_locks else []
    files = {item.get("id"): unquote(item.get("href", "")) for item in package.iterfind(".//{*}item")}
    order = (files[item.get("idref")] for item in package.iterfind(".//{*}itemref"))
    chapters = [posixpath.normpath(posixpath.join(posixpath.dirname(name), file)) for file in order]
    if {*chapters} & {*map(unquote, locked)}:  # fonts are often scrambled in a book that is free to read
        raise encrypted()

    def passages() -> Passages:
        with ZipFile(path) as book:
            for number, chapter in enumerate(chapters):
                yield from _passages(parsed(decode_head(book.read(chapter))), number)

    return Document(passages(), iso_time(package.findtext(".//{*}date")))


def _attributes(book: ZipFile, member: str, tag: str, name: str) -> list[str]:
    return [one.get(name, "") for one in fromstring(book.read(member)).iterfind(f".//{{*}}{tag}")]


def _passages(tree: LexborHTMLParser, page: int) -> Passages:
    flow = Flow(page)
    for block, text, *_ in runs(tree.root, _holds_data) if tree.root else ():
        if block.tag == "table" and not text:
            caption = block.css_first("caption")
            flow.table(_grid(block), bool(block.css_first("thead, th + th")), _text(caption) if caption else "")
        else:
            flow.paragraph(text, block.tag in HEADINGS)
    return flow.passages()


def _text(node: LexborNode) -> str:
    return " ".join(one.text for one in runs(node))


def _holds_data(table: LexborNode) -> bool:
    """Whether it is a table, and does more than lay out the page."""
    is_grid = table.tag == "table" and table.css_first("tr + tr, thead") and table.css_first("td + td, th + td")
    if not is_grid or table.attributes.get("role") == "presentation" or table.css_first("td table"):
        return False
    return bool(table.css_first("th")) or all(len(cell.text()) < _PROSE_IN_CELL for cell in table.css("td"))


def _grid(table: LexborNode) -> Iterator[list[str]]:
    """Yield the rows. A cell that spans several is repeated in each."""
    hanging: dict[int, tuple[str, int]] = {}
    for row in table.css("tr"):
        cells = {column: text for column, (text, _) in hanging.items()}
        hanging = {column: (text, left - 1) for column, (text, left) in hanging.items() if left > 1}
        column = 0
        for cell in (one for one in row.iter() if one.tag in ("td", "th")):
            while column in cells:
                column += 1
            cells[column] = _text(cell)
            if (span := _span(cell, "rowspan")) > 1:
                hanging[column] = cells[column], span - 1
            column += min(_span(cell, "colspan"), max(1, _MOST_COLUMNS - column))
        yield [cells.get(at, "") for at in range(max(cells, default=-1) + 1)]


def _span(cell: LexborNode, name: str) -> int:
    stated = (cell.attributes.get(name) or "").strip()
    return max(1, int(stated[:6])) if stated.isdecimal() else 1
