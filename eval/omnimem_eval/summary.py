"""Means with their intervals by system, tier and kind of question, and their tables for the terminal and the report."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from statistics import fmean, median
from typing import Any, Literal, TypeAlias

import numpy as np
from more_itertools import map_reduce

from omnimem.sources.tiers import TIERS
from omnimem_eval.benchmarks.longmemeval import is_abstention
from omnimem_eval.metrics import SHARES, in_order, lead_over_match, main_measures, measure
from omnimem_eval.types import Result

Facet: TypeAlias = Literal["overall", "type", "modality"]
RESAMPLES = 2000
_SEED = 0
_MANY_CLUES = 3
_NO_JUDGE = "Nothing here was judged. These measures compare words and ids, and are not the benchmark's judged score."
_COLUMNS = 120
_COUNT_HEADINGS = ("questions", "errors", "failed judgments", "unparsable replies")
_COST_HEADINGS = ("median recall s", "median answer s", "evidence tokens")


@dataclass(frozen=True)
class Estimate:
    """The mean over `n` questions, and its 95% bootstrap interval."""

    mean: float
    low: float
    high: float
    n: int

    def text(self, decimals: int = 2) -> str:
        """Return it like `0.943 [0.92, 0.97]`, with so many decimals in the interval."""
        return f"{self.mean:.3f} [{self.low:.{decimals}f}, {self.high:.{decimals}f}]"


@dataclass(frozen=True)
class Row:
    """One system's scores on one group of questions, by measure."""

    system: str
    tier: str | None
    facet: Facet
    group: str
    scores: dict[str, Estimate]


@dataclass(frozen=True)
class Tally:
    """What one system's run of a tier cost, and what went wrong in it. Seconds are medians, tokens a mean."""

    system: str
    tier: str | None
    questions: int
    errors: int
    failed_judgments: int
    unparsable_replies: int
    recall_seconds: float | None
    answer_seconds: float | None
    evidence_tokens: float | None


@dataclass(frozen=True)
class Agreement:
    """The judge against string match, on the answers that have both scores. One given in several tiers counts once."""

    same: Estimate
    judge_higher: int
    judge_lower: int

    def text(self) -> str:
        return (
            f"The judge and string match agree on {self.same.text()} of {self.same.n} distinct answers. "
            f"The judge is higher on {self.judge_higher}, and lower on {self.judge_lower}."
        )


@dataclass(frozen=True)
class Summary:
    """`across_tiers` has, for each system and measure, only the questions that were scored in all of its tiers.

    `caveats` say what keeps the figures from being set beside published ones.
    """

    rows: list[Row]
    across_tiers: list[Row]
    tallies: list[Tally]
    agreement: Agreement | None
    caveats: list[str]

    @property
    def tiers(self) -> list[str | None]:
        return _tiers_in_order(tally.tier for tally in self.tallies)

    @property
    def measures(self) -> list[str]:
        return in_order(key for row in self.rows for key in row.scores)

    def as_dict(self) -> dict[str, Any]:
        return {"measures": {key: measure(key).title for key in self.measures}, **asdict(self)}


def summarise(results: Sequence[Result], caveats: Sequence[str] = ()) -> Summary:
    rows: list[Row] = []
    across_tiers: list[Row] = []
    tallies: list[Tally] = []
    for system, own in map_reduce(results, lambda result: result.outcome.system).items():
        runs = map_reduce(own, lambda result: result.case.tier)
        by_tier = {tier: runs[tier] for tier in _tiers_in_order(runs)}
        for tier, run in by_tier.items():
            rows += [Row(system, tier, facet, group, _estimates(strata)) for facet, group, strata in _groups(run)]
            tallies.append(_tally(system, tier, run))
        if len(by_tier) > 1:
            across_tiers += _on_common_questions(system, by_tier)
    is_judged = any(measure(key).judged for row in rows for key in row.scores)
    return Summary(rows, across_tiers, tallies, _agreement(results), [_NO_JUDGE] * (not is_judged) + [*caveats])


