"""The voices in recordings, their names, and what they say."""

from omnimem.base.errors import NotFoundError
from omnimem.base.types import Utterance, Voice
from omnimem.base.voices import by_speaker
from omnimem.ingest.catalogue import record_of
from omnimem.server.bodies import Body
from omnimem.server.routes.common import MemoryDep, ServiceDep, new_router

router = new_router("voices")


class Naming(Body):
    """A `name` of null takes one away. With `record`, only that record changes."""

    voice: str
    name: str | None
    record: str | None = None


@router.get("/voices")
def voices(memory: MemoryDep) -> list[Voice]:
    """The most heard first."""
    return memory.voices()


@router.post("/voices/name")
def name_voice(memory: MemoryDep, service: ServiceDep, body: Naming) -> Voice:
    """It is then known in other recordings, earlier and later."""
    voice = memory.name_voice(body.voice, body.name, record=body.record)
    service.changed(memory.namespace)
    return voice


@router.get("/record/transcript")
def transcript(memory: MemoryDep, id: str, media: str) -> list[Utterance]:
    """What is said in one of a record's files, phrase by phrase."""
    tables = memory.workspace.tables
    record = record_of(tables, id)
    if all(item.id != media for item in record.media):
        raise NotFoundError(f"The record {id!r} has no such file. Its `media` lists their ids.")
    runs = by_speaker(record, media, tables.store.files.pieces(media, "speech"))
    return [Utterance(speaker, one.start or 0.0, one.end or 0.0, one.text) for speaker, run in runs for one in run]
