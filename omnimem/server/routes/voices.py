"""The voices in recordings, and their names."""

from omnimem.base.types import Voice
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
