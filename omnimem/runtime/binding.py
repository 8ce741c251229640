"""An open store with its models, which all of its namespaces share."""

import threading
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from omnimem.base.errors import StoreError
from omnimem.base.storage import Store
from omnimem.runtime.config import Config
from omnimem.runtime.engines import Engine
from omnimem.runtime.erasing import Eraser
from omnimem.runtime.models import Builder
from omnimem.runtime.plugins import load_backend
from omnimem.runtime.workspace import Workspace, bind

_NAMESPACES_KEPT = 64


class Binding:
    """`config` is None for the store's own, and `config_name` is what messages call it."""

    def __init__(self, path: Path, config: Config | None, config_name: str, device: str, engine: Engine) -> None:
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
        """Follows the store when it has been re-embedded, here or by another process."""
        with self._lock:
            if self._is_closed:
                raise StoreError("This Memory is closed. Open a new one.")
            if self._shared.edition != self.store.setting("edition"):
                self._bind()
            return self._workspace(namespace)

    def build_with(self, builder: Builder) -> None:
        """Take every model from `builder`, after a re-embedding too."""
        self._builder = builder
        self._shared.models.build_with(builder)

    def close(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                self._workspace.cache_clear()
                with closing(self.store), closing(self._shared):
                    self.eraser.close()

    def _bind(self) -> None:
        self._shared = shared = bind(self.store, "", self.config, self.config_name, self.device, self._engine)
        if self._builder:
            shared.models.build_with(self._builder)
        self._workspace = lru_cache(_NAMESPACES_KEPT)(lambda name: replace(shared, namespace=name, memo={}))
