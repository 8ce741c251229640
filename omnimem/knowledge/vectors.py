"""The vectors of facts, and the turns that the store's index finds near a text."""

from collections.abc import Sequence

import numpy as np

from omnimem.base.storage import Scope
from omnimem.protocols import Vectors
from omnimem.runtime.models import Models
from omnimem.runtime.stock import stock_queries
from omnimem.runtime.tables import Tables


def fact_vectors(models: Models, texts: Sequence[str]) -> Vectors:
    """Encode texts less the encoder's mean vector, so that unrelated texts are unlike for any encoder."""
    vectors: Vectors = models.text.encode_queries(texts)
    return unit(vectors - stock_queries(models, "text").mean(axis=0))


def turns_near(tables: Tables, models: Models, texts: Sequence[str], count: int, scope: Scope) -> list[list[int]]:
    """Return the keys of the turns nearest to each text, nearest first."""
    if not (texts and tables.has_segments and tables.segments.size("text")):
        return [[] for _ in texts]
    found = (tables.segments.nearest("text", vector, scope, count) for vector in models.text.encode_queries(texts))
    return [[*dict.fromkeys(segment.turn for segment, _ in rows)][:count] for rows in found]


def cosine(one: Vectors | None, other: Vectors | None) -> float:
    """Return the similarity of two unit vectors, or 0 if either awaits encoding."""
    return 0.0 if one is None or other is None or one.shape != other.shape else round(float(one @ other), 4)


def unit(rows: Vectors) -> Vectors:
    scaled: Vectors = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)
    return scaled
