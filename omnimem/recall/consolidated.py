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
from omnimem.runtime.workspace import Workspace

_SEEDS = 3


def consult(workspace: Workspace, pools: Sequence[Pool], k: int, read: Callable[[Sequence[Pool]], None]) -> None:
    """`read` lets the reranker see what a round has brought up. Without facts or feedback, this changes nothing."""
    if pools and workspace.config.knowledge.routing and workspace.knowledge.newest(None, None, 1, 0):
        route(workspace, pools, read)
    _apply_usage(workspace, pools)
    for pool in pools:
        bring_up_to_date(workspace, pool, k)


def _apply_usage(workspace: Workspace, pools: Sequence[Pool]) -> None:
    settings, leanings = workspace.config.knowledge, retention.leanings(workspace.config, workspace.usage)
    for pool in pools:
        for seed in [*islice(pool.shares(), _SEEDS)] if settings.links and settings.learning else ():
            linked = links(workspace.usage, seed, pool.view.moment.timestamp(), counted=True)
            admit_turns(pool, linked)
            pool.adjust("links", {turn: 3 * weight / (1 + weight) for turn, weight in linked.items()})
        if settings.ageing:
            pool.adjust("tier", {turn: -LOWERED[tier] for turn, tier in workspace.usage.tiers(pool.turns).items()})
        if leanings.any():
            outlines = workspace.knowledge.outlines(pool.turns).values()
            pool.adjust(
                "feedback",
                {one.key: float(leanings @ retention.traits(one, pool.view.moment)) for one in outlines},
            )
