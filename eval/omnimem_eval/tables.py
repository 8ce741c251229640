"""A summary as tables, which the terminal and the report both show."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from omnimem_eval.measures import SHARES, main_measures, measure

if TYPE_CHECKING:
    from omnimem_eval.summary import Estimate, Row, Summary

NO_JUDGE = "Nothing here was judged. These measures compare words and ids, and are not the benchmark's judged score."

_COLUMNS = 120
_RUN_HEADINGS = ("questions", "errors", "failed judgments", "median recall s", "median answer s", "evidence tokens")


@dataclass(frozen=True)
class Table:
    """Estimates by system and then by column."""

    title: str
    cells: dict[str, dict[str, "Estimate"]]

    @property
    def columns(self) -> list[str]:
        fullest_first = sorted(self.cells.values(), key=len, reverse=True)
        return list(dict.fromkeys(column for row in fullest_first for column in row))

    def count(self, column: str) -> str:
        """How many questions a column rests on. Exclusions can make that a range."""
        counts = [row[column].n for row in self.cells.values() if column in row]
        return str(counts[0]) if min(counts) == max(counts) else f"{min(counts)}-{max(counts)}"


def overall(summary: "Summary", tier: str | None, judged: bool) -> Table:
    """Every judged measure, or every other, over all questions."""
    cells = (
        (row.system, measure(key).name, value)
        for row in summary.rows
        if (row.tier, row.facet, row.group) == (tier, "overall", "overall")
        for key, value in row.scores.items()
        if measure(key).judged == judged and key not in SHARES
    )
    return _table("All judged measures" if judged else "All measures without a judge", cells)


def of_tier(summary: "Summary", tier: str | None) -> Iterator[tuple[str, Table]]:
    """Each main measure by subset, type and modality, and then all measures. Each table comes with its facet."""
    rows = (row for row in summary.rows if (row.tier, row.facet, row.group) == (tier, "overall", "overall"))
    shares = ((row.system, measure(key).name, row.scores[key]) for row in rows for key in SHARES if key in row.scores)
    if (table := _table("Answers", shares)).cells:
        yield "overall", table
    for key in main_measures(summary.measures):
        for facet in ("overall", "type", "modality"):
            rows = (row for row in summary.rows if (row.tier, row.facet) == (tier, facet) and key in row.scores)
            title = measure(key).title + ("" if facet == "overall" else f", by {facet}")
            if (table := _table(title, ((row.system, row.group, row.scores[key]) for row in rows))).cells:
                yield facet, table
    for judged in (True, False):
        if (table := overall(summary, tier, judged)).cells:
            yield "measures", table


def across_tiers(summary: "Summary") -> Iterator[Table]:
    """Each main measure against tier."""
    for key in main_measures(summary.measures):
        rows: list[Row] = [row for row in summary.across_tiers if key in row.scores]
        if rows:
            title = f"{measure(key).title}, on the questions common to all tiers"
            yield _table(title, ((row.system, str(row.tier), row.scores[key]) for row in rows))


def costs(summary: "Summary", tier: str | None) -> list[list[str]]:
    """The tallies as lines of text, headings first."""
    lines = [["system", *_RUN_HEADINGS]]
    for tally in summary.tallies:
        if tally.tier == tier:
            counts = map(str, (tally.questions, tally.errors, tally.failed_judgments))
            seconds = (_figure(value, 2) for value in (tally.recall_seconds, tally.answer_seconds))
            lines.append([tally.system, *counts, *seconds, _figure(tally.evidence_tokens, 0)])
    return lines


def lacks_judge(summary: "Summary") -> bool:
    return not any(measure(key).judged for key in summary.measures)


def as_text(summary: "Summary") -> str:
    """Only the overall figures show their intervals."""
    if not summary.tallies:
        return "There are no results."
    blocks = []
    for tier in summary.tiers:
        prefix = f"{tier}: " if tier else ""
        blocks += [_text(table, prefix, intervals=facet == "overall") for facet, table in of_tier(summary, tier)]
        blocks.append(f"{prefix}The run\n{_aligned(costs(summary, tier))}")
    blocks += [_text(table, "", intervals=True) for table in across_tiers(summary)]
    return "\n\n".join([*blocks, NO_JUDGE] if lacks_judge(summary) else blocks)


def _table(title: str, entries: Iterable[tuple[str, str, "Estimate"]]) -> Table:
    cells: dict[str, dict[str, Estimate]] = {}
    for system, column, value in entries:
        cells.setdefault(system, {})[column] = value
    return Table(title, cells)


def _figure(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def _text(table: Table, prefix: str, intervals: bool) -> str:
    def cell(value: "Estimate | None") -> str:
        if value is None:
            return "-"
        return (
            f"{value.mean:.3f} [{value.low:.2f}, {value.high:.2f}]"
            if intervals and value.n > 1
            else f"{value.mean:.3f}"
        )

    columns = table.columns
    lines = [[system, *(cell(row.get(column)) for column in columns)] for system, row in table.cells.items()]
    return f"{prefix}{table.title}\n" + _aligned([["system", *columns], *lines, ["n", *map(table.count, columns)]])


def _aligned(lines: Sequence[Sequence[str]]) -> str:
    """Columns that do not fit continue below, beside the first one again."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pages: list[list[int]] = [[]]
    for index in range(1, len(widths)):
        if pages[-1] and sum(widths[shown] + 2 for shown in (0, *pages[-1], index)) > _COLUMNS:
            pages.append([])
        pages[-1].append(index)
    return "\n".join(
        "  ".join(["", line[0].ljust(widths[0]), *(line[index].rjust(widths[index]) for index in page)])
        for page in pages
        for line in lines
    )
