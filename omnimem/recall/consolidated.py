"""What consolidation adds to recall: further rounds, the current version of a fact, tiers, feedback and links."""

from collections.abc import Callable, Sequence
from itertools import islice

from omnimem.knowledge import retention
from omnimem.knowledge.ageing import LOWERED
from omnimem.knowledge.usage import links
from omnimem.recall.current import bring_up_to_date
from omnimem.recall.neighbours import admit_turns
from omnimem.recall.pool import Pool
from omnimem.recall.routing import route
from omnimem.runtime.config import Config
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_SEEDS = 3


def consult(
    tables: Tables, models: Models, pools: Sequence[Pool], k: int, read: Callable[[Sequence[Pool]], None]
) -> None:
    """`read` lets the reranker see what a round has brought up. Without facts or feedback, this changes nothing."""
    if pools and models.config.knowledge.routing and tables.knowledge.newest(None, None, 1, 0):
        route(tables, models, pools, read)
    _apply_usage(tables, models.config, pools)
    for pool in pools:
        bring_up_to_date(tables, models, pool, k)


def _apply_usage(tables: Tables, config: Config, pools: Sequence[Pool]) -> None:
    settings, leanings = config.knowledge, retention.leanings(config, tables.usage)
    for pool in pools:
        for seed in [*islice(pool.shares(), _SEEDS)] if settings.links and settings.learning else ():
            linked = links(tables.usage, seed, pool.view.moment.timestamp(), counted=True)
            admit_turns(pool, linked)
            pool.adjust("links", {turn: 3 * weight / (1 + weight) for turn, weight in linked.items()})
        if settings.ageing:
            pool.adjust("tier", {turn: -LOWERED[tier] for turn, tier in tables.usage.tiers(pool.turns).items()})
        if leanings.any():
            outlines = tables.knowledge.outlines(pool.turns).values()
            pool.adjust(
                "feedback",
                {one.key: float(leanings @ retention.traits(one, pool.view.moment)) for one in outlines},
            )
