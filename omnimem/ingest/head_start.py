"""Embed the photos of the first turns while the later ones are still being stored, when a device would be idle."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from typing import TypeAlias

from omnimem.base.errors import ConfigError, MediaError, ModelError
from omnimem.base.files import Piece
from omnimem.ingest.perceive import embed_pictures
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.engines import File
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_GRACE_SECONDS = 1.0  # to finish what has been decoded
_MOST_TURNS = 1024  # in one task

_Embedded: TypeAlias = dict[str, list[Piece]]

log = logging.getLogger("omnimem")


class HeadStart:
    """Only the model and the decoders run in its thread. Whatever fails is left to the `Indexer`, which reports it.

    `encoded` has the files that it finished.
    """

    def __init__(self, tables: Tables, models: Models, decoder: DecodePool) -> None:
        self.encoded: set[str] = set()
        self._tables, self._models, self._decoder = tables, models, decoder
        self._thread = ThreadPoolExecutor(1, "omnimem-head-start")
        self._tasks: deque[Future[_Embedded]] = deque()
        self._begun: set[str] = set()
        self._offered, self._ends_at = 0, math.inf if models.engine == "local" else 0

    def offer(self, keys: Sequence[int]) -> None:
        """Save what is ready, and unless a task is waiting already, take on more of the turns stored so far."""
        while self._tasks and self._tasks[0].done():
            self._save(self._tasks.popleft().result())
        if len(self._tasks) < 2 and self._goes_on():
            new = keys[self._offered : self._offered + _MOST_TURNS]
            self._offered += len(new)
            if files := self._photos(new):
                self._tasks.append(self._thread.submit(self._embed, files))

    def close(self) -> None:
        self._ends_at = min(self._ends_at, time.monotonic() + _GRACE_SECONDS)
        self._thread.shutdown(cancel_futures=True)
        for task in self._tasks:
            if not task.cancelled():
                self._save(task.result())

    def _photos(self, keys: Sequence[int]) -> list[File]:
        """Return those that no visual encoder has seen. Which one the store has is known only once it is loaded."""
        stored, turns = self._tables.store.files, self._tables.turns.attached(keys)
        infos = {one.file.id: one.file for turn in turns for one in turn.links if one.file}
        photos = {id for id, info in infos.items() if info.modality == "image" and not info.duration} - self._begun
        self._begun |= photos
        new = photos - stored.done("visual", photos)
        return [File(info, path) for id, info in infos.items() if id in new and (path := stored.locate(id))]

    def _embed(self, files: Sequence[File]) -> _Embedded:
        try:
            found = takewhile(lambda _: self._goes_on(), embed_pictures(self._models, self._decoder, files))
            return {files[index].info.id: pieces for index, pieces in found if not isinstance(pieces, MediaError)}
        except (ModelError, ConfigError) as error:
            log.debug("The photos wait until all turns are stored. %s", error)
            self._ends_at = 0
            return {}

    def _save(self, embedded: _Embedded) -> None:
        if embedded:
            producer = self._models.producer("visual")
            with self._tables.store.transaction():
                for id, pieces in embedded.items():
                    self._tables.store.files.save(id, "visual", producer, pieces)
            self.encoded |= embedded.keys()

    def _goes_on(self) -> bool:
        return time.monotonic() < self._ends_at
