"""The benchmarks. Each is a module that follows `Benchmark`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from omnimem_eval.benchmarks import locomo, longmemeval, omnimembench, outside
from omnimem_eval.judges import Judge
from omnimem_eval.types import Case, Official, Outcome, Question, Result


class Benchmark(Protocol):
    """A measure that excludes a question is left out of its scores. An error excludes it from all."""

    OFFICIAL: Official

    @property
    def cases(self) -> Callable[..., list[Case]]:
        """Reads the benchmark's files. Its arguments are the benchmark's own; an empty choice means all."""

    def score(self, case: Case, question: Question, outcome: Outcome, k: int) -> dict[str, float]:
        """Return the measures that need no judge."""

    def judge(
        self, judge: Judge, case: Case, question: Question, outcome: Outcome
    ) -> tuple[dict[str, float], dict[str, str]]:
        """Return the judged measures, and the reason for each that failed."""

    def export(self, results: Sequence[Result], folder: Path, llm_name: str, mode: str) -> list[Path]:
        """Write results as the benchmark's own tools read them, and return the files."""


BENCHMARKS: dict[str, Benchmark] = {
    "omnimembench": omnimembench,
    "locomo": locomo,
    "longmemeval": longmemeval,
    "outside": outside,
}
