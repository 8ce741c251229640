"""Index a folder that was uploaded and will be gone: as `index` reads it, but the store takes each file for its own.

A file is known by its content alone. Its name says nothing of where it came from, so a namesake is never an edit.
"""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from omnimem.base.disk import sha256
from omnimem.base.storage import Link
from omnimem.base.times import DATE_SOURCE
from omnimem.base.types import Describe, Failure, OnProgress, Report, Turn, quietly, warn
from omnimem.ingest.acquire import Staged, acquire, recognise
from omnimem.ingest.catalogue import TurnWriter
from omnimem.ingest.exports import store_export
from omnimem.ingest.folders import drop_empty
from omnimem.ingest.identity.files import is_kept_out
from omnimem.ingest.indexer import Indexer
from omnimem.ingest.revision import Revision
from omnimem.ingest.uploads import ids_of
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.export_reader import ExportReader
from omnimem.sources.files import FileContent, FileReader, joined
from omnimem.sources.folders import printable, walk


def index_dropped(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    root: Path,
    describe: Describe | None,
    date_order: str | None,
    progress: OnProgress,
) -> Report:
    """Index what is in `root`, and use it up. The report names each file by its path in there."""
    began, report, store = time.monotonic(), Report(), tables.store
    files = walk(sorted(root.iterdir()))
    exports = ExportReader(date_order, store.files.staging, report, decoder, store.zone)
    keys: list[int] = []
    with tables.writes.under_way():
        for export in exports.read(files):
            keys += store_export(tables, models, decoder, export, report, progress, uploaded_to=root)
        loose = [file for file in files if file.path not in exports.claimed]
        reader = FileReader(loose, exports.claimed, partial(recognise, store, decoder), report)
        shots, writer = _Shots(tables, decoder, report), TurnWriter(tables, decoder, report)
        writer.store((turn for shot in reader.read(reader.groups, progress) for turn in shots.turn(shot)), quietly)
        writer.store(shots.copies(), quietly)
        keys, report.ids = [*dict.fromkeys(keys + writer.keys + shots.known)], [*dict.fromkeys(report.ids)]
        Indexer(tables, models, decoder, keys, report, progress).run(describe)
        drop_empty(tables, [one for one in report.failed if one.id in shots.ids], report)
    report.seconds = time.monotonic() - began
    return _relative(report, root)


class _Shots:
    """Makes a turn of each new file or shot. `known` has the keys of the others, which may be unfinished."""

    def __init__(self, tables: Tables, decoder: DecodePool, report: Report) -> None:
        self.known: list[int] = []
        self.ids: set[str] = set()
        self._copies: list[Sequence[FileContent]] = []
        self._tables, self._decoder, self._report = tables, decoder, report

    def turn(self, shot: Sequence[FileContent]) -> Iterator[Turn]:
        first, report = shot[0], self._report
        if not (first.info or first.text.strip()):
            report.skipped.append(Failure(printable(first.file.path), "it is empty"))
            return
        id, was_forgotten = self._id(first)
        others = [one for one in shot[1:] if not (self._holders(one) or self._is_forgotten(one))]
        content = replace(joined(shot), companions=others)
        if key := self._tables.turns.key_of(id):
            self.ids.add(id)
            self._complete(key, content, is_own=True)
        elif holders := self._holders(first):
            self._complete(holders[0], replace(content, companions=()), is_own=False)
            yield from self.turn(others) if others else ()
        elif was_forgotten or self._is_forgotten(first):
            report.forgotten += 1
        elif id in self.ids:
            self._copies.append(shot)
        else:
            self.ids.add(id)
            if content.warning:
                warn(report, content.warning)
            source, at = next(iter(content.dates(self._tables.store.zone).items()))
            media = [*(_staged(one) for one in (content, *others) if one.info), *content.pictures]
            yield Turn(content.words, media, at, metadata=content.metadata | {DATE_SOURCE: source}, id=id)

    def copies(self) -> Iterator[Turn]:
        """Go through the files whose like was still on its way into the store. Call it once those are stored."""
        for shot in [*self._copies]:
            yield from self.turn(shot)

    def _id(self, content: FileContent) -> tuple[str, bool]:
        """Return the id that the file has if it is uploaded by itself, and whether an earlier one was forgotten."""
        digest = bytes.fromhex(content.info.id if content.info else sha256(content.file.path))
        ids = enumerate(ids_of(Turn(), [digest]))
        return next((id, number > 0) for number, id in ids if not self._tables.marks.is_forgotten(id))

    def _is_forgotten(self, content: FileContent) -> bool:
        return is_kept_out(self._tables, content.origin) or self._id(content)[1]

    def _holders(self, content: FileContent) -> list[int]:
        """Return the keys of the turns that have this file, however they came by it."""
        turns, digest = self._tables.turns, content.origin.digest
        return [*turns.versions(turns.having(digest) if content.info else turns.made_from((), digest))]

    def _complete(self, key: int, content: FileContent, is_own: bool) -> None:
        """Keep a copy of a known file. A turn that `is_own` was made of its upload, and takes what came with it now."""
        store, turns = self._tables.store, self._tables.turns
        members = [one for one in (content, *content.companions) if one.info]
        with store.files.staging() as staging, store.transaction():
            if not (entries := turns.entries([key])):
                self._report.forgotten += 1
                return
            entry, is_updated = entries[0], False
            for at, member in enumerate(members):
                [found] = acquire(store, self._decoder, [item := _staged(member)], staging)
                assert not isinstance(found, Exception)
                store.files.register(found.info, found.path, found.staged)
                if at:
                    turns.relink(key, len(entry.links) + at - 1, Link(str(item.name), None, None, True, found.info))
                    is_updated = True
            if is_own and (content.sidecar or is_updated):
                revision = Revision(self._tables, turns.history(key), content.origin, content)
                is_updated |= bool(revision.apply(key, self._report))
        self._report.updated += is_updated
        self._report.unchanged += not is_updated
        self._report.ids.append(entry.record.id)
        self.known.append(key)


def _staged(content: FileContent) -> Staged:
    assert content.info is not None
    return Staged(b"", name=printable(content.file.path.name), path=content.file.path, info=content.info)


def _relative(report: Report, root: Path) -> Report:
    def short(text: str) -> str:
        return text.replace(f"{printable(root)}{os.sep}", "")

    failed, skipped = (
        [replace(one, source=short(one.source), reason=short(one.reason)) for one in some]
        for some in (report.failed, report.skipped)
    )
    return replace(report, failed=failed, skipped=skipped, warnings=[*map(short, report.warnings)])
