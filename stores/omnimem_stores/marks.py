"""Marks identify the source of a turn when it is imported again. Those of a forgotten turn are its tombstones.

A mark is kept only as a digest. Its note is sealed with the mark, so it can be read only with the source at hand.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from omnimem.base.storage import Mark, Tombstone
from omnimem_stores.database import AMONG, InNamespace, digest, listed

_NONCE_BYTES = 8
_ASKED_AT_ONCE = 512


class CatalogueMarks(InNamespace):
    def notes(self, marks: Iterable[str]) -> dict[str, list[str]]:
        found, rest = defaultdict(list), iter(marks)
        while batch := {digest(mark): mark for mark in islice(rest, _ASKED_AT_ONCE)}:
            sql = f"SELECT digest, note FROM marks WHERE namespace = ? AND digest IN ({', '.join('?' * len(batch))})"
            for key, sealed in self._db.run(sql, self._namespace, *batch):
                found[batch[key]].append(_opened(batch[key], sealed))
        return dict(found)

    def is_forgotten(self, mark: str) -> bool:
        sql = "SELECT 1 FROM marks WHERE namespace = ? AND digest = ? AND turn IS NULL LIMIT 1"
        return bool(self._db.run(sql, self._namespace, digest(mark)))

    def add(self, marks: Iterable[Mark], key: int | None = None) -> None:
        self._insert(((digest(mark), _sealed(mark, note)) for mark, note in marks), key)

    def make_tombstones(self, keys: Iterable[int]) -> None:
        with self._db.transaction():
            these = self._namespace, listed(keys)
            sql = f"SELECT id FROM turns WHERE +namespace = ? AND key {AMONG}"
            self.add((id, "") for id in self._db.column(sql, *these))
            sql = f"UPDATE marks SET turn = NULL WHERE +namespace = ? AND turn {AMONG}"
            self._db.run(sql, *these)

    def has_tombstones(self) -> bool:
        return bool(self._db.run("SELECT 1 FROM marks WHERE namespace = ? AND turn IS NULL LIMIT 1", self._namespace))

    def tombstones(self) -> list[Tombstone]:
        sql = "SELECT digest, note FROM marks WHERE namespace = ? AND turn IS NULL ORDER BY digest, note"
        return [Tombstone(*row) for row in self._db.run(sql, self._namespace)]

    def add_tombstones(self, tombstones: Iterable[Tombstone]) -> None:
        with self._db.transaction():
            present = set(map(digest, self._db.column("SELECT id FROM turns WHERE namespace = ?", self._namespace)))
            self._insert((one for one in tombstones if one.digest not in present), None)

    def clear(self) -> None:
        self._db.write("DELETE FROM marks WHERE namespace = ?", self._namespace)

    def _insert(self, rows: Iterable[tuple[bytes, bytes]], key: int | None) -> None:
        with self._db.transaction():
            for row in rows:
                self._db.run("INSERT OR IGNORE INTO marks VALUES (?, ?, ?, ?)", self._namespace, *row, key)


def _sealed(mark: str, note: str) -> bytes:
    """The same mark and note always give the same bytes, so that adding them again changes nothing."""
    if not note:
        return b""
    plain = note.encode(errors="surrogatepass")
    nonce = _nonce(mark, plain)
    return nonce + _masked(mark, nonce, plain)


def _opened(mark: str, sealed: bytes) -> str:
    """Empty if there is no note, or if it is not one that this mark sealed."""
    plain = _masked(mark, sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:])
    return plain.decode(errors="surrogatepass") if sealed.startswith(_nonce(mark, plain)) else ""


def _nonce(mark: str, plain: bytes) -> bytes:
    return hashlib.shake_256(b"nonce" + mark.encode() + plain).digest(_NONCE_BYTES)


def _masked(mark: str, nonce: bytes, data: bytes) -> bytes:
    mask = hashlib.shake_256(b"mask" + nonce + mark.encode()).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(mask)).to_bytes(len(data))
