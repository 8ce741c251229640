"""What models replied, by a digest of the model and its input. Threads and processes may share the file."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from omnimem.base.disk import PRIVATE_FOLDER
from omnimem.base.errors import StoreError

_WAIT_SECONDS = 60


class Cache:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        path.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        with self._using(), FileLock(path.with_suffix(".lock")):  # SQLite does not wait to change its journal mode
            self._db = sqlite3.connect(path, timeout=_WAIT_SECONDS, check_same_thread=False)
            self._db.executescript(
                """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply BLOB NOT NULL)"""
            )

    def read(self, keys: Iterable[str]) -> dict[str, bytes]:
        sql = "SELECT key, reply FROM replies WHERE key = ?"
        with self._using():
            return dict(row for key in keys for row in self._db.execute(sql, (key,)))

    def write(self, replies: Mapping[str, bytes]) -> None:
        with self._using(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", replies.items())

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise StoreError(f"The cache {self._path} failed: {error}. Delete it, or use --no-cache.") from error
