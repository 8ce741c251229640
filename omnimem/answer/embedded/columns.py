"""Add up a column of a document's table. Recall gives only a few of its rows, so the reader just picks the column."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from omnimem.answer.embedded.dating import time_asked
from omnimem.answer.embedded.findings import Finding
from omnimem.answer.embedded.passages import Inquiry
from omnimem.answer.proposals import Proposal
from omnimem.base.files import Files, match_in
from omnimem.base.periods import Period, periods
from omnimem.base.rows import cells_of, title_of
from omnimem.base.types import Hit, Match

_LIKELY_TOLD = 0.6
_CITED_ROWS = 20
_JOINING = {"the", "and", "of", "for", "in", "on", "to", "at", "my", "our"}
_AMOUNT = re.compile(
    r"(?P<before>\D*)(?P<whole>\d+(?:[ ,.']\d{3})*?)(?:(?P<point>[.,])(?P<cents>\d{1,2}))?(?P<after>\D*)"
)
_SUBTOTAL = re.compile(r"(?i)\b(?:sub)?totals?\b")
_IN_DIGITS = re.compile(r"\b(\d\d?)[/.-](\d\d?)[/.-](\d\d(?:\d\d)?)\b")


@dataclass(frozen=True)
class _Row:
    hit: Hit
    match: Match
    cells: dict[str, str]


def column_total(files: Files, inquiry: Inquiry, findings: Sequence[Finding], is_average: bool) -> Proposal | None:
    """Propose the sum or mean of the rows that a question names, or None if its amounts stand in no table.

    The proposal is refuted if the rows cannot be told or added, since one row's amount would be a wrong answer too.
    """
    told = sorted((one for one in findings if one.reading.doubt < _LIKELY_TOLD), key=lambda one: one.reading.doubt)
    if not told or not cells_of(told[0].statement.said):
        return None
    has_total = any(_SUBTOTAL.search(one.statement.said) for one in findings)
    tables = {frozenset(cells_of(one.statement.said)): one for one in reversed(told)}
    totals = [_total(files, inquiry, one, has_total, is_average) for one in told if one in tables.values()]
    if not (worked := [one for one in totals if one and not one.fault]):
        return totals[0]
    rivals = len({one.text for one in worked}) - 1
    return worked[0].with_features({"unclear statements": 3.0 * rivals})


def is_subtotal(text: str) -> bool:
    """Return whether a text is a table's row that adds up others."""
    return bool(_SUBTOTAL.match(next(iter(cells_of(text).values()), "")))


def _total(files: Files, inquiry: Inquiry, best: Finding, has_total: bool, is_average: bool) -> Proposal | None:
    """Work on the table of one row that was read. A whole column is not added if the evidence `has_total` already."""
    cells, read = cells_of(best.statement.said), _digits(best.reading.text)
    amounts = (name for name, cell in cells.items() if _AMOUNT.fullmatch(cell) and _digits(cell) == read)
    if (column := next(amounts, None)) is None:
        return None
    asked = _words(inquiry.question)
    rows = [row for row in _rows(files, [best.statement.hit, *inquiry.hits]) if column in row.cells]
    rows = [row for row in rows if 2 * len(row.cells.keys() & cells.keys()) > len(cells)]
    rows, is_titled = _of_named_tables(rows, asked)
    named, day_at = _named_cells(rows, asked), _day_position(rows)
    if not named and (has_total or not (is_titled or _words(column) & asked)):
        return None
    rows = [row for row in rows if all((name, row.cells.get(name)) in named for name, _ in named)]
    period, _ = time_asked(inquiry.question, inquiry.today)
    if period and not any(_words(cell) & _words(period.phrase) for _, cell in named):
        within = [_is_within(row, period, day_at) for row in rows]
        rows = [] if None in within else [row for row, is_in in zip(rows, within, strict=True) if is_in]
    elif len(rows) == 1:
        return None
    return _summed(rows, column, is_average)


