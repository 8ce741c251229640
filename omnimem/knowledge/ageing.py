"""Score how much each turn is worth keeping at hand, move it between tiers, and group aged turns for summaries.

A tier follows from the date, not from earlier runs.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from omnimem.base.knowledge_storage import Outline, Usage
from omnimem.base.types import Tier
from omnimem.runtime.config import Config

LOWERED: dict[Tier, float] = {"short": 0.0, "mid": 0.05, "long": 0.15}
"""What a tier takes off a turn's log-odds in recall. A search takes a third of that share off its score."""

_MID_AFTER, _MID_AT_MOST = timedelta(days=7), 0.65
_LONG_AFTER, _LONG_AT_MOST = timedelta(days=90), 0.45
TRAITS = ("recency", "access", "importance")
FADING = timedelta(days=180)
_WEIGHTS = np.array([0.35, 0.30, 0.25])
_MEDIA, _PINNED = 0.10, 0.30
_REMEMBERED = 2000
_RIDGE = 2.0


def tiers(usage: Usage, config: Config, outlines: Sequence[Outline], now: datetime) -> dict[int, Tier]:
    """Return each turn's tier at a moment, by its key."""
    if not config.knowledge.ageing:
        return {one.key: "short" for one in outlines}
    weights = trait_weights(config, usage)
    return {one.key: _tier(one, retention_score(one, now, weights), now) for one in outlines}


def periods_to_summarise(
    outlines: Sequence[Outline], tiers: Mapping[int, Tier], now: datetime
) -> dict[int, list[list[Outline]]]:
    """Return the groups of turns to summarise, by level.

    Level 1 has days, for all that has aged; 2 has weeks, for what is archived; 3 has months, once no recency is left.
    """
    groups: dict[int, defaultdict[object, list[Outline]]] = {level: defaultdict(list) for level in (1, 2, 3)}
    for one in outlines:
        buckets = one.at.date(), one.at.isocalendar()[:2], (one.at.year, one.at.month)
        for level, bucket in enumerate(buckets[: _top_level(one, tiers[one.key], now)], start=1):
            groups[level][bucket].append(one)
    return {level: [*found.values()] for level, found in groups.items()}


def count_active(tiers: Mapping[int, Tier], summaries: Mapping[int, Sequence[Sequence[Outline]]]) -> int:
    """Return the number of turns that are not archived, and of the summaries that stand for the rest."""
    in_months = {one.key for month in summaries[3] for one in month}
    weeks = sum(any(one.key not in in_months for one in week) for week in summaries[2])
    return sum(tier != "long" for tier in tiers.values()) + weeks + len(summaries[3])


def age_of(outline: Outline, now: datetime) -> timedelta:
    """Return the time since a turn was said or last restored."""
    return now - max(outline.at, outline.restored or outline.at)


def traits(outline: Outline, now: datetime) -> list[float]:
    """Return a turn's recency, access and importance, each from 0 to 1."""
    importance = outline.substance if outline.importance is None else outline.importance
    found = 1 - age_of(outline, now) / FADING, math.log10(1 + outline.uses), importance
    return [min(1.0, max(0.0, value)) for value in found]


def retention_score(outline: Outline, now: datetime, weights: NDArray[np.float64]) -> float:
    fixed = _MEDIA * (0.7 if outline.has_media else 0.25) + _PINNED * outline.pinned
    return round(min(1.0, float(weights @ traits(outline, now)) + fixed), 4)


def trait_weights(config: Config, usage: Usage) -> NDArray[np.float64]:
    """Return the traits' weights. Feedback shifts them among the traits, and leaves their sum."""
    shifted = _WEIGHTS * np.exp(trait_log_odds(config, usage) / 2)
    weights: NDArray[np.float64] = shifted * _WEIGHTS.sum() / shifted.sum()
    return weights


def trait_log_odds(config: Config, usage: Usage) -> NDArray[np.float64]:
    """Return what each trait adds to the log-odds of a turn being useful: a logistic regression on feedback."""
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


def _tier(outline: Outline, score: float, now: datetime) -> Tier:
    age = age_of(outline, now)
    if outline.pinned or age <= _MID_AFTER or score > _MID_AT_MOST:
        return "short"
    return "long" if age > _LONG_AFTER and score <= _LONG_AT_MOST else "mid"


def _top_level(outline: Outline, tier: Tier, now: datetime) -> int:
    return {"short": 0, "mid": 1, "long": 2 + (age_of(outline, now) > FADING)}[tier]
