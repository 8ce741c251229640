"""Index folders: store their exports, and keep one record for each other file, even when it is edited or moved."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from omnimem.base.storage import Link, Origin
from omnimem.base.times import DATE_SOURCE
from omnimem.base.types import Attachment, Describe, Failure, OnProgress, Record, Report, quietly, warn
from omnimem.ingest.acquire import Recognised, name_of, recognise, source_of
from omnimem.ingest.catalogue import STORING
from omnimem.ingest.exports import store_export
from omnimem.ingest.identity.files import KnownFile, KnownFiles, Note, minhash_bands
from omnimem.ingest.indexer import Indexer, check_describe, stored_already
from omnimem.ingest.publish import withdraw
from omnimem.ingest.records import add_many
from omnimem.ingest.revision import Revision
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.export_reader import ExportReader
from omnimem.sources.exports import SourceTurn
from omnimem.sources.files import FileContent, FileReader, joined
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
    exports = ExportReader(date_order, tables.store.files.staging, report, decoder, tables.store.zone)
    keys = [key for one in exports.read(files) for key in store_export(tables, models, decoder, one, report, progress)]
    exported = Indexer(tables, models, decoder, list(dict.fromkeys(keys)), report, progress)
    if keys:
        with stored_already():
            exported.perceive()
    if loose := [file for file in files if file.path not in exports.claimed]:
        updater, failed_before = _FileRecords(tables, models, decoder, report, changed), len(report.failed)
        turns = updater.turns(loose, exports.claimed, progress)
        add_many(tables, models, decoder, turns, describe, _without_storing(progress), report)
        report.unchanged -= updater.revised
        report.updated += updater.revised
        drop_empty(tables, report.failed[failed_before:], report)
    exported.describe(describe)  # which is slow, so it waits until all files are searchable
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

    def turns(
        self, files: Sequence[FoundFile], claimed: Collection[Path], progress: OnProgress
    ) -> Iterator[SourceTurn]:
        """Yield the turns. A note with an unknown text waits until the other files have shown which folders moved."""
        waiting: dict[FoundFile, Note] = {}
        reader = FileReader(files, claimed, partial(recognise, self._tables.store, self._decoder), self._report)
        for contents in reader.read(reader.groups, progress):
            for content, known in self._identified(contents):
                if known or not content.origin.is_note or self._known.is_empty:
                    yield from self._turn(content, known)
                else:
                    format = content.info.format if content.info else None
                    waiting[content.file] = Note(content.origin, minhash_bands(content.text), format)
        placed = self._known.by_place([*waiting.values()])
        for [content] in reader.read([[file] for file in waiting], quietly):
            yield from self._turn(content, placed.get(content.file.path))

    def _identified(self, contents: Sequence[FileContent]) -> Iterator[tuple[FileContent, KnownFile | None]]:
        """Yield the files of one shot as one, with what is known of it. Those that have a record each stay apart."""
        pairs = [(one, self._by_content(one)) for one in contents]
        if not (stored := [(one, known, known.key) for one, known in pairs if known and known.key]):
            former = (self._known.by_companion(one.origin) for one in contents if one.info)
            yield joined(contents), next(filter(None, chain(former, (known for _, known in pairs))), None)
            return
        (first, its, key), *others = stored
        links = self._links(key)[1:] if len(contents) > 1 else []
        held = {link.file.id for link in links if link.file} - {one.origin.digest for one, _, _ in others}
        yield joined([one for one, known in pairs if one is first or not known or one.origin.digest in held]), its
        yield from ((one, known) for one, known, _ in others)

    def _by_content(self, content: FileContent) -> KnownFile | None:
        origins = [content.origin, *(replace(content.origin, digest=one) for one in [content.whole_digest] if one)]
        return next(filter(None, (self._known.by_content(one, content.info, content.text) for one in origins)), None)

    def _turn(self, content: FileContent, known: KnownFile | None) -> Iterator[SourceTurn]:
        """Yield a file's turn, unless it is empty or forgotten."""
        origin, name = content.origin, printable(content.file.path)
        members = (one for one in (content, *content.companions) if one.info)
        media = [*(Recognised(one.file.path, copy=False, info=one.info) for one in members), *content.pictures]
        is_empty = content.info is None and not content.text.strip()
        if known and not known.key and not is_empty:
            self._report.forgotten += 1
            if known.is_guess:
                remedy = "If it is new, store it with `omnimem add`."
                warn(self._report, f"{name} is kept out, as a forgotten file that was edited. {remedy}")
            return
        if content.warning:
            warn(self._report, content.warning)
        if known and known.key and known.origin:
            if record := self._update(known.key, known.origin, content, media):
                fields = record.speaker, record.session, record.metadata, record.id
                yield SourceTurn(record.text, media, None, *fields, origin=origin)
        elif is_empty:
            self._report.skipped.append(Failure(name, "it is empty"))
        else:
            source, at = next(iter(content.dates(self._tables.store.zone).items()))
            metadata, id = content.metadata | {DATE_SOURCE: source}, self._known.new_id(origin)
            yield SourceTurn(content.words, media, at, metadata=metadata, id=id, origin=origin)

    def _update(self, key: int, old: Origin, content: FileContent, media: Sequence[Attachment]) -> Record | None:
        """Bring a record up to date with its file, and return it. None if it has been forgotten meanwhile."""
        new, store, turns = content.origin, self._tables.store, self._tables.turns
        if not (versions := turns.history(key)):
            return None
        is_replaced = content.info is not None and old.digest != new.digest
        is_relinked = not self._has(key, media)
        if old == new and not is_relinked and not Revision(self._tables, versions, old, content).changes():
            self.revised += key in self._known.from_bin
            return versions[-1]
        with store.transaction():
            if not (versions := turns.history(key)):
                return None
            revision = Revision(self._tables, versions, old, content)
            changes = revision.apply(key, self._report)
            if is_replaced and content.info:
                store.files.register(content.info, new.path, staged=False)
                turns.relink(key, 0, Link(printable(new.path.name), None, str(new.path), False, content.info))
            turns.set_origin(key, new)
            awaits_files = is_relinked and self._make_room(key, media, start=int(content.info is not None))
        is_moved = old.path != new.path or key in self._known.from_bin
        self.revised += bool(changes or is_replaced or is_relinked or is_moved) and not awaits_files
        return replace(versions[-1], **changes)

    def _has(self, key: int, media: Sequence[Attachment]) -> bool:
        """Whether a turn has just these files. A note's pictures are named by their content."""
        links = self._links(key)
        return len(links) == len(media) and all(map(_is_link_to, links, media))

    def _make_room(self, key: int, media: Sequence[Attachment], start: int) -> bool:
        """Leave a turn waiting for its media from a position on, which storing it attaches. Return whether it waits."""
        turns, links = self._tables.turns, self._links(key)
        turns.unlink(key, len(media))
        lacking = [at for at in range(start, len(media)) if at >= len(links) or not _is_link_to(links[at], media[at])]
        for at in lacking:
            turns.relink(key, at, Link(name_of(media[at]), None, source_of(media[at]), media[at].copy))
        if not lacking and media:
            turns.relink(key, 0, self._links(key)[0])  # which removes what was derived from the files that are gone
        return bool(lacking)

    def _links(self, key: int) -> list[Link]:
        return [link for entry in self._tables.turns.entries([key]) for link in entry.links]


def _is_link_to(link: Link, item: Attachment) -> bool:
    return link.file == item.info if isinstance(item, Recognised) else link.name == item.name


def drop_empty(tables: Tables, failed: list[Failure], report: Report) -> None:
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