def _rows(files: Files, hits: Sequence[Hit]) -> Iterator[_Row]:
    """Yield the rows of the hits' documents, but no subtotals, and none again that an earlier document has."""
    seen: Counter[str] = Counter()
    holders = {item: hit for hit in hits for item in hit.record.media}
    for item, hit in holders.items():
        own: Counter[str] = Counter()
        for piece in files.pieces(item.id, "document"):
            own[piece.text] += 1
            cells = cells_of(piece.text)
            if cells and own[piece.text] > seen[piece.text] and not is_subtotal(piece.text):
                yield _Row(hit, match_in(item, piece.start, piece.end, piece.text), cells)
        seen |= own


def _of_named_tables(rows: Sequence[_Row], asked: set[str]) -> tuple[list[_Row], bool]:
    """Return the rows of the tables whose titles a question names best, and whether that sets any apart."""
    titles = {title: _words(title) for row in rows for title in [title_of(row.match.text)]}
    telling = asked.difference(set.intersection(*titles.values()) if titles else (), _JOINING)
    shared = {title: len(words & telling) for title, words in titles.items()}
    best = max(shared.values(), default=0)
    return [row for row in rows if shared[title_of(row.match.text)] == best], best > 0


def _named_cells(rows: Sequence[_Row], asked: set[str]) -> set[tuple[str, str]]:
    """Return the cells that a question names whole, or else by a first word that no other has: "ACME STORES 12"."""
    cells = {(name, cell) for row in rows for name, cell in row.cells.items() if _words(cell)}
    begun = {(name, cell) for name, cell in cells if set() < _words(cell.split()[0]) <= asked}
    is_one_thing = len({frozenset(_words(cell)) for _, cell in begun}) == 1
    return {(name, cell) for name, cell in cells if _words(cell) <= asked} or (begun if is_one_thing else set())


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d_]{2,}", text.casefold())}


def _digits(amount: str) -> str:
    """Return what stays of an amount however the reader spells it."""
    return re.sub(r"\D", "", amount).rstrip("0")


def _day_position(rows: Sequence[_Row]) -> int | None:
    """Return whether the day is the first or second number of the rows' dates, if one that is over 12 shows it."""
    dates = [found for row in rows for cell in row.cells.values() for found in _IN_DIGITS.finditer(cell)]
    shown = {at for found in dates for at in (1, 2) if int(found[at]) > 12}
    return shown.pop() if len(shown) == 1 else None


def _is_within(row: _Row, asked: Period, day_at: int | None) -> bool | None:
    """None if the row has no date, or one whose day and month could be either way round."""
    text = "; ".join(row.cells.values())
    if found := _IN_DIGITS.search(text):
        text = f"{('20' + found[3])[-4:]}-{found[3 - day_at]:0>2}-{found[day_at]:0>2}" if day_at else ""
    told = next(periods(text, row.hit.record.at.date()), None)
    return None if told is None else asked.first <= told.first and told.last <= asked.last


def _summed(rows: Sequence[_Row], column: str, is_average: bool) -> Proposal:
    amounts = [found for row in rows if (found := _AMOUNT.fullmatch(row.cells[column]))]
    units = {(one["before"].replace("-", ""), one["after"]) for one in amounts}
    is_plain = all("." not in one["whole"] or one["point"] for one in amounts)  # 1.234 may be a thousand
    if len(amounts) < len(rows) or len(units) != 1 or not is_plain:
        return Proposal(column, [], {}, fault="the rows of its table cannot be chosen or added")
    values = [
        Decimal(f"{'-' * ('-' in one['before'])}{re.sub(r'[^0-9]', '', one['whole'])}.{one['cents'] or ''}")
        for one in amounts
    ]
    value = sum(values, Decimal(0)) * (-1 if max(values) <= 0 else 1)  # a bank writes what was spent with a minus
    [(before, after)] = units
    cited = rows[:_CITED_ROWS]
    hits = {row.hit.record.id: row.hit for row in cited}.values()
    sources = [(hit, [row.match for row in cited if row.hit is hit]) for hit in hits]
    return Proposal(
        f"{before}{round(value / len(rows), 2) if is_average else value:,}{after}", sources, {"summed": 1.0}
    )
