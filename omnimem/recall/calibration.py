"""Put each encoder's similarities on the scale of evidence, for which the thresholds and weights were fitted.

The default encoders were measured on real data. Any other is equated with them on stock pairs: its mean similarity for
pairs that match, and for those that do not, must give the same evidence as the default's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from omnimem.base.storage import EncoderRole, Scope, Segments
from omnimem.media import images
from omnimem.protocols import Geometry, Pixels, Vectors
from omnimem.runtime import stock
from omnimem.runtime.demo import MEDIA
from omnimem.runtime.models import Models
from omnimem.runtime.stock import stock_queries
from omnimem.runtime.tables import Tables

_MIN_SCALE = 0.03
_TRUST = {"text": 0.6, "visual": 1.0}  # no other text encoder that was tried bore the default's weights
_MIN_GAP = 1.5  # in deviations of the similarities that do not match


@dataclass(frozen=True)
class Calibration:
    """Maps a model's similarities to evidence.

    Some pictures resemble any query, and vague queries resemble any picture. `hubness` and `vagueness` are the shares
    of those two likenesses, each measured against the mean stock query, that are taken off a similarity. `trust`
    multiplies the weights that recall gives to the evidence.
    """

    floor: float
    scale: float
    hubness: float = 0.0
    vagueness: float = 0.0
    trust: float = 1.0
    is_guess: bool = False


@dataclass(frozen=True)
class _Reference:
    """A default encoder, with its mean similarities for the stock pairs that do not match and that do."""

    model: str
    fit: Calibration
    unrelated: float
    related: float


_REFERENCES = {
    "text": _Reference("intfloat/e5-small-v2", Calibration(0.765, 0.07), 0.7315, 0.8151),
    "visual": _Reference("google/siglip2-base-patch16-224", Calibration(0.06, 0.04, 0.5, 0.25), 0.0061, 0.1341),
}
"""Floors lie near the 2nd to 5th percentile of true matches, on the data of `scripts/measure_search.py`."""


def calibration(tables: Tables, models: Models, role: EncoderRole, rows: int) -> Calibration:
    """Return the configured calibration, else the measured or the equated one, else a guess from these rows."""
    spec = getattr(models.config, role)
    if spec.floor is not None and spec.scale is not None:
        return Calibration(spec.floor, spec.scale)
    if (name := f"{role} calibration") not in models.memo and role in _REFERENCES:
        reference = _REFERENCES[role]
        models.memo[name] = reference.fit if spec.model == reference.model else equated(models, role)
    key = name, (rows**2).bit_length()  # again whenever the rows grow by 40%
    if not models.memo.get(name) and key not in tables.memo:
        tables.memo[key] = _guessed(models, tables.segments, role)
    found: Calibration = models.memo.get(name) or tables.memo[key]
    return found


def equated(models: Models, role: EncoderRole) -> Calibration | None:
    """Return None for an encoder that cannot tell which stock pairs match, as one for another language may not."""
    reference = _REFERENCES[role]
    queries, items, matching = _stock_pairs(models, role)
    vectors, offsets = centred(models, role, queries, reference.fit)
    similarities = vectors @ items.T - np.array(offsets)[:, None]
    unrelated = similarities[~matching]
    gap = float(similarities[matching].mean() - unrelated.mean())
    if gap <= _MIN_GAP * unrelated.std():
        return None
    stretch = gap / (reference.related - reference.unrelated)
    floor = float(unrelated.mean()) + stretch * (reference.fit.floor - reference.unrelated)
    return replace(reference.fit, floor=floor, scale=stretch * reference.fit.scale, trust=_TRUST[role])


def centred(models: Models, role: EncoderRole, queries: Vectors, fit: Calibration) -> tuple[Vectors, list[float]]:
    """Return the vectors to search with, and what to take off each one's similarities."""
    if not (fit.hubness or fit.vagueness):
        return queries, [0.0] * len(queries)
    centre = stock_queries(models, role).mean(axis=0)
    return queries - fit.hubness * centre, (fit.vagueness * ((queries - centre) @ centre)).tolist()


def _stock_pairs(models: Models, role: EncoderRole) -> tuple[Vectors, Vectors, NDArray[np.bool_]]:
    """Return the vectors of queries and of passages or pictures, and a matrix that says which of them match."""
    queries = stock_queries(models, role)
    if role == "text":
        answers = stock.kept(models.text, "passages", stock.texts("answers"), models.text.encode_passages)
        return queries, answers, np.eye(len(queries), dtype=bool)
    names, captions = zip(*(entry.split(": ") for entry in stock.texts("captions")), strict=True)
    shots, encoder = sorted({*names}), models.visual
    pictures = stock.kept(encoder, "pictures", shots, lambda few: encoder.encode_frames(_frames(few, encoder.geometry)))
    shown = np.array([*names, *[""] * len(queries)])
    return np.concatenate([stock.vectors(encoder, captions), queries]), pictures, shown[:, None] == np.array(shots)


def _frames(names: Sequence[str], geometry: Geometry) -> Pixels:
    frames = []
    for name in names:
        with images.opened(MEDIA / name) as picture:
            frames.append(images.fit(picture.convert("RGB"), geometry))
    return np.stack(frames)


def _guessed(models: Models, segments: Segments, role: EncoderRole) -> Calibration:
    """Estimate a calibration from the best hits of stock queries, which show what chance achieves."""
    nearest = (segments.nearest(role, query, Scope(), 1) for query in stock_queries(models, role))
    low, typical, high = np.percentile([found[0][1] if found else 0 for found in nearest], [25, 50, 90])
    return Calibration(floor=float(low), scale=max(_MIN_SCALE, float(2 * high - typical - low)), is_guess=True)
