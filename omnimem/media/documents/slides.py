"""PPTX. Each slide is a page, with its tables, the data of its charts, and the speaker's notes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pptx import Presentation
from pptx.shapes.group import GroupShape

from omnimem.media.documents import Document, Passages
from omnimem.media.documents.flow import Flow


def read(path: Path) -> Document:
    with path.open("rb") as file:
        deck = Presentation(file)
    passages = (one for number, slide in enumerate(deck.slides) for one in _slide(number, slide))
    return Document(passages, deck.core_properties.created)


def _slide(number: int, slide: Any) -> Passages:
    flow, title, shapes = Flow(number), slide.shapes.title, [*_ungrouped(slide.shapes)]
    for shape in sorted(shapes, key=lambda shape: shape != title):
        if shape.has_text_frame:
            flow.paragraph(shape.text_frame.text.replace("\v", "\n"), is_heading=shape == title)
    if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
        flow.paragraph(notes.text.replace("\v", "\n"))
    for shape in shapes:
        if getattr(shape, "has_table", False):
            flow.table(([cell.text for cell in row.cells] for row in shape.table.rows), shape.table.first_row)
        elif getattr(shape, "has_chart", False):
            _chart(flow, shape.chart.element)
    return flow.passages()


def _ungrouped(shapes: Any) -> Iterator[Any]:
    for shape in shapes:
        yield from _ungrouped(shape.shapes) if isinstance(shape, GroupShape) else [shape]


def _chart(flow: Flow, chart: Any) -> None:
    """Add a chart's data as a table. They are read from its XML, as the library does not know every kind of chart."""
    series = chart.xpath(".//c:ser")

    def points(one: Any, *parts: str) -> dict[str, str]:
        found = (point for part in parts for point in one.xpath(f"c:{part}//c:pt"))
        return {point.get("idx"): "".join(point.itertext()).strip() for point in found}

    if series:
        header = ["Category", *("".join(one.xpath("c:tx//c:v/text()")) or "Value" for one in series)]
        columns = [points(series[0], "cat", "xVal"), *(points(one, "val", "yVal") for one in series)]
        grid = [header, *([column.get(at, "") for column in columns] for at in columns[1])]
        flow.table(grid, has_header=True, title="".join(chart.xpath("c:chart/c:title//a:t/text()")))
