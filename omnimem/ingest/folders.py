"""Index folders: a record for each file, which follows the file when it is edited or moved."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from pathlib import Path
from typing import Any

from omnimem.base.checks import checked_text
from omnimem.base.errors import InputError, MediaError
from omnimem.base.files import FileInfo, Stamp
from omnimem.base.limits import MAX_TEXT_CHARACTERS
from omnimem.base.storage import Link, Origin, Store
from omnimem.base.text_files import read_text
from omnimem.base.times import parse_time
from omnimem.base.types import Attachment, Describe, Failure, OnProgress, Record, Report, quietly, warn
from omnimem.ingest import catalogue, records
from omnimem.ingest.acquire import Recognised, acquire, printable
from omnimem.ingest.catalogue import STORING, FileTurn
from omnimem.ingest.exports import Exports
from omnimem.ingest.identity.files import Known, KnownFiles, Note, text_digest
from omnimem.ingest.identity.sketches import sketch
from omnimem.ingest.indexer import check_describe
from omnimem.ingest.publish import withdraw
from omnimem.media.jobs import Probe
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.folders import Found, has_media_name, walk

_BATCH_FILES = 128
_POSITION = ("latitude", "longitude")
_MAX_NOTE_BYTES = 4 * MAX_TEXT_CHARACTERS
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (MINYEAR + 1, MAXYEAR))


@dataclass(frozen=True)
class _Read:
    """A readable file: a note with its text, or media with what they are."""

    found: Found
    made_at: datetime | str
    text: str = ""
    info: FileInfo | None = None

    @property
    def origin(self) -> Origin:
        if self.info:
            return Origin(self.found.path, self.info.id, is_note=False, essence=self.info.essence)
        return Origin(self.found.path, text_digest(self.text), is_note=True)

    @property
    def media(self) -> list[Attachment]:
        return [Recognised(self.found.path, copy=False, info=self.info)] if self.info else []

    @property
    def metadata(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"path": printable(self.found.path.relative_to(self.found.root).as_posix())}
        if self.info and self.info.position:
            facts.update(zip(_POSITION, self.info.position, strict=True))
        return facts


def index_paths(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    paths: Sequence[Path],
    describe: Describe | None,
    progress: OnProgress,
    date_order: str | None,
) -> Report:
    """Chat exports come first, and take their attachments with them. A bad one is raised if nothing else is there."""
    check_describe(describe)
    began, report = time.monotonic(), Report()
    found = _each_once(walk(paths))
    exports = Exports(tables, models, decoder, date_order, report, progress)
    if loose := exports.index(found, describe):
        _index_files(tables, models, decoder, loose, describe, progress, report)
    if exports.refusals and not (report.ids or report.forgotten):
        raise exports.refusals[0]
    report.seconds = time.monotonic() - began
    return report


def _each_once(found: Iterable[Found]) -> list[Found]:
    """A file may be named twice, or be reached through a link too."""
    return list({one.path if one.problem else os.path.realpath(one.path): one for one in found}.values())


def _index_files(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    found: list[Found],
    describe: Describe | None,
    progress: OnProgress,
    report: Report,
) -> None:
    followed, earlier = _Records(tables, models, decoder, report), len(report.failed)
    records.add_many(
        tables, models, decoder, followed.turns(found, progress), describe, _without_storing(progress), report
    )
    report.unchanged -= followed.revised
    report.updated += followed.revised
    _drop_empty(tables, report.failed[earlier:], report)


def _read_all(
    store: Store, decoder: DecodePool, found: list[Found], report: Report, progress: OnProgress
) -> Iterator[_Read]:
    for start in range(0, len(found), _BATCH_FILES):
        progress("Reading files", start, len(found))
        batch = found[start : start + _BATCH_FILES]
        media = [one for one in batch if not one.problem and not one.is_note]
        with store.files.staging() as staging:
            results = acquire(store, decoder, [Attachment(one.path, copy=False) for one in media], staging)
        recognised = dict(zip(media, results, strict=True))
        for one in batch:
            result, name = recognised.get(one), printable(one.path)
            if one.problem:
                report.skipped.append(Failure(name, one.problem))
            elif isinstance(result, MediaError) and not has_media_name(one.path):
                report.skipped.append(Failure(name, "it is neither media, a .txt or .md file, nor a chat export"))
            elif isinstance(result, MediaError):
                report.failed.append(Failure(name, str(result)))
            elif result is not None:
                yield from _dated(one, report, info=result.info)
            else:
                try:
                    yield from _dated(one, report, checked_text(read_text(one.path, _MAX_NOTE_BYTES), "It"))
                except InputError as error:
                    yield from _as_media(decoder, one, printable(str(error)), report)
    progress("Reading files", len(found), len(found))


def _as_media(decoder: DecodePool, note: Found, problem: str, report: Report) -> Iterator[_Read]:
    """A note that is not text may be a picture under the wrong name."""
    [found] = decoder.collect([Probe(note.path)])
    if isinstance(found, MediaError):
        report.failed.append(Failure(printable(note.path), problem))
    else:
        yield from _dated(note, report, info=found[0])


def _dated(found: Found, report: Report, text: str = "", info: FileInfo | None = None) -> Iterator[_Read]:
    """A file with the time that it states, or else the time of its last change."""
    if info and info.taken_at:
        yield _Read(found, info.taken_at, text, info)
        return
    try:
        seconds = ((info and info.stamp) or Stamp.of(found.path)).modified / 10**9
    except OSError as error:
        report.failed.append(Failure(printable(found.path), f"it went away while it was being read ({error.strerror})"))
        return
    if _EARLIEST <= seconds < _LATEST:
        yield _Read(found, datetime.fromtimestamp(seconds, UTC), text, info)
    else:
        report.failed.append(Failure(printable(found.path), "its modification time is no date; set it with `touch`"))


class _Records:
    """Makes a turn of each file, and brings the records that earlier runs made up to date."""

    def __init__(self, tables: Tables, models: Models, decoder: DecodePool, report: Report) -> None:
        self.revised = 0
        self._tables, self._models, self._decoder = tables, models, decoder
        self._report = report
        self._known = KnownFiles(tables, models, decoder)

    def turns(self, found: list[Found], progress: OnProgress) -> Iterator[FileTurn]:
        """A note that is not known by its content waits until the other files have shown which folders moved."""
        waiting: dict[Found, Note] = {}
        for read in _read_all(self._tables.store, self._decoder, found, self._report, progress):
            known = self._known.by_content(read.origin, read.info, read.text)
            if known or read.info or self._known.is_empty:
                yield from self._turn(read, known)
            else:
                waiting[read.found] = Note(read.origin, sketch(read.text))
        placed = self._known.by_place([*waiting.values()])
        for read in _read_all(self._tables.store, self._decoder, [*waiting], self._report, quietly):
            yield from self._turn(read, placed.get(read.found.path))

    def _turn(self, read: _Read, known: Known | None) -> Iterator[FileTurn]:
        if known and known.key and known.origin:
            yield from self._followed(known.key, known.origin, read)
        elif read.info is None and not read.text.strip():
            self._report.skipped.append(Failure(printable(read.found.path), "it is empty"))
        elif known:
            self._report.forgotten += 1
            if known.is_guess:
                name = printable(read.found.path)
                warn(self._report, f"{name} is kept out, as a forgotten note that was edited. If it is new, rename it.")
        else:
            origin = read.origin
            id = self._new_id(origin)
            yield FileTurn(read.text, read.media, read.made_at, metadata=read.metadata, id=id, origin=origin)

    def _followed(self, key: int, old: Origin, read: _Read) -> Iterator[FileTurn]:
        """Bring a record up to date with its file, keeping whatever else the user has changed."""
        new = read.origin
        with self._tables.store.transaction() if old != new else nullcontext():
            if not (versions := self._tables.turns.history(key)):
                return  # forgotten meanwhile
            record = versions[-1]
            changes = self._changes(versions, old, read) if old != new else {}
            if changes:
                catalogue.revise(self._tables, record.id, changes)
            is_replaced = not new.is_note and old.digest != new.digest
            if is_replaced and read.info:
                self._tables.store.files.register(read.info, new.path, staged=False)
                self._tables.turns.relink(key, 0, Link(printable(new.path.name), None, str(new.path), False, read.info))
                self._tables.turns.set_origin(key, new)
        self.revised += bool(changes or is_replaced)
        text, metadata = changes.get("text", record.text), changes.get("metadata", record.metadata)
        yield FileTurn(text, read.media, None, record.speaker, record.session, metadata, record.id, new)

    def _changes(self, versions: list[Record], old: Origin, read: _Read) -> dict[str, Any]:
        record, new, facts = versions[-1], read.origin, read.metadata
        changes: dict[str, Any] = {}
        metadata = record.metadata | ({"path": facts["path"]} if old.path != new.path else {})
        if read.info is None and old.digest != new.digest:
            changes |= {"text": read.text, "at": read.made_at}
            if text_digest(record.text) not in (old.digest, new.digest):
                lost = f"{printable(new.path)} was edited, which undoes your correction of {record.id}."
                warn(self._report, f"{lost} That stays in its history; make it in the file to keep it.")
        elif read.info and replace(old, path=new.path) != new:  # its tags have changed, or are read better now
            if old.digest != new.digest or _position(record) == _position(versions[0]):
                metadata = {name: one for name, one in metadata.items() if name not in _POSITION}
                metadata |= {name: facts[name] for name in _POSITION if name in facts}
            times = {version.at for version in versions}
            taken = read.info.taken_at and parse_time(read.info.taken_at, self._tables.store.zone)
            is_edited = old.digest != new.digest
            if taken and taken not in times and (not _is_time_of_saving(taken, read) if is_edited else len(times) == 1):
                changes["at"] = taken
        return changes | ({"metadata": metadata} if metadata != record.metadata or old.path != new.path else {})

    def _new_id(self, origin: Origin) -> str:
        """The same in two runs at once. The first choice may belong to a file that has since moved away."""
        id = f"file-{text_digest(printable(origin.path) + origin.digest)[:16]}"
        while self._tables.turns.key_of(id) in self._known.keys or self._tables.marks.is_forgotten(id):
            id = f"file-{text_digest(id)[:16]}"
        return id


def _is_time_of_saving(stated: datetime, read: _Read) -> bool:
    """A program that tags a file may write into it when it did so, in any time zone."""
    stamp = read.info.stamp if read.info else None
    return stamp is not None and abs(stated.timestamp() - stamp.modified / 10**9) < 24 * 3600


def _position(record: Record) -> list[Any]:
    return [record.metadata.get(name) for name in _POSITION]


def _drop_empty(tables: Tables, failed: list[Failure], report: Report) -> None:
    """A file that turned out to be damaged leaves a record with nothing in it."""
    keys = [key for one in failed if one.id and (key := tables.turns.key_of(one.id))]
    for entry in tables.turns.entries(keys):
        if not entry.record.text and not entry.record.media:
            withdraw(tables, [entry.key])
            report.ids.remove(entry.record.id)
            report.added = max(0, report.added - 1)


def _without_storing(progress: OnProgress) -> OnProgress:
    """Files are stored as they are read, which has a stage of its own."""
    return lambda stage, done, total: None if stage == STORING else progress(stage, done, total)
