"""Add, read, correct and forget records, and fetch their media, never as something that a browser would run."""

import mimetypes
import re
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import compress
from typing import Annotated, Any

from anyio import from_thread
from fastapi import Depends, Form, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import Field

from omnimem.base.checks import checked_count
from omnimem.base.errors import ConflictError, InputError, NotFoundError
from omnimem.base.types import Record, Turn
from omnimem.ingest.catalogue import key_of
from omnimem.ingest.records import Loss, loss_of
from omnimem.ingest.uploads import add_chat, turn_of
from omnimem.recall import browsing
from omnimem.recall.browsing import Facets, Kind, Narrowing, Pictures
from omnimem.recall.query import resolve
from omnimem.server.bodies import Body, Changes, Count, NewFiles, NewTurn, Time
from omnimem.server.routes.common import Files, MemoryDep, ServiceDep, new_router, parsed, uploaded
from omnimem.server.service import DamagedRecord

router, media_router = new_router("records"), new_router("media")

_NEIGHBOURS, _FORGOTTEN_AT_ONCE = 3, 10_000
_PERIOD = r"^[0-9]{4}(-[0-9]{2}){0,2}$"
_PASSIVE = re.compile(r"(?:image|audio|video)/[a-z0-9.-]+")  # which leaves out image/svg+xml
_SANDBOX = {"Content-Security-Policy": "sandbox; default-src 'none'"}


@dataclass(frozen=True)
class Version(Record):
    """A record as it was until `replaced_at`, which the present version lacks."""

    replaced_at: datetime | None = None


class Forgetting(Body):
    """With `dry_run`, nothing is forgotten."""

    ids: Annotated[list[str], Field(max_length=_FORGOTTEN_AT_ONCE)]
    dry_run: bool = False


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


@router.post("/records/files")
def add_files(
    memory: MemoryDep,
    service: ServiceDep,
    files: Files,
    turn: Annotated[str, Form(description="JSON with any of `text`, `at`, `speaker` and `modified`.")] = "{}",
) -> Record | DamagedRecord:
    """One turn with these files, dated by them unless it has an `at`. Sending the same again adds nothing.

    `modified` lists their modification times, in seconds of Unix time. A note becomes the turn's text. A text file that
    is a chat export gives turns of its own, and if there is nothing else, the first of those is the result.
    """
    body, (tables, models, decoder) = parsed(NewFiles, turn), memory.workspace
    given, sent = Turn(body.text, at=body.at, speaker=body.speaker), uploaded(files)
    with service.media_slots:
        chats = [add_chat(tables, models, decoder, file) for file in sent]
        if chats[0] and all(chats) and not body.text.strip():
            service.changed(memory.namespace)
            return chats[0]
        are_left = [chat is None for chat in chats]
        dated = turn_of(tables, decoder, given, [*compress(sent, are_left)], [*compress(body.modified, are_left)])
    return service.add(memory.namespace, dated)


def _narrowing(
    memory: MemoryDep,
    after: Time = None,
    before: Time = None,
    during: Annotated[str | None, Query(pattern=_PERIOD, description="A year, month or day, like 2024-03.")] = None,
    kind: Annotated[Kind | None, Query(description="It has such a file. `text` has none.")] = None,
    speaker: Annotated[str | None, Query(description="Its speaker, or a voice that is heard in it.")] = None,
    place: Annotated[str | None, Query(description="A town, a region or a country.")] = None,
    pictured: Annotated[bool, Query(description="It has a photo or a video.")] = False,
) -> Narrowing:
    scope = resolve({"after": after, "before": before, "speaker": speaker}, memory.workspace.tables).scope
    return Narrowing(scope.after, scope.before, during, kind, scope.speaker, place, pictured)


Filter = Annotated[Narrowing, Depends(_narrowing)]


@router.get("/records")
def list_(memory: MemoryDep, by: Filter, limit: Count = 100, offset: int = 0, by_day: bool = False) -> list[Record]:
    """Newest first. With `by_day`, by each record's own day and hour, whatever its time zone."""
    turns, offset = memory.workspace.tables.turns, checked_count(offset, "offset")
    if by_day:
        keys = [one.key for one in browsing.narrowed(turns, by)[offset : offset + limit]]
    elif by == Narrowing(by.after, by.before):
        keys = turns.keys(limit, offset, by.after, by.before)
    else:
        passing = {one.key for one in browsing.narrowed(turns, by)}
        keys = [*filter(passing.__contains__, turns.keys())][offset : offset + limit]
    return [entry.record for entry in turns.entries(keys)]


