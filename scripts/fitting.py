"""What the fitting and ablation scripts share: the benchmarks' histories, cached models, and folds."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from omnimem import Memory
from omnimem_eval.benchmarks import locomo, omnimembench
from omnimem_eval.calls import CachedStore
from omnimem_eval.types import Case

FOLDS = 3


def indexed(cases: Iterable[Case], store: str) -> Iterator[tuple[Case, Memory]]:
    cached = CachedStore(Path(store))
    for case in cases:
        with cached.open(case.namespace) as memory:
            memory.add_many(case.turns)
            yield case, memory


def histories(data: str, store: str) -> Iterator[tuple[int, Case, Memory]]:
    """Each history with its fold, indexed. A fold is one character of the tiers set and a third of LoCoMo."""
    tiers = omnimembench.cases(Path(data, "tiers"), ["512k"])
    for cases in (tiers, locomo.cases(Path(data, "locomo.json"))):
        for number, (case, memory) in enumerate(indexed(cases, store)):
            yield number % FOLDS, case, memory
