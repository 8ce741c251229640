"""What a running server holds: one open store, its models, and the work going on in it."""

import logging
import threading
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

from omnimem.base.errors import OmnimemError
from omnimem.base.types import Record, Turn
from omnimem.memory import Memory
from omnimem.server.batching import Batcher, SharedModels
from omnimem.server.damage import DamagedRecord, damage_in
from omnimem.server.jobs import Jobs
from omnimem.server.keys import Sessions, new_secret
from omnimem.server.sources import Allowed
from omnimem.server.upkeep import Upkeep

_DECODERS = 4

log = logging.getLogger("omnimem")


class Service:
    """`instance` names this run of the server, and `key` is the owner's for as long as it lasts."""

    def __init__(self, memory: Memory, allowed: Allowed, consolidating: bool) -> None:
        memory._binding.build_with(SharedModels())
        self.memory, self.allowed = memory, allowed
        self.instance, self.key = uuid.uuid4().hex, new_secret()
        self.sessions = Sessions()
        self.jobs = Jobs()
        self.upkeep = Upkeep(memory, memory.namespaces) if consolidating else None
        self.perceiving, self.previewing = threading.Semaphore(_DECODERS), threading.Semaphore(_DECODERS)
        """Each request that decodes has a process of its own."""
        self._adding = lru_cache(256)(lambda name: Batcher(partial(_add_together, memory.for_namespace(name))))

    def add(self, namespace: str, turn: Turn) -> Record:
        """Turns of words alone that arrive together are committed together."""
        if turn.media or not turn.text.strip():
            with self.perceiving:
                record = _add(self.memory.for_namespace(namespace), turn)
        else:
            record = self._adding(namespace)(replace(turn, id=uuid.uuid4().hex if turn.id is None else turn.id))
        self.changed(namespace)
        warnings = damage_in(self.memory.for_namespace(namespace), record) if turn.media else []
        return DamagedRecord(**vars(record), warnings=warnings) if warnings else record

    def changed(self, namespace: str) -> None:
        if self.upkeep:
            self.upkeep.touch(namespace)

    def warm_up(self) -> None:
        """So that the first question need not wait for PyTorch."""
        try:
            self.memory.workspace.models.text.encode_queries(["hello"])
            for namespace in self.memory.namespaces():
                self.changed(namespace)
        except OmnimemError as error:
            log.warning("The text encoder is not ready. %s", error)

    def close(self) -> None:
        self.jobs.close()
        if self.upkeep:
            self.upkeep.close()


def _add(memory: Memory, turn: Turn) -> Record:
    return memory.add(**vars(turn))


def _add_together(memory: Memory, turns: Sequence[Turn]) -> list[Record]:
    """Each has an id, so adding it again does no harm, and raises what is wrong with it."""
    if len(turns) == 1:
        return [_add(memory, turns[0])]
    memory.add_many(turns)
    return [memory.get(str(turn.id)) or _add(memory, turn) for turn in turns]
