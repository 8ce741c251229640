"""A walk over a graph of turns, after OmniMemBench's NeuralGraph baseline."""

from collections.abc import Sequence

import numpy as np

from omnimem.base.types import Hit
from omnimem.protocols import Vectors
from omnimem_eval.systems.history import History
from omnimem_eval.systems.scoring import Scorer, Scores, rescaled

_SEEDS = 3
_DEPTH = 3
_SIMILAR_TURNS = 3
_DEGREE_BOOST = 0.1


class GraphWalk:
    """Each turn is joined to the one before it and to the most similar. What the walk reaches is ranked."""

    def __init__(self, history: History) -> None:
        self._scorer = Scorer(history)
        self._edges = _edges(self._scorer.turn_vectors())
        self._boost = 1 + _DEGREE_BOOST * rescaled(np.array([len(edges) for edges in self._edges], np.float64))

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [self._walk(scores, k) for scores in self._scorer.multimodal(questions)]

    def _walk(self, scores: Scores, k: int) -> list[Hit]:
        reached = set(np.argsort(-scores.values.round(6), kind="stable")[:_SEEDS].tolist())
        for _ in range(_DEPTH):
            reached = reached.union(*(self._edges[turn] for turn in reached))
        return self._scorer.best(Scores(rescaled(scores.values) * self._boost, scores.segments), k, reached)


def _edges(vectors: Vectors) -> list[set[int]]:
    edges: list[set[int]] = [set() for _ in vectors]
    for turn, vector in enumerate(vectors):
        nearest = np.argsort(-(vectors @ vector).round(5), kind="stable")[: _SIMILAR_TURNS + 1].tolist()
        similar = [other for other in nearest if other != turn][:_SIMILAR_TURNS]
        for other in [*similar, turn - 1] if turn else similar:
            edges[turn].add(other)
            edges[other].add(turn)
    return edges
