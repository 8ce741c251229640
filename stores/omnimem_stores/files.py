"""Media by content hash: where each file lies, and what was perceived in it."""

import filecmp
import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from omnimem.base.disk import PRIVATE_FILE, PRIVATE_FOLDER, remove, sha256, sync, writing_in
from omnimem.base.errors import StoreError
from omnimem.base.files import FileInfo, Perceptions, Piece, Stamp, StepName
from omnimem.base.storage import ENCODER_ROLES
from omnimem_stores.database import AMONG, Database, listed, pack, unpack
from omnimem_stores.staging import STAGING, LockedFolders

MEDIA = "media"
"""The folder of the store's own copies, which are named by their content."""

_REMEMBERED_HASHES = 16_384

log = logging.getLogger("omnimem")


class CatalogueFiles:
    def __init__(self, database: Database, folder: Path) -> None:
        self._db = database
        self._media = folder / MEDIA
        self._staging = LockedFolders(folder / STAGING)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        self._staging.remove(self._staging.abandoned())
        with self._staging.new() as path:
            try:
                yield path
            finally:
                remove(path)

    def recognise(self, path: Path) -> FileInfo | None:
        if (stamp := _stamp(path)) is None:
            return None
        sql = "SELECT info FROM locations JOIN files ON id = file WHERE path = ? AND size = ? AND modified = ?"
        info = self._db.value(sql, os.fsencode(path), stamp.size, _modified(stamp))
        is_complete = info and "words" in json.loads(info)  # earlier releases noted too little
        return replace(parse_info(info), stamp=stamp) if is_complete else None

    def register(self, info: FileInfo, path: Path, staged: bool) -> None:
        assert info.stamp is not None
        facts = {name: value for name, value in vars(info).items() if name != "stamp"}
        sql = "INSERT INTO files (id, size, info) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET info = excluded.info"
        self._db.run(sql, info.id, info.stamp.size, json.dumps(facts))
        if staged:
            self._adopt(info.id, path)
        else:
            sql = "INSERT OR REPLACE INTO locations VALUES (?, ?, ?)"
            self._db.run(sql, os.fsencode(path), info.id, _modified(info.stamp))

    def locate(self, id: str, preferred: Path | str | None = None) -> Path | None:
        places = self._places(id)
        if len(places) > 1 and preferred and Path(preferred) in places:
            return Path(preferred)
        return next(iter(places), None)

    def done(self, step: StepName, ids: Iterable[str], producer: str | None = None) -> set[str]:
        sql = f"""SELECT file FROM steps WHERE file {AMONG}
                 AND name = ? AND producer = coalesce(?, producer)"""
        return set(self._db.column(sql, listed(ids), step, producer))

    def pieces(self, id: str, step: StepName, producer: str | None = None, limit: int = -1) -> list[Piece]:
        """Without a producer, the latest one's texts, and no vectors."""
        sql = """SELECT start_second, end_second, text, iif(?3 IS NULL, NULL, vector) FROM pieces WHERE step = (
                     SELECT max(key) FROM steps WHERE file = ?1 AND name = ?2 AND producer = coalesce(?3, producer)
                 ) ORDER BY rowid LIMIT ?4"""
        rows = self._db.run(sql, id, step, producer, limit)
        return [Piece(start, end, text, unpack(blob) if blob else None) for start, end, text, blob in rows]

    def perceived(self, id: str) -> Perceptions:
        sql = """SELECT name, start_second, end_second, text FROM pieces JOIN (
                     SELECT name, max(key) AS key FROM steps
                     WHERE file = ? AND name NOT IN ('document', 'voices') GROUP BY name
                 ) ON step = key ORDER BY pieces.rowid"""
        found: Perceptions = defaultdict(list)
        for step, start, end, text in self._db.run(sql, id):
            found[step].append(Piece(start, end, text))
        return found

    def save(self, id: str, step: StepName, producer: str, pieces: Sequence[Piece]) -> None:
        with self._db.transaction():
            if not self._set_damaged(id, False):
                return  # forgotten meanwhile
            # Vectors of several models stand side by side while a store is re-embedded.
            replaced = producer if step in ENCODER_ROLES else None
            sql = "DELETE FROM steps WHERE file = ? AND name = ? AND producer = coalesce(?, producer)"
            self._db.run(sql, id, step, replaced)
            if step == "speech":  # voices are found phrase by phrase
                self._db.run(sql, id, "voices", None)
            key = self._db.value("INSERT INTO steps VALUES (NULL, ?, ?, ?) RETURNING key", id, step, producer)
            for piece in pieces:
                vector = None if piece.vector is None else pack(piece.vector)
                sql = "INSERT INTO pieces VALUES (?, ?, ?, ?, ?)"
                self._db.run(sql, key, piece.start, piece.end, piece.text, vector)

    def mark_damaged(self, id: str) -> None:
        with self._db.transaction():
            if self._db.value("SELECT 1 FROM steps WHERE file = ?", id) is None:
                self._set_damaged(id, True)

    def release(self, ids: Iterable[str]) -> None:
        """Remove those of the files that no turn has any more."""
        for id in ids:
            sql = """DELETE FROM files WHERE id = ? AND NOT EXISTS (SELECT 1 FROM attachments WHERE file = id)
                     RETURNING copy"""
            if copy := self._db.value(sql, id):
                self._db.after_commit(partial((self._media / copy).unlink, missing_ok=True))

    def damaged_copies(self) -> Iterator[tuple[str, Path]]:
        for name, id in self._copies().items():
            path = self._media / name
            if not _has_content(path, id):
                with self._db.locked():  # it may have been forgotten meanwhile
                    is_spoilt = self._db.value("SELECT copy FROM files WHERE id = ?", id) and not _has_content(path, id)
                if is_spoilt:
                    yield id, path

    def strays(self) -> list[Path]:
        """The copies that the catalogue lacks, which a writer leaves when it is killed between the two."""
        with self._db.locked():
            names = self._copies()
            return [path for path in self._media.glob("*/*") if path.relative_to(self._media).as_posix() not in names]

    def sweep(self) -> None:
        """Remove the files that no turn has, and the places that none names unless a file is found only there."""
        with self._db.transaction():
            self._db.run("DELETE FROM files WHERE NOT EXISTS (SELECT 1 FROM attachments WHERE file = id)")
            unnamed = """SELECT path, file FROM locations WHERE NOT EXISTS (
                             SELECT 1 FROM attachments WHERE attachments.file = locations.file AND source = path)"""
            for path, id in self._db.run(unnamed):
                if self._places(id) != [Path(os.fsdecode(path))]:
                    self._db.run("DELETE FROM locations WHERE path = ?", path)
        for path in self.strays():
            remove(path)
        for folder in self._media.glob("*/"):
            if not any(folder.iterdir()):
                folder.rmdir()
        self._staging.remove(self._staging.abandoned())

    def _places(self, id: str) -> list[Path]:
        """Where a file still lies: our copy, then the other places, latest first."""
        sql = """SELECT size, copy, path, modified FROM files LEFT JOIN locations ON file = id WHERE id = ?
                 ORDER BY locations.rowid DESC"""
        if not (rows := self._db.run(sql, id)):
            return []
        size, copy = rows[0]["size"], rows[0]["copy"]
        seen = ((Path(os.fsdecode(path)), modified) for _, _, path, modified in rows if path)
        places = [path for path, modified in seen if self._still_has(path, id, size, modified)]
        ours = _stamp(self._media / copy) if copy else None
        return [self._media / copy, *places] if ours and ours.size == size else places

    def _still_has(self, path: Path, id: str, size: int, modified: int) -> bool:
        """Only the content tells a file that was overwritten from one that was touched or restored."""
        if (stamp := _stamp(path)) is None or stamp.size != size:
            return False
        if _modified(stamp) == modified:
            return True
        try:
            is_same = _hash_at(path, stamp) == id
        except OSError:
            return False  # gone, or on a failing disk
        if is_same:
            self._note_time(path, id, stamp)
        return is_same

    def _note_time(self, path: Path, id: str, stamp: Stamp) -> None:
        """Spare other processes the hashing. A reader neither waits for a writer nor needs room on the disk."""
        try:
            with self._db.if_free() as is_free:
                if is_free:
                    sql = "UPDATE locations SET modified = ? WHERE path = ? AND file = ?"
                    self._db.run(sql, _modified(stamp), os.fsencode(path), id)
        except StoreError as error:
            log.warning("The new time of %s was not noted, so it will be hashed again: %s", path, error)

    def _copies(self) -> dict[str, str]:
        return {row["copy"]: row["id"] for row in self._db.run("SELECT copy, id FROM files WHERE copy IS NOT NULL")}

    def _set_damaged(self, id: str, damaged: bool) -> bool:
        sql = "UPDATE turns SET version = version + 1 WHERE key IN (SELECT turn FROM attachments WHERE file = ?)"
        self._db.run(sql, id)
        return bool(self._db.run("UPDATE files SET damaged = ? WHERE id = ? RETURNING id", damaged, id))

    def _adopt(self, id: str, staged: Path) -> None:
        """Move a copy into place, on disk before the catalogue says so."""
        name = self._db.value("SELECT copy FROM files WHERE id = ?", id) or f"{id[:2]}/{id}{staged.suffix}"
        with writing_in(self._media):
            _move_durably(staged, self._media / name)
        self._db.run("UPDATE files SET copy = ? WHERE id = ?", name, id)


