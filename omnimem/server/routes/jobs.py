"""Operations that may take long. Each answers at once with a job, to be followed at /v1/jobs/{id}."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from anyio.to_thread import run_sync
from pydantic import Field

from omnimem.base.checks import to_attachments
from omnimem.base.errors import InputError
from omnimem.base.types import OnProgress
from omnimem.memory import Memory
from omnimem.runtime.config import presets
from omnimem.runtime.plugins import suggest
from omnimem.server import bodies
from omnimem.server.jobs import Job
from omnimem.server.keys import EVERY
from omnimem.server.routes.common import GrantDep, MemoryDep, ServiceDep, StoreDep, new_router
from omnimem.server.service import Service
from omnimem.sources.openai_messages import to_turn

router = new_router("jobs")

_POLL_SECONDS = 0.02


@router.get("/jobs")
def jobs(service: ServiceDep, grant: GrantDep, unfinished: bool = False) -> list[Job]:
    """With `unfinished`, only those that are waiting or running."""
    visible = service.jobs.visible_to(grant).values()
    return [service.jobs.with_result(one) for one in visible if not (unfinished and one.has_ended)]


@router.get("/jobs/{id}")
async def job(service: ServiceDep, grant: GrantDep, id: str, wait: Annotated[float, Field(ge=0, le=60)] = 0) -> Job:
    """Waits up to so many seconds for it to end."""
    found, until = service.jobs.get(id, grant), time.monotonic() + wait
    while not found.has_ended and time.monotonic() < until:
        await asyncio.sleep(_POLL_SECONDS)
    return await run_sync(service.jobs.with_result, found)


@router.delete("/jobs/{id}", status_code=204)
def cancel_job(service: ServiceDep, grant: GrantDep, id: str) -> None:
    """It fails at its next step, and keeps what it has done. One that has no further step ends as it would have."""
    found = service.jobs.get(id, grant)
    found.cancelled |= not found.has_ended


@router.post("/records/many", status_code=202)
def add_many(memory: MemoryDep, service: ServiceDep, body: bodies.NewTurns) -> Job:
    """The turns are durable once the job is done."""
    allowed = service.allowed
    turns = [one.turn(allowed) for one in body.turns]
    for turn in filter(None, map(to_turn, body.messages)):
        turns.append(replace(turn, media=[allowed.attachment(item) for item in to_attachments(turn.media)]))
    return _write(service, memory, "add_many", partial(memory.add_many, turns, describe=body.describe))


@router.post("/index", status_code=202)
def index(memory: MemoryDep, service: ServiceDep, body: bodies.Indexing) -> Job:
    paths = [service.allowed.tree(path) for path in body.paths]
    work = partial(memory.index, *paths, describe=body.describe, date_order=body.date_order)
    return _write(service, memory, "index", work, *paths)


@router.post("/import", status_code=202)
def import_from(memory: MemoryDep, service: ServiceDep, body: bodies.Importing) -> Job:
    source = service.allowed.tree(body.source)
    return _write(service, memory, "import", partial(memory.import_from, source, describe=body.describe), source)


@router.post("/consolidate", status_code=202)
def consolidate(memory: MemoryDep, service: ServiceDep, body: bodies.Consolidating | None = None) -> Job:
    return service.jobs.start("consolidate", memory.namespace, memory, partial(memory.consolidate, **dict(body or {})))


@router.post("/export", status_code=202)
def export(memory: MemoryDep, _: StoreDep, service: ServiceDep, body: bodies.Destination) -> Job:
    """This needs a key to the whole store, since every key may read the allowed folders."""
    return service.jobs.start("export", EVERY, memory, partial(memory.export, service.allowed.path(body.folder)))


@router.post("/backup", status_code=202)
def backup(memory: StoreDep, service: ServiceDep, body: bodies.Destination) -> Job:
    folder = service.allowed.path(body.folder)
    return service.jobs.start("backup", EVERY, memory, lambda progress: memory.backup(folder))


@router.post("/purge", status_code=202)
def purge(memory: StoreDep, service: ServiceDep) -> Job:
    return service.jobs.start("purge", EVERY, memory, lambda progress: memory.purge())


@router.post("/check", status_code=202)
def check(memory: StoreDep, service: ServiceDep, body: bodies.Checking | None = None) -> Job:
    return service.jobs.start("check", EVERY, memory, partial(memory.check, **dict(body or {})))


@router.post("/reembed", status_code=202)
def reembed(memory: StoreDep, service: ServiceDep, body: bodies.Reembedding) -> Job:
    """Only to a preset: another config could name any file or endpoint."""
    if body.preset not in presets():
        raise InputError(f"{body.preset!r} is not a preset. {suggest(body.preset, presets())}")
    work = partial(memory.reembed, body.preset, skip_missing=body.skip_missing)
    return service.jobs.start("reembed", EVERY, memory, work)


def _write(service: Service, memory: Memory, kind: str, work: Callable[..., Any], *sources: Path) -> Job:
    """Starts a job that adds turns. It may read only the files and hosts that are allowed."""

    def guarded(progress: OnProgress) -> Any:
        try:
            with service.allowed.reading(*sources):
                return work(progress=progress)
        finally:
            service.changed(memory.namespace)

    return service.jobs.start(kind, memory.namespace, memory, guarded)
