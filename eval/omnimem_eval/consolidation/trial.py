"""What the parts share: a store with cached models, and scores that become paired figures."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from more_itertools import map_reduce

from omnimem import Memory
from omnimem.base.types import OnProgress
from omnimem_eval.calls import CachedStore
from omnimem_eval.summary import Estimate, estimate, paired_gain

K = 10


@dataclass(frozen=True)
class Trial:
    store: CachedStore
    progress: OnProgress

    def memory(self, namespace: str, **settings: Any) -> Memory:
        """Nothing is learnt from use unless the settings say so, so the order of questions changes no score."""
        knowledge = self.store.config.knowledge.model_copy(update={"learning": False, **settings})
        return self.store.open(namespace, self.store.config.model_copy(update={"knowledge": knowledge}))


class Score(NamedTuple):
    """Of one item. All arms of a measure must score the same items, in the same order."""

    measure: str
    value: float
    arm: str = "consolidated"


@dataclass(frozen=True)
class Figure:
    """`gain` is paired, against the first arm of the same measure."""

    measure: str
    arm: str
    value: Estimate
    gain: Estimate | None

    def line(self) -> str:
        value, gain = self.value, self.gain
        mean = f"{value.text()} n={value.n}" if value.n > 1 else f"{value.mean:.3f}"
        paired = f"  {gain.mean:+.3f} [{gain.low:+.3f}, {gain.high:+.3f}]" if gain else ""
        return f"  {self.measure:<40}{self.arm:<24}{mean}{paired}"


def figures(scores: Iterable[Score]) -> Iterator[Figure]:
    for measure, own in sorted(map_reduce(scores, lambda score: score.measure).items()):
        arms = map_reduce(own, lambda score: score.arm, lambda score: float(score.value))
        first = arms[own[0].arm]
        for arm, values in arms.items():
            yield Figure(measure, arm, estimate(values), None if values is first else paired_gain(values, first))
