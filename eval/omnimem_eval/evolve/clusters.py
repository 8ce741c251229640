"""Choose questions that are unlike each other."""

import numpy as np

from omnimem.protocols import Vectors

_ROUNDS = 20


def representatives(vectors: Vectors, count: int, seed: int) -> list[int]:
    """For each of so many k-means centroids, the nearest row that no other has taken."""
    if count >= len(vectors):
        return [*range(len(vectors))]
    centres = vectors[np.random.default_rng(seed).choice(len(vectors), count, replace=False)]
    for _ in range(_ROUNDS):
        nearest = _distances(centres, vectors).argmin(axis=0)
        for cluster in np.unique(nearest):
            centres[cluster] = vectors[nearest == cluster].mean(axis=0)
    chosen: list[int] = []
    for distances in _distances(centres, vectors):
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return sorted(chosen)


def _distances(centres: Vectors, vectors: Vectors) -> Vectors:
    squared: Vectors = (centres**2).sum(axis=1, keepdims=True) - 2 * centres @ vectors.T + (vectors**2).sum(axis=1)
    return squared
