"""Embed the photos of the first turns while the later ones are still being stored, when a device would be idle."""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile

from omnimem.base.errors import ConfigError, MediaError, ModelError
from omnimem.ingest.perceive import embed_pictures
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.engines import File
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_GRACE_SECONDS = 1.0  # to finish what has been decoded

log = logging.getLogger("omnimem")


class HeadStart:
    """`encoded` has the files that it finished. Whatever fails is left to the `Indexer`, which reports it."""

    def __init__(self, tables: Tables, models: Models, decoder: DecodePool) -> None:
        self.encoded: set[str] = set()
        self._tables, self._models, self._decoder = tables, models, decoder
        self._thread = ThreadPoolExecutor(1, "omnimem-head-start")
        self._tasks: list[Future[None]] = []
        self._offered, self._ends_at = 0, math.inf

    def offer(self, keys: Sequence[int]) -> None:
        """Take on those of the turns stored so far that are new."""
        if self._models.engine == "local":
            self._tasks.append(self._thread.submit(self._embed, keys[self._offered :]))
            self._offered = len(keys)

    def close(self) -> None:
        self._ends_at = min(self._ends_at, time.monotonic() + _GRACE_SECONDS)
        self._thread.shutdown(cancel_futures=True)
        for task in self._tasks:
            if not task.cancelled():
                task.result()

    def _embed(self, keys: Sequence[int]) -> None:
        stored, turns = self._tables.store.files, self._tables.turns.attached(keys)
        photos = {one.file.id: one.file for turn in turns for one in turn.links if one.file}
        photos = {id: info for id, info in photos.items() if info.modality == "image" and not info.duration}
        if not photos or not self._goes_on():
            return
        try:
            producer = self._models.producer("visual")
            done = stored.done("visual", photos, producer)
            files = [File(info, path) for id, info in photos.items() if id not in done and (path := stored.locate(id))]
            perceived = embed_pictures(self._models, self._decoder, files) if files else iter(())
            results = [*takewhile(lambda _: self._goes_on(), perceived)]
        except (ModelError, ConfigError) as error:
            log.debug("The photos wait until all turns are stored. %s", error)
            self._ends_at = 0
            return
        with self._tables.store.transaction():
            for index, found in results:
                if not isinstance(found, MediaError):
                    stored.save(files[index].info.id, "visual", producer, found)
                    self.encoded.add(files[index].info.id)

    def _goes_on(self) -> bool:
        return time.monotonic() < self._ends_at
