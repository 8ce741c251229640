"""What a running server holds: one open store, its models, and the work going on in it."""

import logging
import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from omnimem.base.errors import OmnimemError
from omnimem.base.types import Record, Turn
from omnimem.memory import Memory
from omnimem.server.batching import Batcher, SharedModels
from omnimem.server.consolidator import Consolidator
from omnimem.server.following import Following
from omnimem.server.jobs import Jobs
from omnimem.server.keys import Sessions, new_secret
from omnimem.server.sources import Allowed
from omnimem.server.uploads import Uploads

_DECODERS = 4
_GREETING = "hello"

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class DamagedRecord(Record):
    """A record with files that are cut short. Each of the `warnings` says what is kept of one."""

    warnings: list[str] = field(default_factory=list)


class Service:
    """`instance` names this run of the server, and `key` is the owner's for as long as it lasts."""

    def __init__(self, memory: Memory, allowed: Allowed, consolidating: bool) -> None:
        memory._open.build_with(SharedModels())
        self.memory, self.allowed = memory, allowed
        self.instance, self.key = uuid.uuid4().hex, new_secret()
        self.sessions = Sessions()
        self.jobs, self.uploads = Jobs(), Uploads(memory.workspace.tables.store)
        self.consolidator = Consolidator(memory, memory.namespaces) if consolidating else None
        self.media_slots, self.preview_slots = threading.Semaphore(_DECODERS), threading.Semaphore(_DECODERS)
        """These limit the requests that decode at once, since each has a process of its own."""
        self.correcting = threading.Lock()
        """Held from checking a record's version until it is changed."""
        self._adding = lru_cache(256)(lambda name: Batcher(partial(_add_together, memory.for_namespace(name))))
        self.following = Following(memory, allowed, self.changed)

    def add(self, namespace: str, turn: Turn) -> Record:
        """Turns of words alone that arrive together are committed together."""
        memory = self.memory.for_namespace(namespace)
        if turn.media or not turn.text.strip():
            with self.media_slots:
                record = memory.add(**vars(turn))
        else:
            record = self._adding(namespace)(replace(turn, id=uuid.uuid4().hex if turn.id is None else turn.id))
        self.changed(namespace)
        warnings = damage_warnings(memory, record) if turn.media else []
        return DamagedRecord(**vars(record), warnings=warnings) if warnings else record

    def changed(self, namespace: str) -> None:
        """Has the namespace consolidated soon."""
        if self.consolidator:
            self.consolidator.touch(namespace)

    def warm_up(self) -> None:
        """Loads what a search of any namespace needs, so that the first need not wait for it."""
        try:
            models = self.memory.workspace.models
            models.text.encode_queries([_GREETING])
            self.memory.search(_GREETING)
            if "visual" in models.spaces:
                models.visual.encode_queries([_GREETING])
            if "sound" in models.spaces and models.can_hear():
                models.sound.encode_queries([_GREETING])
            if models.enabled("reranker"):
                models.reranker.score([(_GREETING, _GREETING)])
            for namespace in self.memory.namespaces():
                self.changed(namespace)
        except OmnimemError as error:
            log.warning("Search is not ready. %s", error)

    def close(self) -> None:
        self.uploads.close()
        self.following.close()
        self.jobs.close()
        if self.consolidator:
            self.consolidator.close()


def damage_warnings(memory: Memory, record: Record) -> list[str]:
    """A warning for each of the record's files that is cut short. The server's log does not reach a client."""
    turns = memory.workspace.tables.turns
    keys = [key] if (key := turns.key_of(record.id)) else []
    links = (link for entry in turns.entries(keys) for link in entry.links)
    return [f"{link.name} {link.file.damage}." for link in links if link.file and link.file.damage]


def erase_forgotten(memory: Memory) -> None:
    """Call it before waiting for work in the background to end. A host soon kills a process that is slow to stop."""
    memory.workspace.tables.store.erase_forgotten()


def _add_together(memory: Memory, turns: Sequence[Turn]) -> list[Record]:
    """Each has an id, so adding it again does no harm, and raises what is wrong with it."""
    if len(turns) == 1:
        return [memory.add(**vars(turns[0]))]
    memory.add_many(turns)
    return [memory.get(str(turn.id)) or memory.add(**vars(turn)) for turn in turns]
