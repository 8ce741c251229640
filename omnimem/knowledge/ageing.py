"""Move turns between tiers, and summarise those that have aged. A tier follows from the date, not from earlier runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from omnimem.base.knowledge_storage import Outline, Usage
from omnimem.base.types import Tier
from omnimem.knowledge import retention
from omnimem.runtime.config import Config

LOWERED: dict[Tier, float] = {"short": 0.0, "mid": 0.05, "long": 0.15}
"""What a tier takes off a turn's log-odds in recall. A search takes a third of that share off its score."""

_MID_AFTER, _MID_AT_MOST = timedelta(days=7), 0.65
_LONG_AFTER, _LONG_AT_MOST = timedelta(days=90), 0.45


def tiers(usage: Usage, config: Config, outlines: Sequence[Outline], now: datetime) -> dict[int, Tier]:
    if not config.knowledge.ageing:
        return {one.key: "short" for one in outlines}
    weights = retention.weights_in(config, usage)
    return {one.key: _tier(one, retention.score(one, now, weights), now) for one in outlines}


def periods_to_summarise(
    outlines: Sequence[Outline], tiers: Mapping[int, Tier], now: datetime
) -> dict[int, list[list[Outline]]]:
    """By level: days for all that has aged, weeks for what is archived, and months once it has no recency left."""
    groups: dict[int, defaultdict[object, list[Outline]]] = {level: defaultdict(list) for level in (1, 2, 3)}
    for one in outlines:
        buckets = one.at.date(), one.at.isocalendar()[:2], (one.at.year, one.at.month)
        for level, bucket in enumerate(buckets[: _top_level(one, tiers[one.key], now)], start=1):
            groups[level][bucket].append(one)
    return {level: [*found.values()] for level, found in groups.items()}


def count_active(tiers: Mapping[int, Tier], summaries: Mapping[int, Sequence[Sequence[Outline]]]) -> int:
    in_months = {one.key for month in summaries[3] for one in month}
    weeks = sum(any(one.key not in in_months for one in week) for week in summaries[2])
    return sum(tier != "long" for tier in tiers.values()) + weeks + len(summaries[3])


def _tier(outline: Outline, score: float, now: datetime) -> Tier:
    age = retention.age_of(outline, now)
    if outline.pinned or age <= _MID_AFTER or score > _MID_AT_MOST:
        return "short"
    return "long" if age > _LONG_AFTER and score <= _LONG_AT_MOST else "mid"


def _top_level(outline: Outline, tier: Tier, now: datetime) -> int:
    return {"short": 0, "mid": 1, "long": 2 + (retention.age_of(outline, now) > retention.FADING)}[tier]
