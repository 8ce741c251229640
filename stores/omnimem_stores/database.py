"""The catalogue's connection, the store's write lock, and how values are kept in SQLite."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from omnimem.base.disk import PRIVATE_FILE
from omnimem.base.errors import StoreError
from omnimem.protocols import Vectors

CATALOGUE = "catalogue.sqlite"

AMONG = "IN (SELECT value FROM json_each(?))"
"""Tests for one of any number of values, which are passed as one `listed` parameter."""

_MIN_SQLITE = (3, 35)  # for RETURNING
_BUSY_SECONDS = 60
_CACHE_KB = 64_000  # ids and digests fall anywhere in their indexes
_PRAGMAS = ("foreign_keys = ON", "synchronous = FULL", "secure_delete = ON", f"cache_size = -{_CACHE_KB}")


class Database:
    """One connection, shared by threads a statement or a transaction at a time."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        if sqlite3.sqlite_version_info < _MIN_SQLITE:
            raise StoreError(
                f"omnimem needs SQLite {'.'.join(map(str, _MIN_SQLITE))} or newer, and this Python has "
                f"{sqlite3.sqlite_version}. Upgrade the system's SQLite, or use a Python from uv or conda-forge."
            )
        self._path = path
        self._writers = threading.RLock()
        self._file_lock = FileLock(path.with_name("write.lock"), mode=PRIVATE_FILE, thread_local=False)
        self._statements = threading.RLock()
        self._after_commit: list[Callable[[], object]] = []
        self._in_transaction: int | None = None
        """The thread that has one open."""
        address = path.absolute().as_uri() + "?mode=ro" * read_only
        with self._translated():
            self._connection = sqlite3.connect(
                address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
        self._connection.row_factory = sqlite3.Row
        try:
            for pragma in _PRAGMAS:
                self.run(f"PRAGMA {pragma}")
        except StoreError:
            self.close()
            raise

    def run(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        try:  # `_translated` would take as long as most statements
            with self._statements:
                return self._connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise _unusable(self._path, error) from error

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def column(self, sql: str, *values: Any) -> list[Any]:
        """The first column of every row."""
        return [row[0] for row in self.run(sql, *values)]

    def write(self, sql: str, *values: Any) -> None:
        """Run one statement under the store's write lock."""
        with self.transaction():
            self.run(sql, *values)

    def change_mark(self) -> tuple[int, int]:
        """It differs once anything has been written, by this connection or by another."""
        with self._statements:
            return self.value("PRAGMA data_version"), self._connection.total_changes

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
    def if_free(self) -> Iterator[bool]:
        """Take the lock without waiting, and say whether that worked."""
        with ExitStack() as stack:
            if is_free := self._writers.acquire(blocking=False):
                stack.callback(self._writers.release)
                with self._translated():
                    try:
                        stack.enter_context(self._file_lock.acquire(blocking=False))
                    except Timeout:
                        is_free = False
            yield is_free

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another transaction, this is part of it."""
        if self._in_transaction == threading.get_ident():
            yield
            return
        with self.locked(), self._statements:
            self._after_commit, self._in_transaction = [], threading.get_ident()
            try:
                self.run("BEGIN IMMEDIATE")
                yield
                self.run("COMMIT")
            finally:
                self._in_transaction = None
                if self._connection.in_transaction:
                    self.run("ROLLBACK")
            with self._translated():
                for action in self._after_commit:
                    action()

    def after_commit(self, action: Callable[[], object]) -> None:
        """Do something that cannot be rolled back, once the transaction stands."""
        self._after_commit.append(action)

    @contextmanager
    def snapshot(self) -> Iterator[Callable[[Path], None]]:
        """Hold the catalogue as it is now, and give a function that writes that to a new file."""

        def write(path: Path) -> None:
            path.touch(PRIVATE_FILE)
            with self._translated(path), closing(sqlite3.connect(path)) as copy:
                reader._connection.backup(copy)

        with closing(Database(self._path, read_only=True)) as reader:
            reader.run("BEGIN")
            reader.run("SELECT count(*) FROM settings")
            yield write

    def scrub(self) -> None:
        """Write the file afresh and empty its log, so that neither keeps a byte of what was deleted.

        It has a connection of its own, so that this one goes on reading.
        """
        with self.locked(), closing(Database(self._path)) as writer:
            writer.run("VACUUM")
            if writer.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                raise StoreError(
                    f"{self._path} still has forgotten bytes in its log, because another program has been reading "
                    "it for over a minute. It may be a backup. The next open of the store tries again."
                )

    def damage(self) -> list[str]:
        """What SQLite finds wrong. It has a connection of its own, since this takes long."""
        with closing(Database(self._path, read_only=True)) as reader:
            found = [line for line in reader.column("PRAGMA integrity_check(3)") if line != "ok"]
            return found or sorted(
                {f"{row[0]} refers to missing {row[2]}" for row in reader.run("PRAGMA foreign_key_check")}
            )

    def close(self) -> None:
        with self._statements:
            self._connection.close()

    @contextmanager
    def _translated(self, path: Path | None = None) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise _unusable(path or self._path, error) from error


def _unusable(path: Path, error: Exception) -> StoreError:
    remedy = "Check that its disk has room and that it is writable."
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        remedy = "If this is an omnimem store, it is damaged: keep a copy of it, and go back to a backup."
    return StoreError(f"{path} cannot be used: {error}. {remedy}")


class InNamespace:
    """A part of the catalogue that sees only the rows of one namespace."""

    def __init__(self, database: Database, namespace: str) -> None:
        self._db = database
        self._namespace = namespace


def listed(values: Iterable[object]) -> str:
    return json.dumps(list(values))


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


def microseconds(time: datetime) -> int:
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def pack(vector: Vectors) -> bytes:
    return vector.astype("<f4").tobytes()


def unpack(blob: bytes) -> Vectors:
    return np.frombuffer(blob, dtype="<f4")
