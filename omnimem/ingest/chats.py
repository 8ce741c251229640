"""Store an export's messages: add the new ones, and bring the others up to date."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from omnimem.base.checks import to_record
from omnimem.base.errors import InputError, MediaError, MissingMediaError
from omnimem.base.storage import Link
from omnimem.base.types import Attachment, Failure, Record, Report
from omnimem.ingest import catalogue
from omnimem.ingest.acquire import Acquired, acquire, plain_suffix, printable, report_damage
from omnimem.ingest.identity import Identified
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.tables import Tables
from omnimem.sources.exports import Export, File, Message
from omnimem.sources.folders import Found, has_media_name
from omnimem.sources.speakers import without_marks


class Importer:
    """Adds to `report`, and collects in `keys` every stored turn that it was given."""

    def __init__(
        self, tables: Tables, decoder: DecodePool, export: Export, report: Report, keys: dict[int, None]
    ) -> None:
        self._tables, self._decoder = tables, decoder
        self._turns = tables.turns
        self._export = export
        self._report = report
        self._keys = keys
        self._found: dict[str, Acquired | MediaError] = {}
        self._registered: set[str] = set()

    def store(self, batch: Sequence[Identified]) -> None:
        """Files are read only for the turns that lack them."""
        wanted = [self._wanted(one.message) for one in batch]
        with self._tables.store.files.staging() as staging:
            self._acquire({file.member for files in wanted for file in files if file.member}, staging)
            with self._tables.store.transaction():
                for one, files in zip(batch, wanted, strict=True):
                    self._store_one(one, files)

    def _wanted(self, message: Message) -> list[File]:
        """Exports number their files afresh, so names count only where a turn has some of its files."""
        if not message.files or self._tables.marks.is_forgotten(id := str(message.turn.id)):
            return []
        held = [link for link in self._links(self._turns.key_of(id)) if self._is_held(link)]
        if len(held) >= len(message.files):
            return []
        return [file for file in message.files if printable(file.name) not in {link.name for link in held}]

    def _links(self, key: int | None) -> list[Link]:
        return [link for entry in self._turns.entries([key] if key else []) for link in entry.links]

    def _is_held(self, link: Link) -> bool:
        """A file that lies in a folder is copied once its zip is given."""
        if link.file is None or link.file.damage or self._tables.store.files.locate(link.file.id) is None:
            return False
        return link.copy or not self._export.bundle.is_zipped

    def _acquire(self, members: Iterable[str], staging: Path) -> None:
        self._found, self._registered, paths = {}, set(), {}
        for number, member in enumerate(sorted(members)):
            try:
                paths[member] = self._export.bundle.attachment(member, staging / f"{number}{plain_suffix(member)}")
            except MediaError as error:
                self._found[member] = _UnreachableError(str(error))
        if items := [Attachment(path, copy=False) for path in paths.values()]:
            self._found.update(zip(paths, acquire(self._tables.store, self._decoder, items, staging), strict=True))

    def _store_one(self, identified: Identified, files: list[File]) -> None:
        message = identified.message
        earlier = message.line.earlier if message.line else ()
        try:
            versions = [to_record(turn, self._tables.store.zone) for turn in (*earlier, message.turn)]
        except InputError as error:
            place = message.line.place.rpartition(", ")[2] if message.line else f"message of {message.turn.at}"
            self._report.failed.append(Failure(f"{printable(self._export.path)}, {place}", str(error)))
            return
        record = versions[-1]
        if self._tables.marks.is_forgotten(record.id):
            self._tables.marks.add(identified.marks)
            self._report.forgotten += 1
            return
        links = [link for file in files if (link := self._link(record, file))]
        if (key := self._turns.key_of(record.id)) is None:
            key = self._insert(message, versions, links)
            self._report.added += 1
        elif self._revise(key, record, identified.follows) | self._attach(key, links):
            self._report.updated += 1
        else:
            self._report.unchanged += 1
        self._tables.marks.add(identified.marks, key)
        self._keys[key] = None
        self._report.ids.append(record.id)

    def _insert(self, message: Message, versions: list[Record], links: list[Link]) -> int:
        key = self._turns.insert(versions[0], links)
        for version in versions[1:]:
            self._turns.revise(key, version)
        if message.line and message.line.origin:
            self._turns.set_origin(key, message.line.origin)
        if message.line and message.line.pinned:
            self._tables.usage.mark([key], pinned=True, tier="short")
        return key

    def _revise(self, key: int, new: Record, follows: Sequence[str]) -> bool:
        """A value that the turn once had changes nothing: the user corrected it, or this export is the older one."""
        versions = self._turns.history(key)
        given = {name: getattr(new, name) for name in ("text", *follows) if getattr(new, name)}
        changes = {name: one for name, one in given.items() if all(one != getattr(old, name) for old in versions)}
        if "text" in changes and _undoes_correction(new.text, versions):
            del changes["text"]
        if not changes or _edited(new) < _edited(versions[-1]):
            return False
        metadata = versions[-1].metadata | ({"edited": new.metadata["edited"]} if _edited(new) else {})
        catalogue.revise(self._tables, new.id, changes | {"metadata": metadata})
        return True

    def _attach(self, key: int, links: list[Link]) -> bool:
        """Each takes the place of its lost self, or else goes last."""
        stored = self._links(key) if links else []
        for link in links:
            same = (at for at, old in enumerate(stored) if old.file == link.file or old.name == link.name)
            position = next(same, len(stored))
            stored[position : position + 1] = [link]
            self._turns.relink(key, position, link)
        return bool(links)

    def _link(self, record: Record, file: File) -> Link | None:
        if file.member is None:
            source = f"{self._export.path}, {file.name or 'a file'} of {record.at:%Y-%m-%d %H:%M} ({record.id})"
            self._report.failed.append(Failure(printable(source), file.problem, record.id, missing=True))
            return None
        found, path = self._found[file.member], self._export.bundle.path / file.member
        if isinstance(found, MediaError):
            self._complain(record, Found(path.parent, path), found)
            return None
        if file.member not in self._registered:  # which moves an unpacked file
            self._registered.add(file.member)
            self._tables.store.files.register(found.info, found.path, found.staged)
            report_damage(self._report, printable(path), found.info)
        return Link(printable(file.name), file.caption, None if found.staged else str(path), found.staged, found.info)

    def _complain(self, record: Record, file: Found, error: MediaError) -> None:
        name, is_missing = printable(file.path), isinstance(error, MissingMediaError)
        if has_media_name(file.path) or is_missing or isinstance(error, _UnreachableError):
            self._report.failed.append(Failure(name, str(error), record.id, is_missing))
        else:
            self._report.skipped.append(Failure(name, "it is attached to a message, but is not media", record.id))


class _UnreachableError(MediaError):
    """A file was refused before its kind was known."""


def _undoes_correction(text: str, versions: Sequence[Record]) -> bool:
    """Whether a text only marks who wrote words that the turn had before it was corrected."""
    *earlier, latest = (without_marks(one.text) for one in versions)
    return without_marks(text) in set(earlier) - {latest}


def _edited(record: Record) -> float:
    edited = record.metadata.get("edited")
    return edited if isinstance(edited, int | float) else 0
