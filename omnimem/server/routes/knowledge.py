"""Facts, the profile, people and places, episodes, the graph, and what is kept at hand."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from omnimem.base.checks import optional_text
from omnimem.base.types import Episode, Fact, Node, Profile, Relation, Retention
from omnimem.ingest.recovery import run_query
from omnimem.knowledge import retraction
from omnimem.knowledge.profile import Line, lines
from omnimem.knowledge.retraction import Source
from omnimem.memory import Memory
from omnimem.recall import dossiers
from omnimem.recall.dossiers import Directory, Name, Person, Place
from omnimem.recall.query import View, resolve
from omnimem.server.bodies import Body, Count, K, Time
from omnimem.server.routes.common import MemoryDep, ServiceDep, new_router

router = new_router("knowledge")

_ONESELF = ("", "user", "me")


@dataclass(frozen=True)
class Pending:
    """So many `records` are still to be read for facts. `problem` is why the last attempt failed."""

    records: int
    working: bool
    problem: str | None


@dataclass(frozen=True)
class Lines:
    """The profile of one `speaker`, who is "me" for the user. `speakers` are all who have one, the fullest first."""

    speaker: str
    speakers: list[str]
    lines: list[Line]


class Retraction(Body):
    """`records` has the `version` of each source to change. With `words` of null, the line is removed from them."""

    id: str
    words: Annotated[str | None, Field(max_length=2000)]
    records: dict[str, int]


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


@router.get("/profile/lines")
def profile_lines(memory: MemoryDep, as_of: Time = None, speaker: str | None = None) -> Lines:
    """The profile by heading, with where else each line was said. By default the user's, or else the fullest."""
    moment, asked = _view(memory, as_of).moment, _whose(optional_text(speaker, "speaker"))
    other = None if asked == "me" else asked
    found = run_query(lambda: memory.workspace, lambda its: lines(its.tables, its.models, moment, other))
    counts = Counter(_whose(one.fact.speaker) for one in found)
    speakers = sorted(counts, key=lambda one: (one != "me", -counts[one], one))
    whose = speakers[0] if speaker is None and speakers else asked
    return Lines(whose, speakers, [one for one in found if _whose(one.fact.speaker) == whose])


@router.get("/profile/sources")
def profile_sources(memory: MemoryDep, id: str) -> list[Source]:
    """The records that say what the fact `id` says, or that it could come back from, and what would be left of each."""
    return run_query(lambda: memory.workspace, lambda its: retraction.sources(its.tables, its.models, id))


@router.post("/profile/change", status_code=204)
def change_profile(memory: MemoryDep, service: ServiceDep, body: Retraction) -> None:
    """Correct or remove a fact in these of its sources. One of which nothing would be left is forgotten."""
    tables, models, _ = memory.workspace
    retraction.retract(tables, models, body.id, body.words, body.records, memory.forget)
    service.changed(memory.namespace)


@router.get("/names")
def names(memory: MemoryDep, as_of: Time = None) -> Directory:
    """The people, the unnamed voices and the places."""
    return dossiers.directory(memory.workspace.tables, _view(memory, as_of))


@router.get("/person")
def person(memory: MemoryDep, name: str, as_of: Time = None, limit: K = 10) -> Person:
    """What is known of a speaker, a voice or someone who is named, what they said, and where they are mentioned."""
    view = _view(memory, as_of)
    return run_query(lambda: memory.workspace, lambda its: dossiers.person(its.tables, name, view, limit))


@router.get("/place")
def place(memory: MemoryDep, name: str, as_of: Time = None, limit: K = 10) -> Place:
    """The visits to a town, a region or a country, its pictures, and where it is mentioned."""
    view = _view(memory, as_of)
    return run_query(lambda: memory.workspace, lambda its: dossiers.place(its.tables, name, view, limit))


@router.get("/record/names")
def names_in(memory: MemoryDep, id: str) -> list[Name]:
    """The people and places that a record's facts name."""
    return dossiers.names_in(memory.workspace.tables, id)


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


def _view(memory: Memory, as_of: str | None) -> View:
    return resolve({"as_of": as_of}, memory.workspace.tables)


def _whose(speaker: str | None) -> str:
    return "me" if speaker is None or speaker.casefold() in _ONESELF else speaker
