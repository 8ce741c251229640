"""Show a benchmark as text, and save it as JSON and as a plot."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from html import escape
from pathlib import Path

from omnimem_eval.bench.results import Bar, Comparison

_WIDTH, _LABELS, _LONGEST_BAR, _ROW = 860, 290, 380, 22
_OURS, _OTHERS = "#0b5cad", "#a5adb8"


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
    rows = [_text(12, f"{name}: {value}", 'fill="#555"') for name, value in setting.items()]
    for comparison in comparisons:
        rows += ["", _text(12, f"{comparison.title}, {comparison.unit}", 'font-weight="bold"')]
        most = max(bar.value or 0 for bar in comparison.bars) or 1
        for bar in comparison.bars:
            length = _LONGEST_BAR * (bar.value or 0) / most
            colour = _OURS if bar.label.startswith("omnimem") else _OTHERS
            figure = "not run" if bar.value is None else f"{_figure(bar.value)} ({_ratio(comparison, bar) or '-'})"
            rows.append(
                _text(_LABELS - 8, bar.label, 'text-anchor="end"')
                + f'<rect x="{_LABELS}" y="-12" width="{length:.1f}" height="15" fill="{colour}"/>'
                + _text(_LABELS + length + 6, figure)
            )
    body = "\n".join(f'<g transform="translate(0 {_ROW * at})">{row}</g>' for at, row in enumerate(rows, start=1))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_ROW * (len(rows) + 1)}" '
        f'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="white"/>\n{body}\n</svg>\n'
    )


def _text(x: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" {attributes}>{escape(text)}</text>'


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _ratio(comparison: Comparison, bar: Bar) -> str:
    ratio = comparison.ratio(bar)
    return "" if ratio is None else f"{_figure(ratio)}\N{MULTIPLICATION SIGN}"
