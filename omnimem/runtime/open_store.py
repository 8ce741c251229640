"""An open store with the models and decoders that all of its namespaces share."""

import threading
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from omnimem.base.errors import StoreError
from omnimem.base.storage import Store
from omnimem.runtime.config import Config
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.engines import engine_named
from omnimem.runtime.erasing import Eraser
from omnimem.runtime.models import Builder, Models
from omnimem.runtime.plugins import load_backend
from omnimem.runtime.recorded import models_for
from omnimem.runtime.tables import Tables

_NAMESPACES_KEPT = 64


class Workspace(NamedTuple):
    """The three parts that operations work with. Each is handed only those that it uses."""

    tables: Tables
    models: Models
    decoder: DecodePool


class OpenStore:
    """`config` is None for the store's own, and `config_name` is what messages call it."""

    def __init__(self, path: Path, config: Config | None, config_name: str, device: str, engine: str) -> None:
        engine_named(engine)  # an unknown one is refused before a store is made
        self.config, self.config_name, self.device = config, config_name, device
        self.store: Store = load_backend("store", "folder")(path, config and config.timezone)
        self._engine = engine
        self._lock = threading.Lock()
        self._is_closed = False
        self._builder: Builder | None = None
        try:
            self.eraser = Eraser(self.store)
            self._bind()
        except BaseException:
            self.store.close()
            raise

    def workspace(self, namespace: str) -> Workspace:
        """Return a namespace's workspace: a new one once the store has been re-embedded, here or by another process."""
        with self._lock:
            if self._is_closed:
                raise StoreError("This Memory is closed. Open a new one.")
            if self._edition != self.store.setting("edition"):
                self._bind()
            return Workspace(self._tables(namespace), self._models, self._decoder)

    def build_with(self, builder: Builder) -> None:
        """Take every model from `builder`, after a re-embedding too."""
        self._builder = builder
        self._models.build_with(builder)

    def close(self) -> None:
        with self._lock, ExitStack() as afterwards:
            if not self._is_closed:
                self._is_closed = True
                self._tables.cache_clear()
                afterwards.callback(self.store.close)
                afterwards.callback(self._models.release, *self._models.config.models())
                afterwards.callback(self._decoder.close)
                self.eraser.close()

    def _bind(self) -> None:
        edition = self.store.setting("edition")
        models = models_for(self.store, self.config, self.config_name, self.device, self._engine)
        if self._builder:
            models.build_with(self._builder)
        self._edition, self._models = edition, models
        self._decoder = DecodePool(models.config.decode.workers, models.config.decode.deadline)
        self._tables = lru_cache(_NAMESPACES_KEPT)(Tables(self.store, "", edition, models.text_space).of)
