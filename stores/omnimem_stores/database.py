"""The catalogue's connection, the store's write lock, and how values are kept in SQLite."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from omnimem.errors import StoreError
from omnimem.protocols import Vectors

_BUSY_SECONDS = 60
_CACHE_KB = 64_000  # ids and digests fall anywhere in their indexes


class Database:
    """One connection, shared by threads a statement or a transaction at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writers = threading.RLock()
        self._file_lock = FileLock(path.with_name("write.lock"), thread_local=False)
        self._statements = threading.RLock()
        self._after_commit: list[Callable[[], object]] = []
        with self._translated():
            self._connection = sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        for pragma in ("foreign_keys = ON", "synchronous = FULL", "secure_delete = ON", f"cache_size = -{_CACHE_KB}"):
            self.run(f"PRAGMA {pragma}")

    def run(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self._statements, self._translated():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.run(sql, *values)), None)

    def script(self, sql: str) -> None:
        with self._statements, self._translated():
            self._connection.executescript(sql)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._writers:
            with self._translated():
                self._file_lock.acquire()
            try:
                yield
            finally:
                self._file_lock.release()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another transaction, this is part of it."""
        with self.locked(), self._statements:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE")
            self._after_commit = []
            try:
                yield
                self.run("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.run("ROLLBACK")
            for action in self._after_commit:
                action()

    def after_commit(self, action: Callable[[], object]) -> None:
        """Do something that cannot be rolled back, once the transaction stands."""
        self._after_commit.append(action)

    def close(self) -> None:
        with self._statements:
            self._connection.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"{self._path} cannot be used: {error}. Check that it is an omnimem catalogue, that it is "
                "writable and that its disk has room."
            ) from error


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


def microseconds(time: datetime) -> int:
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def pack(vector: Vectors) -> bytes:
    return vector.astype("<f4").tobytes()


def unpack(blob: bytes) -> Vectors:
    return np.frombuffer(blob, dtype="<f4")
