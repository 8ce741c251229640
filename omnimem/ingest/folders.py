"""Index folders: a record for each file, which follows the file when it is edited or moved."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from pathlib import Path
from typing import Any

from omnimem.errors import InputError, MediaError
from omnimem.ingest import operations
from omnimem.ingest.acquire import Recognised, acquire, printable
from omnimem.ingest.checks import checked_text
from omnimem.ingest.exports import Exports
from omnimem.ingest.indexer import check_describe
from omnimem.ingest.intake import STORING, FileTurn
from omnimem.ingest.publish import withdraw
from omnimem.limits import MAX_TEXT_CHARACTERS
from omnimem.media.items import FileInfo, Stamp
from omnimem.media.jobs import Probe
from omnimem.sources.folder import Found, walk
from omnimem.sources.text import read_text
from omnimem.storage import Origin
from omnimem.types import Attachment, Describe, Failure, OnProgress, Report, warn
from omnimem.workspace import Workspace

_BATCH_FILES = 128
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
        return Origin(self.found.path, self.info.id if self.info else _digest(self.text), is_note=self.info is None)

    @property
    def media(self) -> list[Attachment]:
        return [Recognised(self.found.path, copy=False, info=self.info)] if self.info else []

    @property
    def metadata(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"path": printable(self.found.path.relative_to(self.found.root).as_posix())}
        if self.info and self.info.position:
            facts["latitude"], facts["longitude"] = self.info.position
        return facts


def index_paths(
    workspace: Workspace, paths: Sequence[Path], describe: Describe | None, progress: OnProgress, date_order: str | None
) -> Report:
    """Chat exports come first, and take their attachments with them. A bad one is raised if nothing else is there."""
    check_describe(describe)
    began, report = time.monotonic(), Report()
    found = list({one.path: one for one in walk(paths)}.values())
    exports = Exports(workspace, date_order, report, progress)
    if loose := exports.index(found, describe):
        _index_files(workspace, loose, describe, progress, report)
    if exports.refusals and not (report.ids or report.forgotten):
        raise exports.refusals[0]
    report.seconds = time.monotonic() - began
    return report


def _index_files(
    workspace: Workspace, found: list[Found], describe: Describe | None, progress: OnProgress, report: Report
) -> None:
    records, earlier = _Records(workspace, report), len(report.failed)
    turns = (turn for read in _read_all(workspace, found, report, progress) if (turn := records.turn_for(read)))
    operations.add_many(workspace, turns, describe, _without_storing(progress), report)
    report.unchanged -= records.revised
    report.updated += records.revised
    _drop_empty(workspace, report.failed[earlier:], report)


def _read_all(workspace: Workspace, found: list[Found], report: Report, progress: OnProgress) -> Iterator[_Read]:
    for start in range(0, len(found), _BATCH_FILES):
        progress("Reading files", start, len(found))
        batch = found[start : start + _BATCH_FILES]
        media = [one for one in batch if not one.problem and not one.is_note]
        with workspace.store.files.staging() as staging:
            results = acquire(workspace, [Attachment(one.path, copy=False) for one in media], staging)
        recognised = dict(zip(media, results, strict=True))
        for one in batch:
            result, name = recognised.get(one), printable(one.path)
            if one.problem:
                report.skipped.append(Failure(name, one.problem))
            elif isinstance(result, MediaError) and not one.claims_to_be_media:
                report.skipped.append(Failure(name, "it is neither media, a .txt or .md file, nor a chat export"))
            elif isinstance(result, MediaError):
                report.failed.append(Failure(name, str(result)))
            elif result is not None:
                yield from _dated(one, report, info=result.info)
            else:
                try:
                    yield from _dated(one, report, checked_text(read_text(one.path, _MAX_NOTE_BYTES), "It"))
                except InputError as error:
                    yield from _as_media(workspace, one, printable(str(error)), report)
    progress("Reading files", len(found), len(found))


def _as_media(workspace: Workspace, note: Found, problem: str, report: Report) -> Iterator[_Read]:
    """A note that is not text may be a picture under the wrong name."""
    [found] = workspace.pool.collect([Probe(note.path)])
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
    """The records that earlier runs made of files, to be found again by place or by content."""

    def __init__(self, workspace: Workspace, report: Report) -> None:
        self.revised = 0
        self._workspace = workspace
        self._report = report
        self._unclaimed = workspace.turns.origins()
        self._keys = set(self._unclaimed)
        self._by_clue: defaultdict[Path | str, list[int]] = defaultdict(list)
        for key, origin in self._unclaimed.items():
            self._by_clue[origin.path].append(key)
            self._by_clue[origin.digest].append(key)

    def turn_for(self, read: _Read) -> FileTurn | None:
        origin = read.origin
        if (key := self._key_of(origin)) is not None:
            return self._followed(key, read)
        if read.info is None and not read.text.strip():
            self._report.skipped.append(Failure(printable(origin.path), "it is empty"))
        elif any(map(self._workspace.turns.is_forgotten, origin.marks)):
            self._report.forgotten += 1
            if self._workspace.turns.is_forgotten(origin.whole):  # a note that was moved, and may be edited here
                self._workspace.turns.keep_out(origin)
        else:
            return FileTurn(
                read.text, read.media, read.made_at, metadata=read.metadata, id=self._new_id(origin), origin=origin
            )
        return None

    def _key_of(self, origin: Origin) -> int | None:
        """A note is the same note when it is edited. Another photo under an old name is a new photo."""
        here, alike = (
            {key: self._unclaimed[key] for key in self._by_clue[clue] if key in self._unclaimed}
            for clue in (origin.path, origin.digest)
        )
        same = (key for key, old in here.items() if key in alike or (origin.is_note and old.is_note))
        moved = (key for key, old in alike.items() if not old.path.exists())
        return next(same, None) or next(moved, None)

    def _followed(self, key: int, read: _Read) -> FileTurn | None:
        """Bring a record up to date with its file, keeping whatever else the user has changed."""
        old, new = self._unclaimed.pop(key), read.origin
        for entry in self._workspace.turns.entries([key]):
            record = entry.record
            changes: dict[str, Any] = {}
            if old.path != new.path:
                changes["metadata"] = {**record.metadata, "path": read.metadata["path"]}
            if old.digest != new.digest:
                changes |= {"text": read.text, "at": read.made_at}
                if _digest(record.text) not in (old.digest, new.digest):
                    lost = f"{printable(new.path)} was edited, which undoes your correction of {record.id}."
                    warn(self._report, f"{lost} That stays in its history; make it in the file to keep it.")
            if changes:
                operations.revise(self._workspace, record.id, changes)
                self.revised += 1
            text, metadata = changes.get("text", record.text), changes.get("metadata", record.metadata)
            return FileTurn(text, read.media, None, record.speaker, record.session, metadata, record.id, new)
        return None

    def _new_id(self, origin: Origin) -> str:
        """The same in two runs at once. The first choice may belong to a file that has since moved away."""
        turns, id = self._workspace.turns, f"file-{_digest(printable(origin.path) + origin.digest)[:16]}"
        while turns.key_of(id) in self._keys or turns.is_forgotten(id):
            id = f"file-{_digest(id)[:16]}"
        return id


def _drop_empty(workspace: Workspace, failed: list[Failure], report: Report) -> None:
    """A file that turned out to be damaged leaves a record with nothing in it."""
    keys = [key for one in failed if one.id and (key := workspace.turns.key_of(one.id))]
    for entry in workspace.turns.entries(keys):
        if not entry.record.text and not entry.record.media:
            withdraw(workspace, [entry.key], tombstone=False)
            report.ids.remove(entry.record.id)
            report.added = max(0, report.added - 1)


def _without_storing(progress: OnProgress) -> OnProgress:
    """Files are stored as they are read, which has a stage of its own."""
    return lambda stage, done, total: None if stage == STORING else progress(stage, done, total)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
