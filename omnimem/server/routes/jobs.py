"""Operations that may take long. Each answers at once with a job, to be followed at /v1/jobs/{id}."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from anyio.to_thread import run_sync
from pydantic import Field

from omnimem.base.errors import InputError
from omnimem.base.types import OnProgress
from omnimem.ingest.checks import to_attachments
from omnimem.memory import Memory
from omnimem.runtime.config import presets
from omnimem.runtime.plugins import suggest
from omnimem.server import bodies
from omnimem.server.jobs import Job
from omnimem.server.keys import EVERY
from omnimem.server.routes.wiring import Granted, Scoped, Served, Whole, new_router
from omnimem.server.service import Service
from omnimem.sources.openai_messages import to_turn

router = new_router("jobs")

_POLL_SECONDS = 0.02


@router.get("/jobs")
def jobs(service: Served, grant: Granted) -> list[Job]:
    return [*map(service.jobs.with_result, service.jobs.visible_to(grant).values())]


@router.get("/jobs/{id}")
async def job(service: Served, grant: Granted, id: str, wait: Annotated[float, Field(ge=0, le=60)] = 0) -> Job:
    """Waits up to so many seconds for it to end."""
    found, until = service.jobs.get(id, grant), time.monotonic() + wait
    while found.state in ("waiting", "running") and time.monotonic() < until:
        await asyncio.sleep(_POLL_SECONDS)
    return await run_sync(service.jobs.with_result, found)


@router.post("/records/many", status_code=202)
def add_many(memory: Scoped, service: Served, body: bodies.NewTurns) -> Job:
    """The turns are durable once the job is done."""
    allowed = service.allowed
    turns = [one.turn(allowed) for one in body.turns]
    for turn in filter(None, map(to_turn, body.messages)):
        turns.append(replace(turn, media=[allowed.attachment(item) for item in to_attachments(turn.media)]))
    return _write(service, memory, "add_many", lambda on: memory.add_many(turns, describe=body.describe, progress=on))


@router.post("/index", status_code=202)
def index(memory: Scoped, service: Served, body: bodies.Indexing) -> Job:
    paths = [service.allowed.tree(path) for path in body.paths]
    options = body.model_dump(exclude={"paths"}, exclude_none=True)
    return _write(service, memory, "index", lambda on: memory.index(*paths, **options, progress=on), *paths)


@router.post("/import", status_code=202)
def import_from(memory: Scoped, service: Served, body: bodies.Importing) -> Job:
    source = service.allowed.tree(body.source)
    return _write(
        service, memory, "import", lambda on: memory.import_from(source, describe=body.describe, progress=on), source
    )


@router.post("/consolidate", status_code=202)
def consolidate(memory: Scoped, service: Served, body: bodies.Consolidating | None = None) -> Job:
    options = dict(body or {})
    return service.jobs.start(
        "consolidate", memory.namespace, memory, lambda on: memory.consolidate(**options, progress=on)
    )


@router.post("/export", status_code=202)
def export(memory: Scoped, _: Whole, service: Served, body: bodies.Destination) -> Job:
    """This needs a key to the whole store, since every key may read the allowed folders."""
    folder = service.allowed.path(body.folder)
    return service.jobs.start("export", EVERY, memory, lambda on: memory.export(folder, progress=on))


@router.post("/backup", status_code=202)
def backup(memory: Whole, service: Served, body: bodies.Destination) -> Job:
    folder = service.allowed.path(body.folder)
    return service.jobs.start("backup", EVERY, memory, lambda _: memory.backup(folder))


@router.post("/purge", status_code=202)
def purge(memory: Whole, service: Served) -> Job:
    return service.jobs.start("purge", EVERY, memory, lambda _: memory.purge())


@router.post("/check", status_code=202)
def check(memory: Whole, service: Served, body: bodies.Checking | None = None) -> Job:
    return service.jobs.start("check", EVERY, memory, lambda on: memory.check(**dict(body or {}), progress=on))


@router.post("/reembed", status_code=202)
def reembed(memory: Whole, service: Served, body: bodies.Reembedding) -> Job:
    """Only to a preset: another config could name any file or endpoint."""
    if body.preset not in presets():
        raise InputError(f"{body.preset!r} is not a preset. {suggest(body.preset, presets())}")
    return service.jobs.start(
        "reembed", EVERY, memory, lambda on: memory.reembed(body.preset, skip_missing=body.skip_missing, progress=on)
    )


def _write(service: Service, memory: Memory, kind: str, work: Callable[[OnProgress], Any], *sources: Path) -> Job:
    def guarded(progress: OnProgress) -> Any:
        try:
            with service.allowed.reading(*sources):
                return work(progress)
        finally:
            service.changed(memory.namespace)

    return service.jobs.start(kind, memory.namespace, memory, guarded)
