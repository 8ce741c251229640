"""Store turns and their media, verbatim, before any model runs; and look up and correct what is stored."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from omnimem.base.checks import checked_text, to_attachments, to_record
from omnimem.base.errors import ConflictError, InputError, MediaError, MissingMediaError, NotFoundError
from omnimem.base.storage import Entry, Link, Turns
from omnimem.base.types import Attachment, Failure, OnProgress, Record, Report, Turn
from omnimem.ingest.acquire import Acquired, acquire, name_of, report_damage, shown, source_of, unreadable
from omnimem.ingest.batching import by_size
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.tables import Tables
from omnimem.sources.exports import SourceTurn
from omnimem.sources.openai_messages import to_turn
from omnimem.sources.parsing import is_url

STORING = "Storing turns"

_BATCH_TURNS = 256
_BATCH_BYTES = 32 << 20
_UPDATABLE = ("text", "at", "speaker", "session", "metadata")

_Media: TypeAlias = list[tuple[Attachment, Acquired | MediaError | None]]
"""A turn's attachments, each with what came of reading it. None stands for a URL that was fetched for it before."""


@dataclass(frozen=True)
class _CheckedTurn:
    """A turn with its versions as they will be stored, oldest first."""

    given: Turn
    versions: list[Record]
    attachments: list[Attachment]

    @property
    def record(self) -> Record:
        return self.versions[-1]

    def size(self) -> int:
        return len(self.record.text) + sum(len(one.source) for one in self.attachments if isinstance(one.source, bytes))


class TurnWriter:
    """Stores turns, counts them in `report`, and collects in `keys` those that are to be indexed."""

    def __init__(self, tables: Tables, decoder: DecodePool, report: Report, *, strict: bool = False) -> None:
        """With `strict`, an unreadable file is raised instead of being recorded as pending."""
        self.keys: list[int] = []
        self._tables, self._decoder, self._report, self._strict = tables, decoder, report, strict
        self._turns = tables.turns

    def store(
        self,
        turns: Iterable[Turn | Mapping[str, Any]],
        progress: OnProgress,
        total: int = 0,
        between: Callable[[Sequence[int]], None] | None = None,
    ) -> None:
        """Store turns and chat messages in order. When one is refused, those before it are stored all the same.

        After each full batch, `between` is given the keys so far.
        """
        done = 0
        for batch in by_size(map(self._checked, _as_turns(turns)), _CheckedTurn.size, _BATCH_TURNS, _BATCH_BYTES):
            progress(STORING, done, max(total, done + len(batch)))
            self._store_batch(batch)
            if between and len(batch) == _BATCH_TURNS:
                between(self.keys)
            done += len(batch)
        if done:
            progress(STORING, done, done)

    def retry_pending(self, entries: Iterable[Entry]) -> None:
        """Look again for the files that were missing."""
        for entry in entries:
            pending = {
                position: Attachment(link.source, link.caption, link.name, link.copy)
                for position, link in enumerate(entry.links)
                if link.file is None and link.source
            }
            if not pending:
                continue
            with self._tables.store.files.staging() as staging:
                found = acquire(self._tables.store, self._decoder, list(pending.values()), staging)
                with self._tables.store.transaction():
                    for (position, item), result in zip(pending.items(), found, strict=True):
                        if self._turns.key_of(entry.record.id) == entry.key:
                            self._turns.relink(entry.key, position, self._link(entry.record.id, item, result))

    def _checked(self, turn: Turn) -> _CheckedTurn:
        zone = self._tables.store.zone
        versions = turn.versions(zone) if isinstance(turn, SourceTurn) else [to_record(turn, zone)]
        checked = _CheckedTurn(turn, versions, to_attachments(turn.media))
        if self._strict and not (checked.record.text.strip() or checked.attachments):
            raise InputError("There is nothing to remember. Give text, media or both.")
        return checked

    def _store_batch(self, batch: list[_CheckedTurn]) -> None:
        store = self._tables.store
        needed = [self._positions_to_read(turn) for turn in batch]
        items = [turn.attachments[at] for turn, positions in zip(batch, needed, strict=True) for at in positions]
        conflict, keys = None, []
        with store.files.staging() if items else nullcontext() as staging:
            results = iter(acquire(store, self._decoder, items, staging) if staging else ())
            with store.transaction():
                for turn, positions in zip(batch, needed, strict=True):
                    found = [next(results) if at in positions else None for at in range(len(turn.attachments))]
                    try:
                        keys.append(self._store_one(turn, list(zip(turn.attachments, found, strict=True))))
                    except ConflictError as error:
                        conflict = error
                        break
        self.keys += [key for key in keys if key is not None]
        if conflict:
            raise conflict

    def _positions_to_read(self, turn: _CheckedTurn) -> list[int]:
        """Return which attachments to read: none of a forgotten turn, and no URL twice."""
        if not turn.attachments or self._tables.marks.is_forgotten(turn.record.id):
            return []
        urls = {(at, item.source) for at, item in enumerate(turn.attachments) if is_url(item.source)}
        entry = entry_of(self._turns, turn.record.id) if urls else None
        links = enumerate(entry.links if entry else ())
        fetched = {at for at, link in links if _is_whole(link) and (at, link.source) in urls}
        return [at for at in range(len(turn.attachments)) if at not in fetched]

    def _store_one(self, turn: _CheckedTurn, media: _Media) -> int | None:
        """Return the turn's key. It runs under the write lock, so that two writers cannot both find an id free."""
        id = turn.record.id
        if self._tables.marks.is_forgotten(id):
            self._report.forgotten += 1
            return None
        for item, result in media:
            if self._strict and isinstance(result, MediaError):
                raise unreadable(shown(item), result) from result
        if (entry := entry_of(self._turns, id)) is None:
            key = insert(self._turns, turn.versions, [self._link(id, *one) for one in media])
            self._report.added += 1
        else:
            key, later = entry.key, self._later_versions(entry, turn, media)
            for version in later:
                self._turns.revise(key, version)
            if self._relink(entry, media) or later:
                self._report.updated += 1
            else:
                self._report.unchanged += 1
        if isinstance(turn.given, SourceTurn):
            store_origin_and_pin(self._tables, key, turn.given)
        self._report.ids.append(id)
        return key

    def _later_versions(self, entry: Entry, turn: _CheckedTurn, media: _Media) -> list[Record]:
        """Return the versions that follow on the stored ones, or raise `ConflictError` if it is another turn.

        A turn that was corrected since still agrees with the source it came from.
        """
        stored = [replace(old, media=[]) for old in self._turns.history(entry.key)]
        later = turn.versions[len(stored) :] if turn.versions[: len(stored)] == stored else []
        same_fields = bool(later) or any(
            old == (replace(turn.record, at=old.at) if turn.given.at is None else turn.record) for old in stored
        )
        same_media = len(entry.links) == len(media) and all(
            link.caption == item.caption
            and (not isinstance(new, Acquired) or not _is_whole(link) or (link.file and link.file.id) == new.info.id)
            for link, (item, new) in zip(entry.links, media, strict=True)
        )
        if not (same_fields and same_media):
            raise ConflictError(
                f"The id {entry.record.id!r} is taken in the namespace {self._tables.namespace!r} by a turn "
                f"with other {'media' if same_fields else 'text or fields'}. Use `update` to change that turn, "
                "or another id or namespace."
            )
        return later

    def _relink(self, entry: Entry, media: _Media) -> bool:
        """Attach the files that have turned up, and follow those that have moved. Return whether any turned up."""
        attached = False
        for position, (old, (item, result)) in enumerate(zip(entry.links, media, strict=True)):
            if result is None:
                continue
            new = self._link(entry.record.id, item, result)
            gained = new.file is not None and new.file != old.file
            if gained or (new.source != old.source and (new.file or not old.file)):
                self._turns.relink(entry.key, position, new)
            attached = attached or gained
        return attached

    def _link(self, id: str, item: Attachment, result: Acquired | MediaError | None) -> Link:
        link = Link(name_of(item), item.caption, source_of(item), item.copy)
        if isinstance(result, Acquired):
            self._tables.store.files.register(result.info, result.path, result.staged)
            report_damage(self._report, shown(item), result.info)
            return replace(link, file=result.info)
        if result is not None:
            self._report.failed.append(Failure(shown(item), str(result), id, isinstance(result, MissingMediaError)))
        return link


