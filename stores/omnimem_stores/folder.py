"""A store is one folder: the catalogue, the segments and the media."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from filelock import FileLock, Timeout

from omnimem.base.disk import PRIVATE_FILE, PRIVATE_FOLDER, make_private, new_folder, remove, writing_in
from omnimem.base.errors import ConfigError, StoreError
from omnimem.base.files import Stamp
from omnimem.base.storage import BIN, Segments
from omnimem_stores.database import AMONG, CATALOGUE, Database, digest, listed
from omnimem_stores.files import MEDIA, CatalogueFiles
from omnimem_stores.knowledge import CatalogueKnowledge
from omnimem_stores.marks import CatalogueMarks
from omnimem_stores.outlines import Outline
from omnimem_stores.schema import APPLICATION_ID, FORMAT_VERSION, STEPS
from omnimem_stores.staging import STAGING, UNFINISHED, MarkedWrites
from omnimem_stores.turns import CatalogueTurns
from omnimem_stores.usage import CatalogueUsage
from omnimem_stores.voices import CatalogueVoices

_NAMESPACES = "SELECT DISTINCT namespace FROM turns ORDER BY namespace"
_UNTOUCHED = """SELECT key FROM turns WHERE namespace = ? EXCEPT SELECT turn FROM revisions
                EXCEPT SELECT turn FROM standings WHERE pinned EXCEPT SELECT turn FROM attachments WHERE copy"""
_SEGMENTS, _EVALUATIONS = "segments", "eval"
_OUTLINES = 16  # namespaces

log = logging.getLogger("omnimem")


class FolderStore:
    """`timezone` is recorded when the store is made; without one, the machine's is."""

    def __init__(self, path: Path, timezone: str | None = None) -> None:
        self.path = path
        _prepare(path)
        if (path / f"{CATALOGUE}-wal").exists():  # closing a connection that may write would apply this log
            with closing(Database(path / CATALOGUE, read_only=True)) as peek:
                _refuse_newer(peek, path)
        self._db = Database(path / CATALOGUE)
        try:
            self._check_format(timezone)
        except BaseException:
            self._db.close()
            raise
        self.zone = ZoneInfo(self.setting("timezone"))
        if timezone not in (None, self.zone.key):
            log.warning("The store keeps the time zone it was made with, %s, not %s.", self.zone.key, timezone)
        self.files = CatalogueFiles(self._db, path)
        self._outline = lru_cache(_OUTLINES)(partial(Outline, self._db))

    def turns(self, namespace: str) -> CatalogueTurns:
        return CatalogueTurns(self._db, self.files, namespace, self._outline)

    def marks(self, namespace: str) -> CatalogueMarks:
        return CatalogueMarks(self._db, namespace)

    def knowledge(self, namespace: str, space: Callable[[], str]) -> CatalogueKnowledge:
        return CatalogueKnowledge(self._db, self.turns(namespace), namespace, space)

    def voices(self, namespace: str) -> CatalogueVoices:
        return CatalogueVoices(self._db, namespace)

    def usage(self, namespace: str) -> CatalogueUsage:
        return CatalogueUsage(self._db, namespace)

    def segments(self, namespace: str, edition: int) -> Segments:
        from omnimem_stores.segments import LanceSegments  # LanceDB is slow to import

        return LanceSegments(self._folder_of(namespace, edition))

    def has_segments(self, namespace: str, edition: int) -> bool:
        return self._folder_of(namespace, edition).is_dir()

    def writes(self, namespace: str) -> MarkedWrites:
        return MarkedWrites(self.path, namespace)

    def namespaces(self) -> list[str]:
        return [name for name in self._db.column(_NAMESPACES) if not name.startswith(BIN)]

    def locked(self) -> AbstractContextManager[None]:
        return self._db.locked()

    @contextmanager
    def reembedding(self) -> Iterator[None]:
        try:
            held = FileLock(self.path / "reembed.lock", mode=PRIVATE_FILE).acquire(blocking=False)
        except Timeout as error:
            raise StoreError(f"{self.path} is already being re-embedded. Wait for that to finish.") from error
        with held:
            yield

    def transaction(self) -> AbstractContextManager[None]:
        return self._db.transaction()

    def setting(self, name: str) -> Any:
        return json.loads(self._db.value("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set_setting(self, name: str, value: Any) -> None:
        self._db.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def drop_editions(self, keep: int) -> None:
        with self._db.locked(), writing_in(self.path):
            self._db.run("DELETE FROM published WHERE edition != ?", keep)
            for folder in (self.path / _SEGMENTS).glob("[0-9]*"):
                if folder.name != str(keep):
                    remove(folder)

    def drop_spaces(self, keep: Iterable[str]) -> None:
        kept = listed(keep)
        with self._db.transaction():
            self._db.run(f"DELETE FROM steps WHERE name IN ('visual', 'sound') AND producer NOT {AMONG}", kept)
            self._db.run(f"DELETE FROM text_vectors WHERE space NOT {AMONG}", kept)

    def note_forgetting(self, namespace: str) -> None:
        self._db.run("INSERT OR IGNORE INTO erasures VALUES (?)", namespace)

    def erase_forgotten(self) -> None:
        if self._erasures():
            with self._db.locked():
                if namespaces := self._erasures():
                    self._erase(namespaces)

    def purge(self) -> None:
        with self._db.locked():
            for name in {*self._db.column(_NAMESPACES)}.difference(self.namespaces()):
                self.turns(name).delete(self._db.column(_UNTOUCHED, name))
            self._erase(self.namespaces())

    def back_up(self, target: Path) -> None:
        """Copy the store while it is written to. Writers wait only while the latest changes are copied."""
        self.erase_forgotten()
        copied: dict[str, Stamp] = {}
        folders = MEDIA, _SEGMENTS, UNFINISHED
        with new_folder(target, self.path) as aside, ExitStack() as stack:
            for name in folders:
                _mirror(self.path / name, aside / name, copied)
            with self._db.locked():
                for name in folders:
                    _mirror(self.path / name, aside / name, copied)
                write_catalogue = stack.enter_context(self._db.snapshot())
            write_catalogue(aside / CATALOGUE)

    def damage(self) -> list[str]:
        return self._db.damage()

    def close(self) -> None:
        self._db.close()

    def _erasures(self) -> list[str]:
        return self._db.column("SELECT namespace FROM erasures")

    def _erase(self, namespaces: Collection[str]) -> None:
        """Write these namespaces' tables and the catalogue afresh. `erasures` says how far it has got."""
        with writing_in(self.path):
            remove(self.path / _EVALUATIONS)
            self.files.sweep()
            edition, folders = self.setting("edition"), {*(self.path / _SEGMENTS).glob("*/*")}
            # The next edition exists while the store is being re-embedded.
            used = {
                self._folder_of(name, at): (name, at) for name in self.namespaces() for at in (edition, edition + 1)
            }
            for folder in folders - used.keys():
                remove(folder)
            for name, at in (used[folder] for folder in folders & used.keys()):
                if name in namespaces:
                    self.segments(name, at).rewrite(self.turns(name).keys())
        with self._db.transaction():
            self._db.run("DELETE FROM erasures")
            self.note_forgetting("")
        self._db.scrub()
        self._db.run("DELETE FROM erasures")

    def _check_format(self, timezone: str | None) -> None:
        if self._is_blank():
            with self._db.locked():
                if self._is_blank():
                    self._create(_zone_name(timezone))
        if self._db.value("PRAGMA application_id") != APPLICATION_ID:
            raise StoreError(f"{self.path / CATALOGUE} belongs to another program. Choose another folder.")
        _refuse_newer(self._db, self.path)
        if self._db.value("PRAGMA user_version") < FORMAT_VERSION:
            with self._db.locked():
                self._begin_steps(self._db.value("PRAGMA user_version"))
                self._db.run("COMMIT")

    def _folder_of(self, namespace: str, edition: int) -> Path:
        return self.path / _SEGMENTS / str(edition) / digest(namespace).hex()

    def _is_blank(self) -> bool:
        return not self._db.value("SELECT count(*) FROM sqlite_master")

    def _begin_steps(self, done: int) -> None:
        """Bring the tables up to date, in a transaction that is left open."""
        marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {max(done, FORMAT_VERSION)};"
        self._db.script(f"BEGIN IMMEDIATE; {''.join(STEPS[done:])} {marks}")

    def _create(self, timezone: str) -> None:
        self._db.run("PRAGMA journal_mode = WAL")
        self._begin_steps(0)
        self.set_setting("timezone", timezone)
        self.set_setting("edition", 1)
        self._db.run("COMMIT")


def _refuse_newer(database: Database, path: Path) -> None:
    if (version := database.value("PRAGMA user_version")) > FORMAT_VERSION:
        raise StoreError(
            f"{path} has store format {version}, and this omnimem reads up to {FORMAT_VERSION}. "
            "Upgrade omnimem; the store has not been changed."
        )


def _prepare(path: Path) -> None:
    """Make a new store readable by its owner only. A folder that holds other things too keeps its mode."""
    try:
        path.mkdir(mode=PRIVATE_FOLDER, parents=True, exist_ok=True)
        names, catalogue = {child.name for child in path.iterdir()}, path / CATALOGUE
        is_new = CATALOGUE not in names or not catalogue.stat().st_size
        if is_new and (ours := names & {_SEGMENTS, _EVALUATIONS, MEDIA, STAGING, UNFINISHED}):
            raise StoreError(
                f"{path} has a folder that a store would overwrite, {min(ours)}, but {CATALOGUE} is missing or "
                "empty. Restore that file from a backup, or choose another folder."
            )
        if not names:
            make_private(path)
        if CATALOGUE not in names:
            catalogue.touch(PRIVATE_FILE)  # SQLite gives its log the same mode
    except OSError as error:
        raise StoreError(f"{path} cannot be a store: {error.strerror}. Choose another folder.") from error


def _zone_name(timezone: str | None) -> str:
    from tzlocal import get_localzone_name

    try:
        return ZoneInfo(timezone or get_localzone_name() or "UTC").key
    except (ZoneInfoNotFoundError, ValueError) as error:
        raise ConfigError(
            f'The time zone is unknown ({error}). Set one like timezone = "Europe/Lisbon" in the config.'
        ) from error


def _mirror(source: Path, target: Path, copied: dict[str, Stamp]) -> None:
    """Copy what is new or changed, and remove what has gone."""
    target.mkdir(PRIVATE_FOLDER, exist_ok=True)
    outdated = {*target.iterdir()}
    for entry in _entries(source):
        copy = target / entry.name
        with suppress(FileNotFoundError):  # a writer removed it just now; the pass under the lock is the exact one
            if entry.is_dir():
                _mirror(Path(entry), copy, copied)
            elif copied.get(entry.path) != (stamp := Stamp.of(Path(entry))) or copy not in outdated:
                shutil.copy(entry, copy)
                copied[entry.path] = stamp
            outdated.discard(copy)
    for path in outdated:
        remove(path)


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if not entry.name.endswith(".lock"))