@router.get("/records/facets")
def facets(memory: MemoryDep, by: Filter) -> Facets:
    """How many of these records there are by month, kind, speaker and place. Months are the records' own."""
    return browsing.facets(browsing.narrowed(memory.workspace.tables.turns, by))


@router.get("/records/months")
def months(memory: MemoryDep, by: Filter) -> dict[str, int]:
    """The facets' months alone. They do not wait for places to be named, which takes long the first time."""
    return browsing.by_month(browsing.narrowed(memory.workspace.tables.turns, by))


@router.get("/records/ids")
def ids(memory: MemoryDep, by: Filter, first: str | None = None, last: str | None = None) -> list[str]:
    """Of all these records, in the order of `by_day`. With two ids, only from the `first` to the `last`."""
    if (first is None) != (last is None):
        raise InputError("A range needs both `first` and `last`.")
    found = browsing.narrowed(memory.workspace.tables.turns, by)
    return [one.id for one in (found if first is None or last is None else browsing.between(found, first, last))]


@router.get("/pictures")
def pictures(memory: MemoryDep, by: Filter, limit: Count = 100, offset: int = 0, start: str | None = None) -> Pictures:
    """The photos and videos of these records, in the order of `by_day`.

    Given a record's id as `start`, `offset` counts from its first picture, and may be negative.
    """
    turns, offset = memory.workspace.tables.turns, checked_count(offset, "offset") if start is None else offset
    return browsing.pictures(turns, browsing.narrowed(turns, by), by.kind, limit, offset, start)


@router.get("/pictures/months")
def picture_months(memory: MemoryDep, by: Filter) -> dict[str, int]:
    """How many of them each month has, the newest first."""
    return browsing.pictures_by_month(browsing.narrowed(memory.workspace.tables.turns, by), by.kind)


@router.post("/records/forget")
def forget_many(memory: MemoryDep, service: ServiceDep, body: Forgetting) -> Loss:
    """Forget these records in one step, and say what went. Ids that name no record are passed over."""
    loss = loss_of(memory.workspace.tables, body.ids)
    if not body.dry_run:
        memory.forget_many(body.ids)
        service.changed(memory.namespace)
    return loss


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
def update(memory: MemoryDep, service: ServiceDep, id: str, body: Changes, version: int | None = None) -> Record:
    """With a `version`, which is the length of the history that you saw, it is refused if the record has changed."""
    with nullcontext() if version is None else service.correcting:
        if version is not None and len(memory.history(id)) not in (0, version):
            raise ConflictError("This record has been changed since you read it. Read it again, and then correct it.")
        record = memory.update(id, **body.model_dump(exclude_unset=True))
    service.changed(memory.namespace)
    return record


@router.delete("/record", status_code=204)
def forget(memory: MemoryDep, service: ServiceDep, id: str) -> None:
    memory.forget(id)
    service.changed(memory.namespace)


@router.get("/record/history")
def history(memory: MemoryDep, id: str) -> list[Version]:
    """Every version, oldest first."""
    tables, versions = memory.workspace.tables, memory.history(id)
    key = tables.turns.key_of(id)
    times = [at.astimezone(tables.store.zone) for at in tables.turns.revised_at(key)] if key else []
    return [Version(**vars(one), replaced_at=at) for one, at in zip(versions, [*times, None], strict=False)]


@router.get("/record/neighbours")
def neighbours(memory: MemoryDep, id: str) -> list[Record]:
    """The record among up to three before and after it, in order: of its session, or without one, of its day."""
    tables = memory.workspace.tables
    key = key_of(tables, id)
    around = {0: key, **tables.turns.neighbours(key, _NEIGHBOURS)}
    return [entry.record for entry in tables.turns.entries([around[at] for at in sorted(around)])]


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
    request: Request,
    id: str,
    second: float | None = None,
    side: int = 512,
    page: int | None = None,
) -> Response:
    """A thumbnail of a photo, a video's frame or a PDF's page."""
    with service.preview_slots:
        if from_thread.run(request.is_disconnected):  # it was scrolled past while it waited
            return Response(status_code=204)
        return Response(memory.picture(id, second, side, page), headers=_SANDBOX, media_type="image/jpeg")


@media_router.get("/media/{id}/clip", **_binary("audio/wav"))
def clip(memory: MemoryDep, service: ServiceDep, id: str, start: float, end: float) -> Response:
    with service.preview_slots:
        return Response(memory.clip(id, start, end), headers=_SANDBOX, media_type="audio/wav")
