"""What consolidation adds to recall: further rounds, the current version of a fact, tiers, feedback and links."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from omnimem.knowledge import retention
from omnimem.knowledge.ageing import LOWERED
from omnimem.knowledge.currency import contests
from omnimem.knowledge.habits import links
from omnimem.knowledge.judge import is_satisfied
from omnimem.knowledge.known import Known, known_in
from omnimem.knowledge.precedence import current_fact
from omnimem.knowledge.retriever import Plan, Route, look, plan
from omnimem.knowledge.timeline import to_facts
from omnimem.recall.context import admit_turns
from omnimem.recall.pool import Pool
from omnimem.workspace import Workspace

_ROUTES: tuple[Route, ...] = ("facts", "episodes")
_AHEAD = 0.5
_SEEDS = 3


def consult(workspace: Workspace, pools: Sequence[Pool], k: int, read: Callable[[Sequence[Pool]], None]) -> None:
    """`read` lets the reranker see what a round has brought up. Without facts or feedback, this changes nothing."""
    known = known_in(workspace)
    plans = plan(workspace, pools) if known.gists.size and pools else []
    if plans and workspace.config.knowledge.routing:
        _go_rounds(workspace, known, [*zip(pools, plans, strict=True)], read)
    _apply_habits(workspace, known, pools)
    held = contests(workspace, known, pools, plans) if plans else ()
    for pool, its_plan, contest in zip(pools, plans, held, strict=False):
        _bring_up_to_date(workspace, known, pool, contest.moment, current_fact(known, pool, its_plan, contest), k)


def _go_rounds(
    workspace: Workspace, known: Known, due: Sequence[tuple[Pool, Plan]], read: Callable[[Sequence[Pool]], None]
) -> None:
    """The first round takes the planned route. Each further one takes the next, with the question as it was asked."""
    for pool, its_plan in due:
        look(known, pool, its_plan.route, its_plan.rewritten)
    for number in range(min(len(_ROUTES), workspace.config.knowledge.rounds - 1)):
        verdicts = is_satisfied(workspace, known, [pool for pool, _ in due]) if due else []
        due = [pair for pair, is_done in zip(due, verdicts, strict=True) if not is_done]
        for pool, its_plan in due:
            look(known, pool, sorted(_ROUTES, key=its_plan.route.__eq__)[number], its_plan.view)
        read([pool for pool, _ in due])


def _apply_habits(workspace: Workspace, known: Known, pools: Sequence[Pool]) -> None:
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
                {one.key: float(leanings @ retention.traits(known, one, pool.view.moment)) for one in outlines},
            )


def _bring_up_to_date(
    workspace: Workspace, known: Known, pool: Pool, moment: datetime, winner: int | None, k: int
) -> None:
    """The turn with the current answer goes first. Every hit gets its facts that were closed by then."""
    if winner is not None:
        turn = known.statements[winner].turn
        pool.adjust("current", {turn: _AHEAD - math.log(max(1e-30, pool.shares()[turn]))})
    own = [fact for turn in islice(pool.shares(), 2 * k) for fact in known.of_turn.get(turn, ())]

    def is_visible(fact: int) -> bool:
        outlines = workspace.knowledge.outlines([known.statements[fact].turn]).values()
        return known.since(fact) <= moment and any(one.at <= pool.view.moment for one in outlines)

    closed = [fact for fact in own if fact != winner and known.closer(fact, is_visible) is not None]
    for place, fact in to_facts(workspace, known, [*([] if winner is None else [winner]), *closed], is_visible).items():
        held = replace(fact, valid_to=None, closed_by=None, closed_at=None) if place == winner else fact
        pool.facts.setdefault(known.statements[place].turn, []).append(held)
