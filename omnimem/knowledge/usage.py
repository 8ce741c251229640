"""What users do with their memory: use turns together, judge them, pin and restore them."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

from omnimem.base.errors import InputError, NotFoundError, StoreError
from omnimem.base.knowledge_storage import Outline, Usage
from omnimem.base.types import Hit, Retention
from omnimem.ingest.catalogue import key_of
from omnimem.knowledge import ageing
from omnimem.knowledge.episodes import reopen
from omnimem.runtime.config import Config
from omnimem.runtime.tables import Tables

_TOGETHER_SECONDS = 300
_FIRST, _MOST, _PRUNED = 0.1, 10.0, 0.01
_NEIGHBOURS = 20
_DAY_SECONDS = 86_400

log = logging.getLogger("omnimem")
_is_noting = ContextVar("is_noting", default=True)


@contextmanager
def unnoted() -> Iterator[None]:
    """Within this, queries leave no trace of their use, and so change neither ageing nor links."""
    token = _is_noting.set(False)
    try:
        yield
    finally:
        _is_noting.reset(token)


def note_use(tables: Tables, config: Config, hits: Iterable[Hit]) -> None:
    """Record that these hits were used. It neither waits for the store nor fails."""
    keys = {key for hit in hits if (key := tables.turns.key_of(hit.record.id))}
    if keys and _is_noting.get() and config.knowledge.learning:
        try:
            tables.usage.note_uses(keys, time.time())
        except StoreError as error:
            log.warning("This use of the memory is not recorded. %s", error)


def links(usage: Usage, key: int, now: float, counted: bool) -> dict[int, float]:
    """Return a turn's strongest Hebbian links. They are replayed from its uses, so no schedule can change them."""
    found = {other: strength(times, now) for other, times in usage.used_with(key, _TOGETHER_SECONDS, counted).items()}
    strongest = sorted(found, key=lambda other: (-found[other], other))[:_NEIGHBOURS]
    return {other: found[other] for other in strongest if found[other] >= _PRUNED}


def strength(times: Sequence[float], now: float) -> float:
    """Return the weight of a link that was used at these times. Uses within five minutes are one occasion."""
    weight, stability, last = _FIRST, 1.0, times[0]

    def faded(until: float) -> float:
        return weight * math.exp(-max(0.0, until - last) / _DAY_SECONDS / (30 * math.sqrt(stability)))

    for second in times[1:]:
        if second - last > _TOGETHER_SECONDS:
            weight, stability, last = min(_MOST, max(_FIRST, 1.2 * faded(second))), min(1e6, 1.1 * stability), second
    return faded(now)


def feedback(tables: Tables, id: str, useful: bool, now: datetime) -> None:
    if not isinstance(useful, bool):
        raise InputError(f"useful must be True or False, not {useful!r:.40}.")
    outline = _outline(tables, id)
    found = ageing.traits(outline, now)
    with tables.store.transaction():
        tables.usage.note_feedback(outline.key, useful, found)
        if useful:
            tables.usage.note_uses([outline.key], now.timestamp())


def pin(tables: Tables, id: str, pinned: bool) -> None:
    tables.usage.mark([key_of(tables, id)], pinned=bool(pinned), **({"tier": "short"} if pinned else {}))


def restore(tables: Tables, id: str, now: datetime) -> None:
    tables.usage.mark([key_of(tables, id)], tier="short", restored=now)


def end_episode(tables: Tables, id: str | None) -> None:
    keys = tables.turns.keys(1) if id is None else [key_of(tables, id)]
    with tables.store.transaction():
        tables.usage.mark(keys, ends_episode=True)
        reopen(tables.knowledge, keys)


def retention_of(tables: Tables, config: Config, id: str, now: datetime) -> Retention:
    outline = _outline(tables, id)
    score = ageing.retention_score(outline, now, ageing.trait_weights(config, tables.usage))
    return Retention(outline.tier, score, outline.pinned)


def _outline(tables: Tables, id: str) -> Outline:
    for outline in tables.knowledge.outlines([key_of(tables, id)]).values():
        return outline
    raise NotFoundError(f"The record {id!r} has just been forgotten.")
