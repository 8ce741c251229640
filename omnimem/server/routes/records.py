"""Add, read, correct and forget records, and fetch their media, never as something that a browser would run."""

import mimetypes
import re
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Form, Response
from fastapi.responses import FileResponse

from omnimem.base.errors import InputError, NotFoundError
from omnimem.base.types import Record
from omnimem.server.bodies import Changes, Count, NewTurn, Time
from omnimem.server.routes.common import Files, MemoryDep, ServiceDep, new_router, parsed, uploaded
from omnimem.server.service import DamagedRecord

router, media_router = new_router("records"), new_router("media")

_PASSIVE = re.compile(r"(?:image|audio|video)/[a-z0-9.-]+")  # which leaves out image/svg+xml
_SANDBOX = {"Content-Security-Policy": "sandbox; default-src 'none'"}


@router.post("/records")
def add(memory: MemoryDep, service: ServiceDep, body: NewTurn) -> Record | DamagedRecord:
    """When this answers, the turn is durable and searchable."""
    return service.add(memory.namespace, body.turn(service.allowed))


@router.post("/records/upload")
def upload(
    memory: MemoryDep,
    service: ServiceDep,
    files: Files,
    turn: Annotated[str, Form(description="The JSON body of POST /v1/records.")] = "{}",
) -> Record | DamagedRecord:
    """One turn with these files."""
    given = parsed(NewTurn, turn).turn(service.allowed)
    return service.add(memory.namespace, replace(given, media=[*given.media, *uploaded(files)]))


@router.get("/records")
def list_(
    memory: MemoryDep, limit: Count = 100, offset: int = 0, after: Time = None, before: Time = None
) -> list[Record]:
    """Newest first."""
    return memory.list(limit, offset, after=after, before=before)


@router.delete("/records")
def forget_all(memory: MemoryDep, confirm: str = "", allow_reimport: bool = False) -> int:
    """`confirm` repeats the namespace's name. The result is the number of records."""
    if confirm != memory.namespace:
        raise InputError(f"This forgets all of {memory.namespace!r}. To go ahead, give that name as `confirm`.")
    return memory.forget_all(allow_reimport=allow_reimport)


@router.get("/record")
def get(memory: MemoryDep, id: str) -> Record:
    if record := memory.get(id):
        return record
    raise NotFoundError(f"The namespace {memory.namespace!r} has no record {id!r}. A search shows ids.")


@router.patch("/record")
def update(memory: MemoryDep, service: ServiceDep, id: str, body: Changes) -> Record:
    record = memory.update(id, **body.model_dump(exclude_unset=True))
    service.changed(memory.namespace)
    return record


@router.delete("/record", status_code=204)
def forget(memory: MemoryDep, service: ServiceDep, id: str) -> None:
    memory.forget(id)
    service.changed(memory.namespace)


@router.get("/record/history")
def history(memory: MemoryDep, id: str) -> list[Record]:
    """Every version, oldest first."""
    return memory.history(id)


def _binary(kind: str, *statuses: int) -> dict[str, Any]:
    return {"response_class": Response, "responses": {one: {"content": {kind: {}}} for one in (200, *statuses)}}


@media_router.head("/media/{id}", include_in_schema=False)
@media_router.get("/media/{id}", **_binary("*/*", 206, 416))
def media(memory: MemoryDep, id: str) -> Response:
    """The original. It takes a Range header."""
    item = memory.media(id)
    kind = mimetypes.guess_type(f"file.{item.name.rpartition('.')[2]}")[0] or ""
    return FileResponse(
        item.path,
        headers=_SANDBOX,
        media_type=kind if _PASSIVE.fullmatch(kind) else "application/octet-stream",
        filename=item.name,
        content_disposition_type="inline" if _PASSIVE.fullmatch(kind) else "attachment",
    )


@media_router.get("/media/{id}/picture", **_binary("image/jpeg"))
def picture(
    memory: MemoryDep,
    service: ServiceDep,
    id: str,
    second: float | None = None,
    side: int = 512,
    page: int | None = None,
) -> Response:
    """A thumbnail of a photo, a video's frame or a PDF's page."""
    with service.preview_slots:
        return Response(memory.picture(id, second, side, page), headers=_SANDBOX, media_type="image/jpeg")


@media_router.get("/media/{id}/clip", **_binary("audio/wav"))
def clip(memory: MemoryDep, service: ServiceDep, id: str, start: float, end: float) -> Response:
    with service.preview_slots:
        return Response(memory.clip(id, start, end), headers=_SANDBOX, media_type="audio/wav")