def estimate(*strata: Sequence[float]) -> Estimate:
    """The mean of the strata's means. Each is resampled by itself, and the order of values plays no part."""
    random = np.random.default_rng(_SEED)
    means = []
    for values in strata:
        distinct, counts = np.unique(values, return_counts=True)
        means.append(random.multinomial(len(values), counts / len(values), RESAMPLES) @ distinct / len(values))
    low, high = np.quantile(np.mean(means, axis=0), (0.025, 0.975))
    return Estimate(fmean(map(fmean, strata)), float(low), float(high), sum(map(len, strata)))


def paired_gain(scores: Sequence[float], baseline: Sequence[float]) -> Estimate:
    """The mean difference between two lists of scores for the same questions."""
    return estimate([new - old for new, old in zip(scores, baseline, strict=True)])


def _tiers_in_order(tiers: Iterable[str | None]) -> list[str | None]:
    return sorted(dict.fromkeys(tiers), key=lambda tier: TIERS.index(tier) if tier in TIERS else len(TIERS))


def _groups(run: list[Result]) -> Iterator[tuple[Facet, str, list[list[Result]]]]:
    """Each group of questions, as strata that weigh the same."""
    types = map_reduce(run, lambda result: result.question.type)
    modalities = map_reduce(run, lambda result: result.question.modality or "")
    subsets = {"overall": [run]}
    if run[0].case.benchmark == "locomo":
        subsets["categories 1-4"] = [[result for result in run if result.question.type != "adversarial"]]
    if run[0].case.benchmark == "longmemeval":
        subsets["mean of types"] = list(types.values())
        subsets["abstention"] = [[result for result in run if is_abstention(result.question)]]
    subsets["three or more clues"] = [[result for result in run if len(result.question.clues) >= _MANY_CLUES]]
    yield from (("overall", name, strata) for name, strata in subsets.items() if any(strata))
    yield from (("type", name, [types[name]]) for name in sorted(types) if name)
    yield from (("modality", name, [modalities[name]]) for name in sorted(modalities) if name)


def _estimates(strata: Sequence[Sequence[Result]]) -> dict[str, Estimate]:
    estimates = {}
    for key in in_order(key for stratum in strata for result in stratum for key in result.scores):
        values = ([result.scores[key] for result in stratum if key in result.scores] for stratum in strata)
        estimates[key] = estimate(*filter(None, values))
    return estimates


def _on_common_questions(system: str, by_tier: dict[str | None, list[Result]]) -> Iterator[Row]:
    scored = {
        tier: {
            (key, result.case.id, result.question.id): value for result in run for key, value in result.scores.items()
        }
        for tier, run in by_tier.items()
    }
    common = map_reduce(set.intersection(*map(set, scored.values())), lambda entry: entry[0])
    for tier, values in scored.items():
        scores = {key: estimate([values[entry] for entry in common[key]]) for key in in_order(common)}
        yield Row(system, tier, "overall", "overall", scores)


def _agreement(results: Sequence[Result]) -> Agreement | None:
    distinct = {(one.case.id, one.question.id, one.outcome.answer): lead_over_match(one.scores) for one in results}
    if not (leads := [lead for lead in distinct.values() if lead is not None]):
        return None
    same = estimate([float(lead == 0) for lead in leads])
    return Agreement(same, sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads))


def _tally(system: str, tier: str | None, run: Sequence[Result]) -> Tally:
    sound = [result.outcome for result in run if result.outcome.error is None]
    recalls = [outcome.recall_seconds for outcome in sound if outcome.retrieved is not None]
    answers = [outcome.answer_seconds for outcome in sound if outcome.answer is not None]
    tokens = [outcome.evidence_tokens for outcome in sound if outcome.evidence_tokens is not None]
    return Tally(
        system,
        tier,
        questions=len(run),
        errors=len(run) - len(sound),
        failed_judgments=sum(bool(result.unjudged) for result in run),
        unparsable_replies=sum(result.unparsable for result in run),
        recall_seconds=median(recalls) if recalls else None,
        answer_seconds=median(answers) if answers else None,
        evidence_tokens=fmean(tokens) if tokens else None,
    )


