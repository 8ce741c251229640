"""The plots of reports, benchmarks and evolutions, as SVG."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from omnimem_eval.summary import Table

_OURS, _OTHERS = "#0b5cad", "#a5adb8"
_ROW_INCHES, _DODGE = 0.25, 0.02


def across_tiers(table: "Table", systems: Sequence[str]) -> str:
    """Plot score against tier, with intervals. A system's place in `systems` gives it the same style in every plot."""
    with _drawn(7, 3.5) as (figure, svg):
        axes = figure.subplots()
        for rank, (system, row) in enumerate(table.cells.items()):
            shift, place = _DODGE * (rank - (len(table.cells) - 1) / 2), systems.index(system)
            axes.errorbar(
                [table.columns.index(tier) + shift for tier in row],
                [one.mean for one in row.values()],
                [[abs(one.mean - one.low) for one in row.values()], [abs(one.high - one.mean) for one in row.values()]],
                fmt="o-" if place < 10 else "s--",
                color=f"C{place}",
                label=system,
            )
        axes.set_xticks(range(len(table.columns)), table.columns)
        axes.grid(axis="y", alpha=0.3)
        figure.legend(loc="outside right upper", frameon=False)
    return svg.getvalue()


def bars(heading: Sequence[str], groups: Mapping[str, Sequence[tuple[str, float, str]]]) -> str:
    """Plot each group under its title. A bar is a label, a length and the text beside it."""
    rows = [len(group) + 2 for group in groups.values()]
    with _drawn(9, _ROW_INCHES * (sum(rows) + len(heading) + 1)) as (figure, svg):
        figure.suptitle("\n".join(heading), x=0.01, ha="left", fontsize="medium", color="#555")
        grid = figure.add_gridspec(len(rows) or 1, height_ratios=rows or None)
        for place, (title, group) in enumerate(groups.items()):
            axes, (labels, lengths, texts) = figure.add_subplot(grid[place]), zip(*group, strict=True)
            colours = [_OURS if label.startswith("omnimem") else _OTHERS for label in labels]
            axes.bar_label(axes.barh(range(len(group)), lengths, tick_label=labels, color=colours), texts, padding=4)
            axes.set(xticks=[], xmargin=0.3, frame_on=False)
            axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")
            axes.invert_yaxis()
    return svg.getvalue()


def evolution(programs: Sequence[tuple[int, int, float]], bests: Sequence[float]) -> str:
    """Plot each program's number, iteration and score as a link, under the best so far. It goes inside a page."""
    numbers, iterations, scores = zip(*programs, strict=True)
    with _drawn(6, 2.6) as (figure, svg):
        axes = figure.subplots()
        axes.step(range(len(bests)), bests, where="post", color=_OURS, linewidth=2)
        axes.scatter(iterations, scores, color="grey", zorder=3).set_urls([f"#p{number}" for number in numbers])
        axes.set(ylim=(min(0, *scores) - 0.03, 1.03), frame_on=False)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.grid(axis="y", alpha=0.3)
        figure.set_frameon(False)
    text = svg.getvalue()
    return text[text.index("<svg") :].replace(' target="_blank"', "")


@contextmanager
def _drawn(width: float, height: float) -> Iterator[tuple["Figure", io.StringIO]]:
    """The text is filled when the block ends. Labels stay text, and a dollar sign in one starts no formula."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "omnimem", "text.parse_math": False}):
        figure, svg = Figure((width, height), layout="constrained"), io.StringIO()
        yield figure, svg
        figure.savefig(svg, format="svg", metadata={"Date": None})
