"""Show a benchmark as text, and save it as JSON and as a plot."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from omnimem_eval import plots
from omnimem_eval.bench.results import Bar, Comparison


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