@dataclass(frozen=True)
class Table:
    """Estimates by system and then by column."""

    title: str
    cells: dict[str, dict[str, Estimate]]

    @property
    def columns(self) -> list[str]:
        fullest_first = sorted(self.cells.values(), key=len, reverse=True)
        return list(dict.fromkeys(column for row in fullest_first for column in row))

    def count(self, column: str) -> str:
        """How many questions a column rests on. Exclusions can make that a range."""
        counts = [row[column].n for row in self.cells.values() if column in row]
        return str(counts[0]) if min(counts) == max(counts) else f"{min(counts)}-{max(counts)}"


def tier_tables(summary: Summary, tier: str | None) -> list[tuple[str, Table]]:
    """Each main measure by subset, type and modality, and then all measures. Each table comes with its facet."""
    rows = [row for row in summary.rows if row.tier == tier]

    def overall(title: str, keys: Sequence[str]) -> Table:
        whole = (row for row in rows if (row.facet, row.group) == ("overall", "overall"))
        cells = ((row.system, measure(key).name, row.scores[key]) for row in whole for key in keys if key in row.scores)
        return _table(title, cells)

    tables = [("overall", overall("Answers", SHARES))]
    for key, facet in product(main_measures(summary.measures), ("overall", "type", "modality")):
        cells = ((row.system, row.group, row.scores[key]) for row in rows if row.facet == facet and key in row.scores)
        tables.append((facet, _table(measure(key).title + ("" if facet == "overall" else f", by {facet}"), cells)))
    for title, judged in (("All judged measures", True), ("All measures without a judge", False)):
        keys = [key for key in summary.measures if measure(key).judged == judged and key not in SHARES]
        tables.append(("measures", overall(title, keys)))
    return [(facet, table) for facet, table in tables if table.cells]


def tables_across_tiers(summary: Summary) -> Iterator[Table]:
    """Each main measure against tier."""
    for key in main_measures(summary.measures):
        if cells := [(row.system, str(row.tier), row.scores[key]) for row in summary.across_tiers if key in row.scores]:
            yield _table(f"{measure(key).title}, on the questions common to all tiers", cells)


def costs(summary: Summary, tier: str | None) -> list[list[str]]:
    """The tallies as lines of text, headings first."""
    lines = [["system", *_COUNT_HEADINGS, *_COST_HEADINGS]]
    for tally in summary.tallies:
        if tally.tier == tier:
            counts = map(str, (tally.questions, tally.errors, tally.failed_judgments, tally.unparsable_replies))
            seconds = (_figure(value, 2) for value in (tally.recall_seconds, tally.answer_seconds))
            lines.append([tally.system, *counts, *seconds, _figure(tally.evidence_tokens, 0)])
    return lines


def render_text(summary: Summary) -> str:
    """Only the overall figures show their intervals."""
    if not summary.tallies:
        return "There are no results."
    blocks = []
    for tier in summary.tiers:
        prefix = f"{tier}: " if tier else ""
        blocks += [_text(table, prefix, intervals=facet == "overall") for facet, table in tier_tables(summary, tier)]
        blocks.append(f"{prefix}The run\n{aligned(costs(summary, tier))}")
    blocks += [_text(table, "", intervals=True) for table in tables_across_tiers(summary)]
    remarks = [summary.agreement.text()] if summary.agreement else []
    return "\n\n".join([*blocks, *(textwrap.fill(text, _COLUMNS) for text in [*remarks, *summary.caveats])])


def _table(title: str, entries: Iterable[tuple[str, str, Estimate]]) -> Table:
    cells: dict[str, dict[str, Estimate]] = {}
    for system, column, value in entries:
        cells.setdefault(system, {})[column] = value
    return Table(title, cells)


def _figure(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def _text(table: Table, prefix: str, intervals: bool) -> str:
    def cell(value: Estimate | None) -> str:
        if value is None:
            return "-"
        return value.text() if intervals and value.n > 1 else f"{value.mean:.3f}"

    columns = table.columns
    lines = [[system, *(cell(row.get(column)) for column in columns)] for system, row in table.cells.items()]
    return f"{prefix}{table.title}\n" + aligned([["system", *columns], *lines, ["n", *map(table.count, columns)]])


def aligned(lines: Sequence[Sequence[str]]) -> str:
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
