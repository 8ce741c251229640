"""DOCX. Its pages are those at which Word last broke it, or else those that the author began."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import qn
from docx.package import Package

from omnimem.media.documents import Document
from omnimem.media.documents.flow import Flow

_PARAGRAPH, _TABLE, _ROW, _CELL = map(qn, ("w:p", "w:tbl", "w:tr", "w:tc"))
_CHARACTERS = {qn("w:tab"): " ", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_UNSEEN = {
    *map(qn, ("w:pPr", "w:rPr", "w:del", "w:moveFrom")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",  # a second copy of each text box
}
_ASIDES = (RELATIONSHIP_TYPE.HEADER, RELATIONSHIP_TYPE.FOOTER)
_FORCED, _RENDERED = "\f", "\v"
_SWITCHED_ON = "[not(@w:val='0' or @w:val='false')]"


def read(path: Path) -> Document:
    with path.open("rb") as file:
        package = Package.open(file)
    main = package.main_document_part
    parts = [(link.reltype, link.target_part) for link in main.rels.values() if not link.is_external]
    notes = {
        (note.tag + "Reference", note.get(qn("w:id"))): _plain(_text(note, {}))
        for kind, part in parts
        if kind in (RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES)
        for note in parse_xml(part.blob)
    }
    headings = {
        style.get(qn("w:styleId"))
        for kind, part in parts
        if kind == RELATIONSHIP_TYPE.STYLES
        for style in parse_xml(part.blob).xpath("w:style[w:pPr/w:outlineLvl or w:name/@w:val='Title']")
    }
    flow = _body(parse_xml(main.blob), notes, headings)
    asides = dict.fromkeys(_plain(_text(parse_xml(part.blob), {})) for kind, part in parts if kind in _ASIDES)
    passages = [*flow.passages(), *((0, text) for text in asides if any(map(str.isalpha, text)))]
    return Document(iter(passages), package.core_properties.created)


def _body(root: Any, notes: dict[tuple[str, str], str], headings: set[str]) -> Flow:
    flow, is_new_page = Flow(), True
    for block in _within(root, _PARAGRAPH, _TABLE):
        if block.tag == _TABLE:
            _table(flow, block, notes, is_new_page)
            is_new_page = False
            continue
        before = _RENDERED * bool(block.xpath(f"w:pPr/w:pageBreakBefore{_SWITCHED_ON}"))
        after = _FORCED * bool(block.xpath("w:pPr/w:sectPr[not((following::w:sectPr)[1]/w:type/@w:val='continuous')]"))
        for number, forced in enumerate((before + _text(block, notes) + after).split(_FORCED)):
            for count, text in enumerate(forced.split(_RENDERED)):
                if (count and not is_new_page) or (number and not count):  # Word notes a forced break a second time
                    flow.turn_page()
                    is_new_page = True
                flow.paragraph(text, block.style in headings)
                is_new_page = is_new_page and not text.strip()
    return flow


def _table(flow: Flow, table: Any, notes: dict[tuple[str, str], str], is_new_page: bool) -> None:
    grid: list[list[str]] = []
    breaks = []
    for row in _within(table, _ROW):
        cells, texts = [""] * row.grid_before, []
        for cell in _within(row, _CELL):
            texts.append(text := _text(cell, notes))
            if cell.vMerge == "continue" and grid and len(cells) < len(grid[-1]):
                text = grid[-1][len(cells)]
            cells += [_plain(text), *[""] * min(cell.grid_span - 1, 63)]
        breaks.append(any(_RENDERED in text for text in texts) and bool(grid or not is_new_page))
        grid.append(cells)
    is_marked = table.xpath(f"w:tr[1]/w:trPr/w:tblHeader | w:tr[1]/w:tc[last()]//w:r/w:rPr/w:b{_SWITCHED_ON}")
    flow.table(grid, bool(is_marked), pages=[*accumulate(breaks, initial=flow.page)][1:])


def _within(element: Any, *tags: str) -> Iterator[Any]:
    """Yield the outermost elements with these tags, which content controls may wrap."""
    for child in element:
        yield from [child] if child.tag in tags else () if child.tag in _UNSEEN else _within(child, *tags)


def _text(element: Any, notes: dict[tuple[str, str], str]) -> str:
    """Return the text as it is shown, with tracked changes accepted, footnotes in brackets and marks for new pages."""
    if element.tag == qn("w:t"):
        return element.text or ""
    if element.tag == qn("w:lastRenderedPageBreak"):
        return _RENDERED
    if element.tag in _CHARACTERS:
        return _FORCED if element.get(qn("w:type")) == "page" else _CHARACTERS[element.tag]
    if note := notes.get((element.tag, element.get(qn("w:id")))):
        return f" [{note}]"
    inner = "".join(_text(child, notes) for child in element if child.tag not in _UNSEEN)
    return f"{inner}\n" if element.tag == _PARAGRAPH else inner


def _plain(text: str) -> str:
    return " ".join(text.split())
