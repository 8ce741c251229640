"""Whether hits bear on a question at all. Their scores cannot say: those only compare them with each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from omnimem.base.types import Hit
from omnimem.recall.channels import NO_RELATION, affinity, beyond_chance
from omnimem.recall.hits import passage
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_JUDGED_HITS = 3
_SLIGHT_RELATION = -8.5
_PERCEIVED, _DESCRIBED = 1.5, 2.2


@dataclass(frozen=True)
class Relevance:
    """The reranker's best log-odds for the first hits, and by each hit's id the evidence of its pictures and sound.

    `chance` is the evidence that unrelated media seldom reach.
    """

    odds: float
    perceived: Mapping[str, float]
    chance: float

    @property
    def is_unrelated(self) -> bool:
        return not self.perceived or self._is_below(NO_RELATION, self.chance)

    @property
    def is_slight(self) -> bool:
        return self._is_below(_SLIGHT_RELATION, _PERCEIVED)

    def is_described(self, hit: Hit) -> bool:
        """Whether the question describes what this hit's media show, better than any other's."""
        return self.perceived.get(hit.record.id, 0.0) >= max(_DESCRIBED, *self.perceived.values())

    def _is_below(self, odds: float, perceived: float) -> bool:
        return self.odds < odds and max(self.perceived.values(), default=0) < perceived


def relevance(tables: Tables, models: Models, question: str, hits: Sequence[Hit]) -> Relevance:
    """Return how much the first hits' words, and each hit's media, bear on a question."""
    pairs = [(question, text) for hit in hits[:_JUDGED_HITS] if (text := passage(hit))]
    can_judge = pairs and models.enabled("reranker")
    written, perceived = np.zeros((2, len(hits)))
    if not can_judge or any(hit.record.media for hit in hits):
        [written], [perceived] = affinity(tables, models, [question], hits)
    guess = max(NO_RELATION, 8 * float(written.max(initial=0)) - 12)  # of the reranker's, too rough to rule a hit out
    odds = max(models.reranker.score(pairs)) if can_judge else guess
    by_id = {hit.record.id: float(one) for hit, one in zip(hits, perceived, strict=True)}
    return Relevance(round(odds, 2), by_id, beyond_chance(tables.segments.size("visual")))