def parse_info(text: str) -> FileInfo:
    fields = json.loads(text)
    return FileInfo(**{**fields, "position": fields["position"] and tuple(fields["position"])})


def _move_durably(staged: Path, target: Path) -> None:
    """Move a file in, and wait for the disk. It takes the place of a copy that has been damaged."""
    if target.exists() and filecmp.cmp(staged, target, shallow=False):
        return
    for folder in (target.parent.parent, target.parent):
        if not folder.is_dir():
            folder.mkdir(PRIVATE_FOLDER)
            sync(folder.parent)
    staged.chmod(PRIVATE_FILE)
    sync(staged)
    staged.replace(target)
    sync(target.parent)


def _modified(stamp: Stamp) -> int:
    """Wrapped into SQLite's 64 bits, which span only the years 1678 to 2262. It is only ever compared."""
    return (stamp.modified + 2**63) % 2**64 - 2**63


@lru_cache(_REMEMBERED_HASHES)
def _hash_at(path: Path, _stamp: Stamp) -> str:
    """A file is read once for each stamp that it has."""
    return sha256(path)


def _stamp(path: Path) -> Stamp | None:
    try:
        return Stamp.of(path)
    except OSError:
        return None  # moved, or on a disk that is not there


def _has_content(path: Path, id: str) -> bool:
    try:
        return sha256(path) == id
    except OSError:
        return False  # gone, or on a failing disk
