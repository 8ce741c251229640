"""What consolidation adds to recall: further rounds, the current version of a fact, tiers, feedback and links."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import islice

from omnimem.base.periods import periods
from omnimem.base.question_forms import PAST, asks_for_one_value, form_of
from omnimem.base.storage import Store
from omnimem.base.times import last_moment
from omnimem.knowledge import ageing
from omnimem.knowledge.ageing import LOWERED
from omnimem.knowledge.usage import links
from omnimem.knowledge.vectors import cosine, fact_vectors
from omnimem.knowledge.versions import FactVersions, to_facts, versions_in
from omnimem.recall.pool import Pool, admit_turns
from omnimem.recall.routing import route
from omnimem.runtime.config import Config
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_SEEDS = 3
_AHEAD = 0.5


def apply_knowledge(
    tables: Tables, models: Models, pools: Sequence[Pool], k: int, read: Callable[[Sequence[Pool]], None]
) -> None:
    """Adjust the pools' scores by facts and usage. `read` has the reranker score what a round brings up."""
    if pools and models.config.knowledge.routing and tables.knowledge.newest(None, None, 1, 0):
        route(tables, models, pools, read)
    _apply_usage(tables, models.config, pools)
    for pool in pools:
        bring_up_to_date(tables, models, pool, k)


def bring_up_to_date(tables: Tables, models: Models, pool: Pool, k: int) -> None:
    """Put first the turn whose value held at the time asked about, and give each turn its closed facts."""
    known = versions_in(tables.knowledge, islice(pool.shares(), 2 * k))
    if not known.verdicts:
        return
    asked = _moment_asked(tables.store, pool)
    moment, outlines = asked or pool.view.moment, tables.knowledge.outlines(known.of_turn)

    def is_visible(fact: int) -> bool:
        outline = outlines.get(known.facts[fact].turn)
        return known.since(fact) <= moment and outline is not None and outline.at <= pool.view.moment

    own = known.of_turn.get(next(iter(pool.shares())), []) if asked else []
    if len(own) > 1:
        [wanted] = fact_vectors(models, [pool.question])
        own = [max(own, key=lambda fact: cosine(wanted, known.facts[fact].vector))]
    for fact in own:
        versions = known.chain(fact)
        admit_turns(pool, [known.facts[one].turn for one in versions if is_visible(one)])
        start = fact if is_visible(fact) else next(filter(is_visible, versions), None)
        if start is None or len(versions) == 1:
            continue
        winner = known.latest(start, is_visible)
        if (turn := known.facts[winner].turn) in pool.turns and _is_a_change(known, winner, start != fact):
            pool.adjust("current", {turn: _AHEAD - math.log(max(1e-30, pool.shares()[turn]))})
            pool.facts[turn] = [*to_facts(tables.knowledge, known, [winner], is_visible).values()]
    closed = [fact for fact in range(len(known.facts)) if known.replaced_by(fact, is_visible) is not None]
    for place, found in to_facts(tables.knowledge, known, closed, is_visible).items():
        pool.facts.setdefault(known.facts[place].turn, []).append(found)


def _apply_usage(tables: Tables, config: Config, pools: Sequence[Pool]) -> None:
    settings, odds = config.knowledge, ageing.trait_log_odds(config, tables.usage)
    for pool in pools:
        for seed in [*islice(pool.shares(), _SEEDS)] if settings.links and settings.learning else ():
            linked = links(tables.usage, seed, pool.view.moment.timestamp(), counted=True)
            admit_turns(pool, linked)
            pool.adjust("links", {turn: 3 * weight / (1 + weight) for turn, weight in linked.items()})
        if settings.ageing:
            pool.adjust("tier", {turn: -LOWERED[tier] for turn, tier in tables.usage.tiers(pool.turns).items()})
        if odds.any():
            outlines = tables.knowledge.outlines(pool.turns).values()
            pool.adjust(
                "feedback",
                {one.key: float(odds @ ageing.traits(one, pool.view.moment)) for one in outlines},
            )


def _is_a_change(known: FactVersions, fact: int, is_of_the_past: bool) -> bool:
    return is_of_the_past or any(known.replaced_by(one) is not None for one in known.chain(fact))


def _moment_asked(store: Store, pool: Pool) -> datetime | None:
    """Return the moment for which a question wants one value, or None if it asks for something else."""
    if not asks_for_one_value(pool.question):
        return None
    if not PAST.search(pool.question):
        return pool.view.moment
    if form_of(pool.question) in ("date", "span"):
        return None
    if period := next(periods(pool.question, pool.view.today), None):
        return min(pool.view.moment, last_moment(period.last, store.zone))
    return pool.view.moment if pool.view.looks_back else None
