"""Follow folders: index what changes in them, and move the turns of deleted files to the bin."""

import logging
import time
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from threading import Event

from omnimem.base.errors import InputError, OmnimemError
from omnimem.base.storage import BIN, Store
from omnimem.base.types import Describe, Failure, OnProgress, Report, warn
from omnimem.ingest.acquire import path_checks
from omnimem.ingest.folders import index_files
from omnimem.ingest.indexer import check_describe
from omnimem.ingest.publish import remove_rows, withdraw
from omnimem.runtime.open_store import Workspace
from omnimem.runtime.tables import Tables
from omnimem.sources.export_reader import check_date_order
from omnimem.sources.folders import FoundFile, existing, printable
from omnimem.sources.formats import document_format
from omnimem.sources.watching import TICK_SECONDS, FollowedFolder, notices, ticks

_MOUNTS = "mounts"
_FEW_FILES = 64  # each costs a scan of the origins, which beyond this are better read once
_SURVEY_SECONDS = 60  # for what no notice tells of, such as another machine's writes to a share
_SURVEY_SHARE = 0.01
_POLL_SECONDS = 5
_COPY_SECONDS = 3600  # how long a move may take that copies first and deletes afterwards
_NAMING_FILES = (".txt", ".json", ".jsonl", ".ndjson")  # exports whose attachments lie beside them

log = logging.getLogger("omnimem")


class _StoppedError(Exception):
    """Cuts a round short. The next watch resumes it."""


def checked_folders(paths: Sequence[Path]) -> list[Path]:
    """Return the paths made absolute, or raise unless there are some and all are folders."""
    if not paths:
        raise InputError("There is nothing to watch. Name a folder.")
    roots = existing(paths)
    if files := [root for root in roots if not root.is_dir()]:
        raise InputError(f"{files[0]} is not a folder. Watch the folder that it is in.")
    return roots


def watch(
    current: Callable[[], Workspace],
    roots: Sequence[Path],
    describe: Describe | None,
    date_order: str | None,
    progress: OnProgress,
    stop: Event,
) -> Generator[Report, None, None]:
    """Yield a report for each folder once it is caught up with, and then for each round of changes, until stopped."""

    def heeding(stage: str, done: int, total: int) -> None:
        if stop.is_set():
            raise _StoppedError
        progress(stage, done, total)

    store = current().tables.store
    check_describe(describe)
    check_date_order(date_order)
    mounts = set(store.setting(_MOUNTS) or ())
    followers = {root: _Follower(FollowedFolder(root, mounts), describe, date_order, heeding) for root in roots}
    told: set[str] = set()
    while not stop.is_set():
        with closing(_notices_or_polling(roots, store.path, stop, told)) as noticed:
            next(noticed, None)  # the system is listening now, so nothing falls between it and the survey
            began, stored = time.monotonic(), {origin.path for origin in current().tables.turns.origins().values()}
            for one in followers.values():
                one.survey(stored)
            until = began + max(_SURVEY_SECONDS, (time.monotonic() - began) / _SURVEY_SHARE)
            for places in noticed:
                for root, path in places:
                    followers[root].folder.look(path)
                try:
                    yield from filter(None, (one.round(current) for one in followers.values()))
                except _StoppedError:
                    return
                if time.monotonic() > until or any(one.folder.has_shifted for one in followers.values()):
                    break


def _notices_or_polling(
    roots: Sequence[Path], store: Path, stop: Event, told: set[str]
) -> Generator[set[tuple[Path, Path]], None, None]:
    """Where the system gives no notices, say so once, and end after some seconds so that the next survey comes soon."""
    try:
        yield from notices(roots, store, stop)
    except (OSError, RuntimeError) as error:
        if str(error) not in told:
            told.add(str(error))
            log.warning("Changes are not being notified (%s), so they are looked for every few seconds.", error)
        yield from islice(ticks(stop), int(_POLL_SECONDS / TICK_SECONDS))


