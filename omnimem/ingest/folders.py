"""Index folders: store their exports, and keep one record for each other file, even when it is edited or moved."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from omnimem.base.errors import MediaError
from omnimem.base.files import FileInfo
from omnimem.base.places import POSITION_KEYS
from omnimem.base.storage import Link, Origin
from omnimem.base.times import parse_time
from omnimem.base.types import Attachment, Describe, Failure, OnProgress, Record, Report, quietly, warn
from omnimem.ingest.acquire import Acquired, Recognised, acquire
from omnimem.ingest.catalogue import STORING, revise
from omnimem.ingest.exports import store_export
from omnimem.ingest.identity.files import KnownFile, KnownFiles, Note, minhash_bands
from omnimem.ingest.indexer import Indexer, check_describe
from omnimem.ingest.publish import withdraw
from omnimem.ingest.records import add_many
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.export_reader import ExportReader
from omnimem.sources.exports import SourceTurn
from omnimem.sources.files import FileContent, read_files, text_digest
from omnimem.sources.folders import FoundFile, printable, walk


def index_paths(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    paths: Sequence[Path],
    describe: Describe | None,
    progress: OnProgress,
    date_order: str | None,
) -> Report:
    """Index all that is in or under the paths. An unreadable export is raised only if nothing else was there."""
    report, exports = index_files(tables, models, decoder, walk(paths), describe, progress, date_order)
    if exports.errors and not (report.ids or report.forgotten):
        raise exports.errors[0]
    return report


def index_files(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    files: Sequence[FoundFile],
    describe: Describe | None,
    progress: OnProgress,
    date_order: str | None,
    changed: Collection[Path] | None = None,
) -> tuple[Report, ExportReader]:
    """Index some of a walk's files, and return the report and what read the exports. `KnownFiles` takes `changed`."""
    check_describe(describe)
    began, report = time.monotonic(), Report()
    exports = ExportReader(date_order, tables.store.files.staging, report)
    keys = [key for one in exports.read(files) for key in store_export(tables, models, decoder, one, report, progress)]
    if keys:
        Indexer(tables, models, decoder, list(dict.fromkeys(keys)), report, progress).run(describe)
    if loose := [file for file in files if file.path not in exports.claimed]:
        updater, failed_before = _FileRecords(tables, models, decoder, report, changed), len(report.failed)
        add_many(tables, models, decoder, updater.turns(loose, progress), describe, _without_storing(progress), report)
        report.unchanged -= updater.revised
        report.updated += updater.revised
        _drop_empty(tables, report.failed[failed_before:], report)
    report.seconds = time.monotonic() - began
    return report, exports


