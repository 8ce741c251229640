"""Time a contender, and show comparisons as text, as JSON and as a plot. It imports from a bare checkout."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from omnimem_eval import plots


@dataclass(frozen=True)
class Bar:
    """One contender's figure. Without a value, `note` says why it did not run."""

    label: str
    value: float | None
    note: str = ""


@dataclass(frozen=True)
class Comparison:
    """Figures in one unit. Ratios are to the first bar."""

    title: str
    unit: str
    bars: list[Bar]
    facts: dict[str, float | str] = field(default_factory=dict)

    def ratio(self, bar: Bar) -> float | None:
        first = self.bars[0].value
        return bar.value / first if first and bar.value is not None else None


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def failure(label: str, error: Exception) -> Bar:
    """Return the bar of a contender that did not run."""
    cause = next(iter(str(error).strip().splitlines()), "")
    return Bar(label, None, f"not run: {type(error).__name__}: {cause}"[:200])


def as_text(comparison: Comparison) -> str:
    lines = [f"{comparison.title}, {comparison.unit}"]
    for bar in comparison.bars:
        lines.append(f"  {bar.label:<38}{_figure(bar.value):>9}{_ratio(comparison, bar):>9}  {bar.note}".rstrip())
    lines += [
        f"  {name}: {fact if isinstance(fact, str) else _figure(fact)}" for name, fact in comparison.facts.items()
    ]
    return "\n".join(lines) + "\n"


def as_json(setting: Mapping[str, str], comparisons: Sequence[Comparison]) -> dict[str, object]:
    return {
        "setting": dict(setting),
        "comparisons": [
            asdict(one) | {"bars": [asdict(bar) | {"ratio": one.ratio(bar)} for bar in one.bars]} for one in comparisons
        ],
    }


def save(folder: Path, setting: Mapping[str, str], comparisons: Sequence[Comparison]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "bench.json").write_text(json.dumps(as_json(setting, comparisons), indent=2), encoding="utf-8")
    (folder / "bench.svg").write_text(_plot(setting, comparisons), encoding="utf-8")


def _plot(setting: Mapping[str, str], comparisons: Sequence[Comparison]) -> str:
    def beside(comparison: Comparison, bar: Bar) -> str:
        return "not run" if bar.value is None else f"{_figure(bar.value)} ({_ratio(comparison, bar) or '-'})"

    groups = {
        f"{one.title}, {one.unit}": [(bar.label, bar.value or 0, beside(one, bar)) for bar in one.bars]
        for one in comparisons
    }
    return plots.bars([f"{name}: {value}" for name, value in setting.items()], groups)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _ratio(comparison: Comparison, bar: Bar) -> str:
    ratio = comparison.ratio(bar)
    return "" if ratio is None else f"{_figure(ratio)}\N{MULTIPLICATION SIGN}"
