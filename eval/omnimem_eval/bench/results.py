"""What a benchmark finds. Like `encoding`, this imports from a bare checkout."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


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
    cause = next(iter(str(error).strip().splitlines()), "")
    return Bar(label, None, f"not run: {type(error).__name__}: {cause}"[:200])