class _FileRecords:
    """Makes a turn of each file, and brings the records that earlier runs made up to date. `revised` counts those."""

    def __init__(
        self, tables: Tables, models: Models, decoder: DecodePool, report: Report, changed: Collection[Path] | None
    ) -> None:
        self.revised = 0
        self._tables, self._decoder, self._report = tables, decoder, report
        self._known = KnownFiles(tables, models, decoder, changed)

    def turns(self, files: Sequence[FoundFile], progress: OnProgress) -> Iterator[SourceTurn]:
        """Yield the turns. A note with an unknown text waits until the other files have shown which folders moved."""
        waiting: dict[FoundFile, Note] = {}
        for content in read_files(files, self._recognise, self._report, progress):
            known = self._known.by_content(content.origin, content.info, content.text)
            if known or not content.origin.is_note or self._known.is_empty:
                yield from self._turn(content, known)
            else:
                waiting[content.file] = Note(content.origin, minhash_bands(content.text))
        placed = self._known.by_place([*waiting.values()])
        for content in read_files([*waiting], self._recognise, self._report, quietly):
            yield from self._turn(content, placed.get(content.file.path))

    def _recognise(self, paths: Sequence[Path]) -> list[FileInfo | MediaError]:
        with self._tables.store.files.staging() as staging:
            found = acquire(self._tables.store, self._decoder, [Attachment(one, copy=False) for one in paths], staging)
        return [one.info if isinstance(one, Acquired) else one for one in found]

    def _turn(self, content: FileContent, known: KnownFile | None) -> Iterator[SourceTurn]:
        """Yield a file's turn, unless it is empty or forgotten."""
        origin, name = content.origin, printable(content.file.path)
        media = [Recognised(origin.path, copy=False, info=content.info)] if content.info else []
        if known and known.key and known.origin:
            if record := self._update(known.key, known.origin, content):
                fields = record.speaker, record.session, record.metadata, record.id
                yield SourceTurn(record.text, media, None, *fields, origin=origin)
        elif content.info is None and not content.text.strip():
            self._report.skipped.append(Failure(name, "it is empty"))
        elif known:
            self._report.forgotten += 1
            if known.is_guess:
                warn(self._report, f"{name} is kept out, as a forgotten note that was edited. If it is new, rename it.")
        else:
            id = self._known.new_id(origin)
            yield SourceTurn(content.text, media, content.made_at, metadata=content.metadata, id=id, origin=origin)

    def _update(self, key: int, old: Origin, content: FileContent) -> Record | None:
        """Bring a record up to date with its file, and return it. None if it has been forgotten meanwhile."""
        new, store, turns = content.origin, self._tables.store, self._tables.turns
        with store.transaction() if old != new else nullcontext():
            if not (versions := turns.history(key)):
                return None
            changes = self._changes(versions, old, content) if old != new else {}
            if changes:
                revise(self._tables, versions[-1].id, changes)
            is_replaced = content.info is not None and old.digest != new.digest
            if is_replaced and content.info:
                store.files.register(content.info, new.path, staged=False)
                turns.relink(key, 0, Link(printable(new.path.name), None, str(new.path), False, content.info))
                turns.set_origin(key, new)
        self.revised += bool(changes or is_replaced or key in self._known.from_bin)
        return replace(versions[-1], **changes)

    def _changes(self, versions: list[Record], old: Origin, content: FileContent) -> dict[str, Any]:
        """Return the fields that the file has changed, keeping whatever else the user has corrected."""
        record, new, info = versions[-1], content.origin, content.info
        is_moved, is_edited = old.path != new.path, old.digest != new.digest
        changes: dict[str, Any] = {}
        metadata = record.metadata | ({"path": content.metadata["path"]} if is_moved else {})
        if info is None and is_edited:
            changes |= {"text": content.text, "at": content.made_at}
            if text_digest(record.text) not in (old.digest, new.digest):
                lost = f"{printable(new.path)} was edited, which undoes your correction of {record.id}."
                warn(self._report, f"{lost} That stays in its history; make it in the file to keep it.")
        elif info and replace(old, path=new.path) != new:  # its tags have changed, or are read better now
            if is_edited or _position(record) == _position(versions[0]):
                metadata = {name: one for name, one in metadata.items() if name not in POSITION_KEYS}
                metadata |= {name: one for name, one in content.metadata.items() if name in POSITION_KEYS}
            times = {version.at for version in versions}
            taken = info.taken_at and parse_time(info.taken_at, self._tables.store.zone)
            if taken and taken not in times and (not _is_time_of_saving(taken, info) if is_edited else len(times) == 1):
                changes["at"] = taken
        return changes | ({"metadata": metadata} if metadata != record.metadata or is_moved else {})


def _is_time_of_saving(stated: datetime, info: FileInfo) -> bool:
    """Whether a stated time is only when a program tagged the file, in any time zone."""
    return info.stamp is not None and abs(stated.timestamp() - info.stamp.modified / 10**9) < 24 * 3600


def _position(record: Record) -> list[Any]:
    return [record.metadata.get(name) for name in POSITION_KEYS]


def _drop_empty(tables: Tables, failed: list[Failure], report: Report) -> None:
    """Remove the records that have nothing in them because their file turned out to be damaged."""
    keys = [key for one in failed if one.id and (key := tables.turns.key_of(one.id))]
    for entry in tables.turns.entries(keys):
        if not entry.record.text and not entry.record.media:
            withdraw(tables, [entry.key])
            report.ids.remove(entry.record.id)
            report.added = max(0, report.added - 1)


def _without_storing(progress: OnProgress) -> OnProgress:
    """Hide the stage of storing: files are stored as they are read, which has a stage of its own."""
    return lambda stage, done, total: None if stage == STORING else progress(stage, done, total)
