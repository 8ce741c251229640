"""What consolidation adds to recall: further rounds, the current version of a fact, tiers, feedback and links."""

from collections.abc import Callable, Sequence
from itertools import islice

from omnimem.knowledge import retention
from omnimem.knowledge.ageing import LOWERED
from omnimem.knowledge.currency import bring_up_to_date
from omnimem.knowledge.habits import links
from omnimem.knowledge.judge import is_satisfied
from omnimem.knowledge.retriever import Plan, Route, look, plan
from omnimem.recall.context import admit_turns
from omnimem.recall.pool import Pool
from omnimem.workspace import Workspace

_ROUTES: tuple[Route, ...] = ("facts", "episodes")
_SEEDS = 3


def consult(workspace: Workspace, pools: Sequence[Pool], k: int, read: Callable[[Sequence[Pool]], None]) -> None:
    """`read` lets the reranker see what a round has brought up. Without facts or feedback, this changes nothing."""
    if pools and workspace.config.knowledge.routing and workspace.knowledge.newest(None, None, 1, 0):
        _go_rounds(workspace, [*zip(pools, plan(workspace, pools), strict=True)], read)
    _apply_habits(workspace, pools)
    for pool in pools:
        bring_up_to_date(workspace, pool, k)


def _go_rounds(workspace: Workspace, due: Sequence[tuple[Pool, Plan]], read: Callable[[Sequence[Pool]], None]) -> None:
    """The first round takes the planned route. Each further one takes the next, with the question as it was asked."""
    for pool, its_plan in due:
        look(workspace, pool, its_plan.route, its_plan.rewritten)
    for number in range(min(len(_ROUTES), workspace.config.knowledge.rounds - 1)):
        verdicts = is_satisfied(workspace, [pool for pool, _ in due]) if due else []
        due = [pair for pair, is_done in zip(due, verdicts, strict=True) if not is_done]
        for pool, its_plan in due:
            look(workspace, pool, sorted(_ROUTES, key=its_plan.route.__eq__)[number], its_plan.view)
        read([pool for pool, _ in due])


def _apply_habits(workspace: Workspace, pools: Sequence[Pool]) -> None:
    settings, leanings = workspace.config.knowledge, retention.leanings(workspace)
    for pool in pools:
        for seed in [*islice(pool.shares(), _SEEDS)] if settings.links and settings.learning else ():
            linked = links(workspace, seed, pool.view.moment.timestamp(), counted=True)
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