def _is_whole(link: Link) -> bool:
    """Whether a turn has the file, and it is not one that a better copy may replace."""
    return link.file is not None and not link.damaged and not link.file.damage


def _as_turns(items: Iterable[Turn | Mapping[str, Any]]) -> Iterator[Turn]:
    if isinstance(items, Mapping):
        raise InputError("add_many takes a list of messages, not one message. Put it in a list.")
    for item in items:
        if not isinstance(item, Turn | Mapping):
            raise InputError(
                f"add_many takes Turn objects and chat messages, not {type(item).__name__}. Use Turn(text=...)."
            )
        if turn := item if isinstance(item, Turn) else to_turn(item):
            yield turn


def insert(turns: Turns, versions: Sequence[Record], links: Sequence[Link]) -> int:
    """Store a new turn with its versions, oldest first, and return its key."""
    key = turns.insert(versions[0], links)
    for version in versions[1:]:
        turns.revise(key, version)
    return key


def store_origin_and_pin(tables: Tables, key: int, turn: SourceTurn) -> None:
    if turn.origin:
        tables.turns.set_origin(key, turn.origin)
    if turn.pinned:
        tables.usage.mark([key], pinned=True, tier="short")


def revise(tables: Tables, id: str, changes: Mapping[str, Any]) -> int:
    """Change a turn in the catalogue and return its key. Its rows are still to be published."""
    if unknown := changes.keys() - set(_UPDATABLE):
        raise InputError(f"update cannot change {', '.join(sorted(unknown))}; it takes {', '.join(_UPDATABLE)}.")
    if changes.get("at", "") is None:
        raise InputError("A record cannot lose its time. Give `at` a date, or leave it out.")
    with tables.store.transaction():
        key = key_of(tables, id)
        old = tables.turns.entries([key])[0].record
        given = to_record(Turn(**changes), tables.store.zone)
        new = replace(old, **{name: getattr(given, name) for name in changes})
        if new != old:
            tables.turns.revise(key, new)
    return key


def key_of(tables: Tables, id: str) -> int:
    key = tables.turns.key_of(checked_text(id, "id"))
    if key is None:
        raise _not_found(tables, id)
    return key


def entry_of(turns: Turns, id: str) -> Entry | None:
    key = turns.key_of(id)
    return None if key is None else next(iter(turns.entries([key])), None)


def find(turns: Turns, id: str) -> Record | None:
    entry = entry_of(turns, checked_text(id, "id"))
    return entry.record if entry else None


def record_of(tables: Tables, id: str) -> Record:
    if record := find(tables.turns, id):
        return record
    raise _not_found(tables, id)


def _not_found(tables: Tables, id: str) -> NotFoundError:
    return NotFoundError(f"The namespace {tables.namespace!r} has no record {id!r}. A search shows ids.")
