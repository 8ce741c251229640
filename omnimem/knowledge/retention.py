"""How much a turn is worth keeping at hand, and how feedback changes what that depends on."""

import math
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from omnimem.base.knowledge_storage import Outline, Usage
from omnimem.runtime.config import Config

TRAITS = ("recency", "access", "importance")
FADING = timedelta(days=180)

_WEIGHTS = np.array([0.35, 0.30, 0.25])
_MEDIA, _PINNED = 0.10, 0.30
_REMEMBERED = 2000
_RIDGE = 2.0


def age_of(outline: Outline, now: datetime) -> timedelta:
    """A restored turn starts afresh."""
    return now - max(outline.at, outline.restored or outline.at)


def traits(outline: Outline, now: datetime) -> list[float]:
    importance = outline.substance if outline.importance is None else outline.importance
    found = 1 - age_of(outline, now) / FADING, math.log10(1 + outline.uses), importance
    return [min(1.0, max(0.0, value)) for value in found]


def score(outline: Outline, now: datetime, weights: NDArray[np.float64]) -> float:
    fixed = _MEDIA * (0.7 if outline.has_media else 0.25) + _PINNED * outline.pinned
    return round(min(1.0, float(weights @ traits(outline, now)) + fixed), 4)


def weights_in(config: Config, usage: Usage) -> NDArray[np.float64]:
    """Feedback shifts the weights among the traits, and leaves their sum."""
    shifted = _WEIGHTS * np.exp(leanings(config, usage) / 2)
    weights: NDArray[np.float64] = shifted * _WEIGHTS.sum() / shifted.sum()
    return weights


def leanings(config: Config, usage: Usage) -> NDArray[np.float64]:
    """What each trait adds to the log-odds that this namespace finds a turn useful: a logistic regression."""
    verdicts = usage.feedback(_REMEMBERED) if config.knowledge.learning else []
    fitted = np.zeros(len(TRAITS) + 1)
    if verdicts:
        useful, rows = np.array([one for one, _ in verdicts]), np.array([[*row, 1.0] for _, row in verdicts])
        ridge = np.diag([*[_RIDGE] * len(TRAITS), 0.1])
        for _ in range(8):
            chances = (1 + np.tanh(rows @ fitted / 2)) / 2
            curvature = (rows.T * chances * (1 - chances)) @ rows + ridge
            fitted += np.linalg.solve(curvature, rows.T @ (useful - chances) - ridge @ fitted)
    return fitted[:-1]
