"""Add, read, correct and forget records."""

from dataclasses import replace
from typing import Annotated

from fastapi import File, Form, UploadFile

from omnimem.base.errors import InputError, NotFoundError
from omnimem.base.types import Record
from omnimem.server.bodies import Changes, Count, NewTurn, Time
from omnimem.server.damage import DamagedRecord
from omnimem.server.routes.wiring import Scoped, Served, new_router, parsed, uploaded

router = new_router("records")


@router.post("/records")
def add(memory: Scoped, service: Served, body: NewTurn) -> Record | DamagedRecord:
    """When this answers, the turn is durable and searchable."""
    return service.add(memory.namespace, body.turn(service.allowed))


@router.post("/records/upload")
def upload(
    memory: Scoped,
    service: Served,
    files: Annotated[list[UploadFile], File()],
    turn: Annotated[str, Form(description="The JSON body of POST /v1/records.")] = "{}",
) -> Record | DamagedRecord:
    """One turn with these files."""
    given = parsed(NewTurn, turn).turn(service.allowed)
    return service.add(memory.namespace, replace(given, media=[*given.media, *uploaded(files)]))


@router.get("/records")
def list_(memory: Scoped, limit: Count = 100, offset: int = 0, after: Time = None, before: Time = None) -> list[Record]:
    """Newest first."""
    return memory.list(limit, offset, after=after, before=before)


@router.delete("/records")
def forget_all(memory: Scoped, confirm: str = "", allow_reimport: bool = False) -> int:
    """`confirm` repeats the namespace's name. The result is the number of records."""
    if confirm != memory.namespace:
        raise InputError(f"This forgets all of {memory.namespace!r}. To go ahead, give that name as `confirm`.")
    return memory.forget_all(allow_reimport=allow_reimport)


@router.get("/record")
def get(memory: Scoped, id: str) -> Record:
    if record := memory.get(id):
        return record
    raise NotFoundError(f"The namespace {memory.namespace!r} has no record {id!r}. A search shows ids.")


@router.patch("/record")
def update(memory: Scoped, service: Served, id: str, body: Changes) -> Record:
    record = memory.update(id, **body.model_dump(exclude_unset=True))
    service.changed(memory.namespace)
    return record


@router.delete("/record", status_code=204)
def forget(memory: Scoped, service: Served, id: str) -> None:
    memory.forget(id)
    service.changed(memory.namespace)


@router.get("/record/history")
def history(memory: Scoped, id: str) -> list[Record]:
    """Every version, oldest first."""
    return memory.history(id)
