"""Put the similarities of different models on one scale, called evidence.

Evidence is 0 at a model's relevance floor and about 1 where the best unrelated item of a few
hundred ends. docs/search.md says how the figures were measured.
"""

import math
from dataclasses import dataclass

import numpy as np

from omnimem.base.storage import EncoderRole, Scope, Segments
from omnimem.runtime.models import Models
from omnimem.runtime.stock import stock_queries
from omnimem.runtime.tables import Tables

NO_RELATION = -10.0
"""The reranker's log-odds below which a passage has nothing to do with a query."""

_MIN_SCALE = 0.03


@dataclass(frozen=True)
class Calibration:
    """Some pictures resemble any query, and vague queries resemble any picture.

    `hubness` and `vagueness` are the shares of those two likenesses, each measured against the
    mean stock query, that are taken off a similarity.
    """

    floor: float
    scale: float
    hubness: float = 0.0
    vagueness: float = 0.0
    measured: bool = True


_MEASURED = {
    "intfloat/e5-small-v2": Calibration(floor=0.765, scale=0.07),
    "google/siglip2-base-patch16-224": Calibration(floor=0.06, scale=0.04, hubness=0.5, vagueness=0.25),
}


def calibration(tables: Tables, models: Models, role: EncoderRole, rows: int) -> Calibration:
    """As configured, as measured for the model, or else as found now among these rows."""
    spec = getattr(models.config, role)
    if spec.floor is not None and spec.scale is not None:
        return Calibration(spec.floor, spec.scale)
    if spec.model in _MEASURED:
        return _MEASURED[spec.model]
    key = f"{role} calibration", (rows**2).bit_length()  # again whenever the rows grow by 40%
    if key not in tables.memo:
        tables.memo[key] = _from_stock_queries(models, tables.segments, role)
    found: Calibration = tables.memo[key]
    return found


def beyond_chance(rows: int) -> float:
    """The evidence that the best of so many unrelated pictures or sounds seldom reaches."""
    return min(0.8, max(0.1, 0.2 * math.log(max(1, rows) / 30)))


def _from_stock_queries(models: Models, segments: Segments, role: EncoderRole) -> Calibration:
    """Stock queries are mostly about nothing in the store, so their best hits show what chance achieves."""
    nearest = (segments.nearest(role, query, Scope(), 1) for query in stock_queries(models, role))
    low, typical, high = np.percentile([found[0][1] if found else 0 for found in nearest], [25, 50, 90])
    return Calibration(floor=float(low), scale=max(_MIN_SCALE, float(2 * high - typical - low)), measured=False)
