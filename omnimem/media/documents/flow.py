"""Gather the paragraphs and tables of a flowing text into passages."""

from collections.abc import Iterable, Sequence

from omnimem.media.documents import Passages, tables

_SHORT_SECTION = 200  # characters; it is read together with the next


class Flow:
    """Takes a text's parts in their order."""

    def __init__(self, page: int = 0) -> None:
        self.page = page
        self._heading, self._lines = "", list[str]()
        self._done: list[tuple[int, str]] = []

    def paragraph(self, text: str, is_heading: bool = False) -> None:
        if text := text.strip():
            if is_heading and sum(map(len, self._lines)) > _SHORT_SECTION:
                self._end_section()
            self._heading = text if is_heading else self._heading
            self._lines.append(text)

    def table(
        self, grid: Iterable[Iterable[str]], has_header: bool, title: str = "", pages: Sequence[int] = ()
    ) -> None:
        """`pages` has the page of each row, if they are not all on this one."""
        self._end_section()
        found = tables.rows(grid, title or self._heading, has_header)
        self._done += [(pages[at] if pages else self.page, row) for at, row in found]
        self.page = max(pages, default=self.page)

    def turn_page(self) -> None:
        self._end_section()
        self.page += 1

    def passages(self) -> Passages:
        self._end_section()
        return iter(self._done)

    def _end_section(self) -> None:
        if self._lines:
            self._done.append((self.page, "\n".join(self._lines)))
        self._lines = []