class _Follower:
    """Brings the records of one folder up to date, a round of changes at a time."""

    def __init__(
        self, folder: FollowedFolder, describe: Describe | None, date_order: str | None, progress: OnProgress
    ) -> None:
        self.folder = folder
        self._describe, self._date_order, self._progress = describe, date_order, progress
        self._is_first, self._has_failed = True, False
        self._passed_over: list[FoundFile] = []
        self._away: set[Path] = set()
        self._arrivals: dict[Path, float] = {}
        self._claimed: set[Path] = set()
        self._exports: dict[Path, bool] = {}
        """Each export that names files beside it, and whether it lacks some."""

    def survey(self, stored: Collection[Path]) -> None:
        passed_over = self.folder.survey(stored)
        self._passed_over = passed_over if self._is_first else []

    def round(self, current: Callable[[], Workspace]) -> Report | None:
        """Index what is due, and return the report if there is news. A failure is a warning, and is tried again."""
        present, gone = self.folder.due()
        if not (present or gone or (self._is_first and self.folder.is_settled)):
            return None
        workspace, is_awaited = current(), self._is_first or self._has_failed
        try:
            with workspace.tables.writes.under_way():
                report = self._index(workspace, present, gone)
        except _StoppedError:
            raise
        except Exception as error:
            problem = f"Indexing the changes in {printable(self.folder.root)} failed, and will be tried again. {error}"
            log.warning(problem, exc_info=not isinstance(error, OmnimemError))
            self.folder.put_off([*present, *gone])
            report, self._has_failed = Report(warnings=[problem]), True
        else:
            self.folder.done([*present, *gone])
            self._has_failed = False
        self._is_first = False
        has_news = report.added or report.updated or report.removed or report.failed or report.warnings
        return report if is_awaited or has_news else None

    def _index(self, workspace: Workspace, present: list[Path], gone: list[Path]) -> Report:
        began, tables, folder = time.monotonic(), workspace.tables, self.folder
        folder.note_mounts(present)
        _remember_mounts(tables.store, folder.mounts)
        deleted, away = folder.sort_out(gone)
        paths = {*present, *self._undo_copies(tables, deleted)}
        paths |= folder.companions(path for path in deleted if not document_format(path))
        paths |= self._exports_naming(paths)
        files = [*self._passed_over, *map(self._admitted, sorted(paths))]
        is_few = not self._is_first and len(paths) <= _FEW_FILES
        changed = paths | deleted if is_few else None
        report, exports = index_files(*workspace, files, self._describe, self._progress, self._date_order, changed)
        _move_to_bin(tables, deleted, paths, report)
        self._note_exports(paths | deleted, exports.claimed, report.failed)
        self._passed_over = []
        self._arrivals |= {path: began for path in present if folder.is_new(path) and not self._is_first}
        self._away = {one for one in self._away if not any(one in path.parents for path in present)}
        for one in sorted(away - self._away):
            warn(report, f"{printable(one)} is gone, empty or unreadable, like an unplugged disk. Its records stay.")
        self._away |= away
        report.seconds = time.monotonic() - began
        return report

    def _admitted(self, path: Path) -> FoundFile:
        """Return a file, with a problem if a server may not read it: it may be a link that was made just now."""
        try:
            for check in path_checks.get():
                check(str(path))
        except OmnimemError as error:
            return FoundFile(self.folder.root, path, str(error))
        return FoundFile(self.folder.root, path)

    def _undo_copies(self, tables: Tables, deleted: Collection[Path]) -> list[Path]:
        """Withdraw the new and untouched turns of deleted files' copies, which were moves. Return the copies."""
        if not deleted:
            return []
        turns, earliest = tables.turns, time.monotonic() - _COPY_SECONDS
        self._arrivals = {path: when for path, when in self._arrivals.items() if when > earliest}
        origins = turns.origins(turns.made_from([*deleted, *self._arrivals]))
        originals = {
            one.digest: self._arrivals.get(one.path, earliest) for one in origins.values() if one.path in deleted
        }
        copies = {
            one.digest: key
            for key, one in origins.items()
            if one.digest in originals and one.path not in deleted and self._arrivals[one.path] > originals[one.digest]
        }
        with tables.store.locked():
            outlines = tables.knowledge.outlines(copies.values())
            keys = [key for key, one in outlines.items() if not one.pinned and len(turns.history(key)) == 1]
            withdraw(tables, keys)
        for key in keys:
            self.folder.again(origins[key].path)
        return [origins[key].path for key in keys]

    def _exports_naming(self, paths: Collection[Path]) -> set[Path]:
        """Return the exports that have one of the files as an attachment, or may be waiting for it."""
        others = [path for path in paths if path.suffix.lower() not in _NAMING_FILES]
        above = {folder for path in others for folder in path.parents}
        above_claimed = {folder for path in others if path in self._claimed for folder in path.parents}
        return {one for one, lacks in self._exports.items() if one.parent in (above if lacks else above_claimed)}

    def _note_exports(self, paths: set[Path], claimed: set[Path], failed: Sequence[Failure]) -> None:
        self._claimed = self._claimed - paths | claimed
        missing = [one.source for one in failed if one.missing]
        for path in paths:
            if path in claimed and path.suffix.lower() in _NAMING_FILES:
                self._exports[path] = any(source.startswith(printable(path)) for source in missing)
            else:
                self._exports.pop(path, None)


def _remember_mounts(store: Store, mounts: set[str]) -> None:
    """The next watch may begin while a disk is away, and find no trace of it."""
    if not mounts.issubset(store.setting(_MOUNTS) or ()):
        with store.transaction():
            store.set_setting(_MOUNTS, sorted(mounts.union(store.setting(_MOUNTS) or ())))


def _move_to_bin(tables: Tables, deleted: set[Path], indexed: set[Path], report: Report) -> None:
    """Remove the turns of the deleted files that have not turned up elsewhere, and of files that were overwritten."""
    turns, kept = tables.turns, set(report.ids)
    with tables.store.locked():
        origins = turns.origins(turns.made_from(deleted | indexed))
        ids = {one.key: one.id for one in turns.originals_with("key", origins, "")}
        vacated = deleted | {origins[key].path for key, id in ids.items() if id in kept}
        if keys := [key for key, id in ids.items() if id not in kept and origins[key].path in vacated]:
            turns.move(keys, BIN + tables.namespace)
            remove_rows(tables, keys)
            report.removed += [ids[key] for key in keys]
