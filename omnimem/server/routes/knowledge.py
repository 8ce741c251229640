"""Facts, episodes, the graph, and what is kept at hand."""

from dataclasses import dataclass

from omnimem.base.types import Episode, Fact, Node, Profile, Relation, Retention
from omnimem.server.bodies import Count, K, Time
from omnimem.server.routes.common import MemoryDep, ServiceDep, new_router

router = new_router("knowledge")


@dataclass(frozen=True)
class Pending:
    """So many `records` are still to be read for facts. `problem` is why the last attempt failed."""

    records: int
    working: bool
    problem: str | None


@router.get("/facts")
def facts(
    memory: MemoryDep,
    query: str = "",
    as_of: Time = None,
    after: Time = None,
    before: Time = None,
    ever: bool = False,
    known_on: Time = None,
    speaker: str | None = None,
    limit: Count = 100,
) -> list[Fact]:
    """Those that are true now, `as_of` a time, at any time between `after` and `before`, or `ever`."""
    overlapping = (after, before) if after or before or ever else None
    return memory.facts(query, as_of=as_of, overlapping=overlapping, known_on=known_on, speaker=speaker, limit=limit)


@router.get("/facts/pending")
def pending_facts(memory: MemoryDep, service: ServiceDep) -> Pending:
    """While the server is `working`, the facts may change without another request."""
    due, worker = len(memory.workspace.tables.knowledge.due()), service.consolidator
    if worker is None:
        return Pending(due, False, None)
    problem = worker.problems.get(memory.namespace)
    return Pending(due, worker.busy_with == memory.namespace or bool(due and not problem), problem)


@router.get("/profile")
def profile(memory: MemoryDep, as_of: Time = None, speaker: str | None = None) -> Profile:
    """The standing facts and instructions that hold now, or `as_of` a time."""
    return memory.profile(as_of, speaker)


@router.get("/facts/history")
def fact_history(memory: MemoryDep, id: str) -> list[Fact]:
    """Every version of a fact, or of a record's facts, oldest first."""
    return memory.fact_history(id)


@router.get("/episodes")
def episodes(memory: MemoryDep, limit: Count = 100, offset: int = 0, level: int = 0) -> list[Episode]:
    return memory.episodes(limit, offset, level=level)


@router.post("/episodes/end", status_code=204)
def end_episode(memory: MemoryDep, service: ServiceDep, id: str | None = None) -> None:
    """After this record, or after the newest."""
    memory.end_episode(id)
    service.changed(memory.namespace)


@router.get("/graph")
def graph(memory: MemoryDep, kind: str | None = None) -> list[Node]:
    return memory.graph(kind)


@router.get("/record/related")
def related(memory: MemoryDep, id: str, k: K = 10, now: Time = None) -> list[Relation]:
    return memory.related(id, k, now=now)


@router.get("/record/retention")
def retention(memory: MemoryDep, id: str, now: Time = None) -> Retention:
    return memory.retention(id, now=now)


@router.post("/record/pin", status_code=204)
def pin(memory: MemoryDep, id: str, pinned: bool = True) -> None:
    memory.pin(id, pinned)


@router.post("/record/restore", status_code=204)
def restore(memory: MemoryDep, id: str, now: Time = None) -> None:
    memory.restore(id, now=now)


@router.post("/record/feedback", status_code=204)
def feedback(memory: MemoryDep, id: str, useful: bool, now: Time = None) -> None:
    memory.feedback(id, useful, now=now)
