"""In recall, put the turn with the value that holds first, and mark those that stored verdicts have closed."""

import math
from datetime import datetime
from itertools import islice

from omnimem.base.periods import periods
from omnimem.base.question_forms import PAST, asks_for_one_value, form_of
from omnimem.base.storage import Store
from omnimem.base.times import last_moment
from omnimem.knowledge.timeline import to_facts
from omnimem.knowledge.vectors import encoded, likeness
from omnimem.knowledge.versions import FactVersions, versions_in
from omnimem.recall.neighbours import admit_turns
from omnimem.recall.pool import Pool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_AHEAD = 0.5


def bring_up_to_date(tables: Tables, models: Models, pool: Pool, k: int) -> None:
    """Every hit gets its facts that were closed by the time asked about."""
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
        [wanted] = encoded(models, [pool.question])
        own = [max(own, key=lambda fact: likeness(wanted, known.facts[fact].vector))]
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


def _is_a_change(known: FactVersions, fact: int, is_of_the_past: bool) -> bool:
    return is_of_the_past or any(known.replaced_by(one) is not None for one in known.chain(fact))


def _moment_asked(store: Store, pool: Pool) -> datetime | None:
    """None unless it asks how one thing stands at one time."""
    if not asks_for_one_value(pool.question):
        return None
    if not PAST.search(pool.question):
        return pool.view.moment
    if form_of(pool.question) in ("date", "span"):
        return None
    if period := next(periods(pool.question, pool.view.today), None):
        return min(pool.view.moment, last_moment(period.last, store.zone))
    return pool.view.moment if pool.view.looks_back else None
