"""HTML, and EPUB with a page for each chapter. Nothing that they name is fetched, and no script is run."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from zipfile import ZipFile

from defusedxml.ElementTree import fromstring
from selectolax.lexbor import LexborHTMLParser, LexborNode

from omnimem.base.text_files import decode_head
from omnimem.media.documents import Document, Passages, encrypted, iso_time
from omnimem.media.documents.flow import Flow

_UNSEEN = (
    "script, style, template, noscript, svg, iframe, nav, select, rt, "
    "[hidden], [style*='display:none' i], [style*='display: none' i]"
)
_HEADINGS = {"title", "h1", "h2", "h3", "h4", "h5", "h6"}
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i", "ins", "kbd"),
    *("label", "mark", "nobr", "q", "ruby", "s", "samp", "small", "span", "strong", "sub", "sup", "time", "tt", "u"),
    *("var", "wbr", "-comment"),
}
_DATES = "article:published_time", "datePublished", "dcterms.created", "dc.date", "created", "date"
_DATED = ", ".join(f"meta[{key}='{name}' i]" for name in _DATES for key in ("name", "property", "itemprop"))
_SELF_CLOSED = re.compile(
    r"<(title|script|style|textarea|iframe)\b[^<>]*/>"
)  # HTML would take the rest for its content
_MOST_COLUMNS, _PROSE_IN_CELL = 256, 1000


def read_page(path: Path) -> Document:
    tree = _parsed(path.read_bytes())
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
                yield from _passages(_parsed(book.read(chapter)), number)

    return Document(passages(), iso_time(package.findtext(".//{*}date")))


def _attributes(book: ZipFile, member: str, tag: str, name: str) -> list[str]:
    return [one.get(name, "") for one in fromstring(book.read(member)).iterfind(f".//{{*}}{tag}")]


def _parsed(content: bytes) -> LexborHTMLParser:
    tree = LexborHTMLParser(_SELF_CLOSED.sub("", decode_head(content)))
    for node in reversed(tree.css(_UNSEEN)):
        node.decompose(recursive=False)
    return tree


def _passages(tree: LexborHTMLParser, page: int) -> Passages:
    flow = Flow(page)
    for block, text in _blocks(tree.root, with_tables=True) if tree.root else ():
        if block.tag == "table" and not text:
            caption = block.css_first("caption")
            flow.table(_grid(block), bool(block.css_first("thead, th + th")), _text(caption) if caption else "")
        else:
            flow.paragraph(text, block.tag in _HEADINGS)
    return flow.passages()


def _blocks(root: LexborNode, with_tables: bool) -> Iterator[tuple[LexborNode, str]]:
    """Yield each run of text with the block that holds it. `with_tables` yields a table of data whole, without text."""
    words: list[str] = []
    todo: list[tuple[LexborNode | None, LexborNode]] = [(None, root), (root, root)]  # None ends its block
    while todo:  # pages can be nested more deeply than Python's calls
        node, block = todo.pop()
        if node is not None and node.tag == "-text":
            words.append(node.text_content or "")
            continue
        if node is None or node.tag not in _INLINE:
            text, words = "".join(words), []
            if text.strip():
                yield block, text if block.tag == "pre" else " ".join(text.split())
            if node is None:
                continue
            if with_tables and node.tag == "table" and _holds_data(node):
                yield node, ""
                continue
            words += [node.attributes.get("alt") or ""] * (node.tag == "img")
            todo.append((None, block := node))
        todo += [(child, block) for child in reversed([*node.iter(include_text=True)])]


def _text(node: LexborNode) -> str:
    return " ".join(text for _, text in _blocks(node, with_tables=False))


def _holds_data(table: LexborNode) -> bool:
    """Whether a table does more than lay out the page."""
    is_grid = table.css_first("tr + tr, thead") and table.css_first("td + td, th + td")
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
