"""Store an export's turns: add the new ones, and bring the others up to date."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from omnimem.base.disk import writing_in
from omnimem.base.errors import InputError, MediaError, MissingMediaError
from omnimem.base.storage import Link
from omnimem.base.types import Attachment, Failure, OnProgress, Record, Report
from omnimem.ingest.acquire import Acquired, acquire, plain_suffix, report_damage
from omnimem.ingest.batching import by_size
from omnimem.ingest.catalogue import insert, revise, store_origin_and_pin
from omnimem.ingest.identity import Identified, chats, lines
from omnimem.ingest.publish import withdraw
from omnimem.ingest.series import cancel_unlisted, note_listed, store_series
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.exports import AttachedFile, Export, Revision, Series, SourceTurn
from omnimem.sources.folders import has_media_name, printable
from omnimem.sources.speakers import comparable
from omnimem.sources.widgets import without_widgets

_STAGE = "Storing messages"
_BATCH_TURNS, _BATCH_BYTES = 256, 32 << 20


def store_export(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    export: Export,
    report: Report,
    progress: OnProgress,
    uploaded_to: Path | None = None,
) -> list[int]:
    """Store an export's turns and tombstones, and return the keys of the turns, which are still to be indexed.

    A folder that it was `uploaded_to` will be gone, so its files are copied, and it is known by its path in there.
    """
    if export.tombstones:
        tables.marks.add_tombstones(export.tombstones)
    if export.id_scope == "global" or not export.turns:
        turns = list(map(Identified, export.turns))
    elif export.id_scope == "file":
        turns = lines.identify(tables, models, export.turns, export.path)
    else:
        turns = chats.identify(tables, export.turns)
    writer = _ExportWriter(tables, decoder, export, report, copies=export.bundle.is_zipped or bool(uploaded_to))
    for start in range(0, len(turns), _BATCH_TURNS):
        progress(_STAGE, start, len(turns))
        writer.store(batch := turns[start : start + _BATCH_TURNS])
        progress(_STAGE, start + len(batch), len(turns))
    listed: dict[str, Revision] = {}
    failed_before = len(report.failed)
    for items in by_size(export.stream, _size, _BATCH_TURNS, _BATCH_BYTES):
        writer.store([Identified(one) for one in items if isinstance(one, SourceTurn)])
        writer.store_series(series := [one for one in items if isinstance(one, Series)])
        listed |= {one.session: one.revision for one in series if one.is_listed}
        progress(_STAGE, len(writer.keys), len(writer.keys))
    if listed and len(report.failed) == failed_before:
        path = export.path.relative_to(uploaded_to) if uploaded_to else export.path
        with tables.store.transaction():
            writer.keys += cancel_unlisted(tables, path, listed, report)
    return writer.keys


def _size(item: SourceTurn | Series) -> int:
    turns = item.turns if isinstance(item, Series) else [item]
    return sum(len(turn.text) + sum(len(file.content or b"") for file in turn.files) for turn in turns)


class _ExportWriter:
    """Unlike `catalogue.TurnWriter`, it takes other text under a known id for an edit, and not for a conflict."""

    def __init__(self, tables: Tables, decoder: DecodePool, export: Export, report: Report, copies: bool) -> None:
        self.keys: list[int] = []
        self._tables, self._decoder, self._export, self._report = tables, decoder, export, report
        self._turns, self._copies = tables.turns, copies
        self._acquired: dict[str, Acquired | MediaError] = {}
        self._registered: set[str] = set()

    def store(self, batch: Sequence[Identified]) -> None:
        lacking = [self._lacking_files(one.turn) for one in batch]
        with self._tables.store.files.staging() as staging:
            self._acquire({file.member: file.content for files in lacking for file in files if file.member}, staging)
            with self._tables.store.transaction():
                for one, files in zip(batch, lacking, strict=True):
                    self._store_one(one, files)

    def store_series(self, batch: Sequence[Series]) -> None:
        gone: list[int] = []
        with self._tables.store.transaction():
            for series in batch:
                kept, dropped = store_series(self._tables, series, self._report)
                note_listed(self._tables, series, kept)
                self.keys += kept
                gone += dropped
        if gone:
            withdraw(self._tables, gone)

    def _lacking_files(self, turn: SourceTurn) -> list[AttachedFile]:
        """Return the files to read. Exports number them afresh, so names count only where a turn has just some."""
        if not turn.files or self._tables.marks.is_forgotten(id := str(turn.id)):
            return []
        held = [link for link in self._links(self._turns.key_of(id)) if self._is_held(link)]
        if len(held) >= len(turn.files):
            return []
        return [file for file in turn.files if printable(file.name) not in {link.name for link in held}]

    def _links(self, key: int | None) -> list[Link]:
        return [link for entry in self._turns.entries([key] if key else []) for link in entry.links]

    def _is_held(self, link: Link) -> bool:
        """Whether the store has a file, whole. One that lies in a folder is copied once its zip is given."""
        if link.file is None or link.file.damage or self._tables.store.files.locate(link.file.id) is None:
            return False
        return link.copy or not self._copies

    def _acquire(self, members: Mapping[str, bytes | None], staging: Path) -> None:
        self._acquired, self._registered, paths = {}, set(), {}
        for number, member in enumerate(sorted(members)):
            paths[member] = target = staging / f"{number}{plain_suffix(member)}"
            try:
                if (content := members[member]) is None:
                    paths[member] = self._export.bundle.attachment(member, target)
                else:
                    with writing_in(staging):
                        target.write_bytes(content)
            except MediaError as error:
                del paths[member]
                self._acquired[member] = _RefusedError(str(error))
        if items := [Attachment(path, copy=self._copies and path.parent != staging) for path in paths.values()]:
            self._acquired.update(zip(paths, acquire(self._tables.store, self._decoder, items, staging), strict=True))

    def _store_one(self, identified: Identified, files: list[AttachedFile]) -> None:
        identified = self._in_thread(identified)
        turn = identified.turn
        try:
            versions = turn.versions(self._tables.store.zone)
        except InputError as error:
            place = turn.place or f"message of {turn.at}"
            self._report.failed.append(Failure(f"{printable(self._export.path)}, {place}", str(error)))
            return
        record = versions[-1]
        if self._tables.marks.is_forgotten(record.id):
            self._tables.marks.add(identified.marks)
            self._report.forgotten += 1
            return
        links = [link for file in files if (link := self._link(record, file))]
        if (key := self._turns.key_of(record.id)) is None:
            key = insert(self._turns, versions, links)
            store_origin_and_pin(self._tables, key, turn)
            self._report.added += 1
        elif self._revise(key, record, identified.updatable) | self._attach(key, links):
            self._report.updated += 1
        else:
            self._report.unchanged += 1
        self._tables.marks.add(identified.marks, key)
        self.keys.append(key)
        self._report.ids.append(record.id)

    def _in_thread(self, identified: Identified) -> Identified:
        """Return a turn in the session of any that names the same messages, with the marks by which others join it."""
        if not (marks := [f"\0thread {name}" for name in identified.turn.thread]):
            return identified
        known = self._tables.marks.notes(marks)
        session = next((min(known[mark]) for mark in marks if mark in known), str(identified.turn.session))
        return Identified(replace(identified.turn, session=session), [(mark, session) for mark in marks])

    def _revise(self, key: int, new: Record, updatable: Sequence[str]) -> bool:
        """Apply an edit, and return whether there was one.

        A value that the turn once had is none: the user corrected it, or this export is the older one.
        """
        versions = self._turns.history(key)
        given = {name: getattr(new, name) for name in ("text", *updatable) if getattr(new, name)}
        changes = {name: one for name, one in given.items() if all(one != getattr(old, name) for old in versions)}
        if "text" in changes and _undoes_correction(new.text, versions):
            del changes["text"]
        if not changes or _edited(new) < _edited(versions[-1]):
            return False
        metadata = versions[-1].metadata | ({"edited": new.metadata["edited"]} if _edited(new) else {})
        revise(self._tables, new.id, changes | {"metadata": metadata})
        return True

    def _attach(self, key: int, links: list[Link]) -> bool:
        """Attach each file in the place of the same one that was lost, or else last. Return whether there was any."""
        stored = self._links(key) if links else []
        for link in links:
            same = (at for at, old in enumerate(stored) if old.file == link.file or old.name == link.name)
            position = next(same, len(stored))
            stored[position : position + 1] = [link]
            self._turns.relink(key, position, link)
        return bool(links)

    def _link(self, record: Record, file: AttachedFile) -> Link | None:
        """Return the link to a file, or report why there is none."""
        if file.member is None:
            source = f"{self._export.path}, {file.name or 'a file'} of {record.at:%Y-%m-%d %H:%M} ({record.id})"
            self._report.failed.append(Failure(printable(source), file.problem, record.id, missing=True))
            return None
        found, path = self._acquired[file.member], self._export.bundle.path / file.member
        if file.content is not None:
            path = self._export.path / file.name
        if isinstance(found, MediaError):
            name, is_missing = printable(path), isinstance(found, MissingMediaError)
            if has_media_name(path) or is_missing or isinstance(found, _RefusedError):
                self._report.failed.append(Failure(name, str(found), record.id, is_missing))
            else:
                self._report.skipped.append(Failure(name, "it is attached to a message, but is not media", record.id))
            return None
        if file.member not in self._registered:  # which moves an unpacked file
            self._registered.add(file.member)
            self._tables.store.files.register(found.info, found.path, found.staged)
            report_damage(self._report, printable(path), found.info)
        return Link(printable(file.name), file.caption, None if found.staged else str(path), found.staged, found.info)


class _RefusedError(MediaError):
    """A file was refused before its kind was known."""


def _undoes_correction(text: str, versions: Sequence[Record]) -> bool:
    """Whether a text has, but for marks and widgets, only the words that the turn had before it was corrected."""
    *earlier, latest = (comparable(without_widgets(one.text)) for one in versions)
    return comparable(text) in set(earlier) - {latest}


def _edited(record: Record) -> float:
    edited = record.metadata.get("edited")
    return edited if isinstance(edited, int | float) else 0
