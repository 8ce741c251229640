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
from omnimem.ingest.operations import key_of
from omnimem.knowledge import retention
from omnimem.knowledge.episodes import reopen
from omnimem.runtime.workspace import Workspace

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


def note_use(workspace: Workspace, hits: Iterable[Hit]) -> None:
    """A query neither waits nor fails for the sake of this."""
    keys = {key for hit in hits if (key := workspace.turns.key_of(hit.record.id))}
    if keys and _is_noting.get() and workspace.config.knowledge.learning:
        try:
            workspace.usage.note_uses(keys, time.time())
        except StoreError as error:
            log.warning("This use of the memory is not recorded. %s", error)


def links(usage: Usage, key: int, now: float, counted: bool) -> dict[int, float]:
    """The strongest Hebbian links of a turn. They are replayed from its uses, so no schedule can change them."""
    found = {other: strength(times, now) for other, times in usage.used_with(key, _TOGETHER_SECONDS, counted).items()}
    strongest = sorted(found, key=lambda other: (-found[other], other))[:_NEIGHBOURS]
    return {other: found[other] for other in strongest if found[other] >= _PRUNED}


def strength(times: Sequence[float], now: float) -> float:
    """Uses within five minutes of each other are one occasion."""
    weight, stability, last = _FIRST, 1.0, times[0]

    def faded(until: float) -> float:
        return weight * math.exp(-max(0.0, until - last) / _DAY_SECONDS / (30 * math.sqrt(stability)))

    for second in times[1:]:
        if second - last > _TOGETHER_SECONDS:
            weight, stability, last = min(_MOST, max(_FIRST, 1.2 * faded(second))), min(1e6, 1.1 * stability), second
    return faded(now)


def feedback(workspace: Workspace, id: str, useful: bool, now: datetime) -> None:
    if not isinstance(useful, bool):
        raise InputError(f"useful must be True or False, not {useful!r:.40}.")
    outline = _outline(workspace, id)
    found = retention.traits(outline, now)
    with workspace.store.transaction():
        workspace.usage.note_feedback(outline.key, useful, found)
        if useful:
            workspace.usage.note_uses([outline.key], now.timestamp())


def pin(workspace: Workspace, id: str, pinned: bool) -> None:
    workspace.usage.mark([key_of(workspace, id)], pinned=bool(pinned), **({"tier": "short"} if pinned else {}))


def restore(workspace: Workspace, id: str, now: datetime) -> None:
    workspace.usage.mark([key_of(workspace, id)], tier="short", restored=now)


def end_episode(workspace: Workspace, id: str | None) -> None:
    keys = workspace.turns.keys(1) if id is None else [key_of(workspace, id)]
    with workspace.store.transaction():
        workspace.usage.mark(keys, ends_episode=True)
        reopen(workspace.knowledge, keys)


def retention_of(workspace: Workspace, id: str, now: datetime) -> Retention:
    outline = _outline(workspace, id)
    score = retention.score(outline, now, retention.weights_in(workspace.config, workspace.usage))
    return Retention(outline.tier, score, outline.pinned)


def _outline(workspace: Workspace, id: str) -> Outline:
    for outline in workspace.knowledge.outlines([key_of(workspace, id)]).values():
        return outline
    raise NotFoundError(f"The record {id!r} has just been forgotten.")
