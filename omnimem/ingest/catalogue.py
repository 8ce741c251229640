"""Store turns and their media, verbatim, before any model runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from omnimem.base.checks import checked_text, to_attachments, to_record
from omnimem.base.errors import (
    ConflictError,
    InputError,
    MediaError,
    MissingMediaError,
    NotFoundError,
)
from omnimem.base.storage import Entry, Link, Origin, Turns
from omnimem.base.types import Attachment, Failure, OnProgress, Record, Report, Turn
from omnimem.ingest.acquire import Acquired, acquire, name_of, report_damage, shown, source_of, unreadable
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.tables import Tables
from omnimem.sources.openai_messages import to_turn
from omnimem.sources.parsing import is_url

STORING = "Storing turns"

_BATCH_TURNS = 256
_BATCH_BYTES = 32 << 20

Found = Acquired | MediaError | None
"""None stands for a URL that was fetched for this turn before."""

_UPDATABLE = ("text", "at", "speaker", "session", "metadata")


@dataclass(frozen=True)
class FileTurn(Turn):
    """A turn made from a file of a folder, or read from an export with its `earlier` versions, oldest first."""

    origin: Origin | None = None
    earlier: Sequence[Turn] = ()


@dataclass(frozen=True)
class _Draft:
    record: Record
    dated: bool
    attachments: list[Attachment]
    origin: Origin | None
    earlier: list[Record]


class Intake:
    """Adds to `report`, and collects in `keys` every stored turn that it was given."""

    def __init__(self, tables: Tables, decoder: DecodePool, report: Report, *, strict: bool = False) -> None:
        """With `strict`, an unreadable file is raised instead of being recorded as pending."""
        self.keys: list[int] = []
        self._tables, self._decoder = tables, decoder
        self._turns = tables.turns
        self._report = report
        self._strict = strict

    def take(self, turns: Iterable[Turn | Mapping[str, Any]], progress: OnProgress) -> None:
        """Store turns and chat messages in order. When one is refused, those before it are stored all the same."""
        total, done = len(turns) if isinstance(turns, Sequence) else 0, 0
        for batch in self._batches(_as_turns(turns)):
            progress(STORING, done, max(total, done + len(batch)))
            self._store(batch)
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

    def _batches(self, turns: Iterable[Turn]) -> Iterator[list[_Draft]]:
        batch: list[_Draft] = []
        held = 0
        try:
            for turn in turns:
                batch.append(self._draft(turn))
                held += sum(len(item.source) for item in batch[-1].attachments if isinstance(item.source, bytes))
                held += len(batch[-1].record.text)
                if len(batch) >= _BATCH_TURNS or held >= _BATCH_BYTES:
                    yield batch
                    batch, held = [], 0
        except Exception:
            if batch:
                yield batch
            raise
        if batch:
            yield batch

    def _draft(self, turn: Turn) -> _Draft:
        if self._strict and isinstance(turn.text, list | tuple | Mapping | Turn):
            raise InputError("add takes one turn's text, as a string. Give a list of messages or turns to add_many.")
        origin, earlier = (turn.origin, turn.earlier) if isinstance(turn, FileTurn) else (None, ())
        *versions, record = (to_record(one, self._tables.store.zone) for one in (*earlier, turn))
        draft = _Draft(record, turn.at is not None, to_attachments(turn.media), origin, versions)
        if self._strict and not (record.text.strip() or draft.attachments):
            raise InputError("There is nothing to remember. Give text, media or both.")
        return draft

    def _store(self, batch: list[_Draft]) -> None:
        store = self._tables.store
        needed = [self._needed(draft) for draft in batch]
        items = [draft.attachments[at] for draft, places in zip(batch, needed, strict=True) for at in places]
        with ExitStack() as stack:
            results = iter(
                acquire(self._tables.store, self._decoder, items, stack.enter_context(store.files.staging()))
                if items
                else ()
            )
            refusal, keys = None, []
            with store.transaction():
                for draft, places in zip(batch, needed, strict=True):
                    found = [next(results) if at in places else None for at in range(len(draft.attachments))]
                    try:
                        keys.append(self._store_one(draft, found))
                    except ConflictError as conflict:
                        refusal = conflict
                        break
        self.keys += [key for key in keys if key is not None]
        if refusal:
            raise refusal

    def _needed(self, draft: _Draft) -> list[int]:
        """The positions of the attachments to read: none if forgotten, and no URL twice."""
        if not draft.attachments or self._tables.marks.is_forgotten(draft.record.id):
            return []
        fetched = set()
        if any(is_url(item.source) for item in draft.attachments) and (entry := self._stored(draft)):
            fetched = {(at, link.source) for at, link in enumerate(entry.links) if _is_whole(link)}
        return [
            at
            for at, item in enumerate(draft.attachments)
            if not is_url(item.source) or (at, item.source) not in fetched
        ]

    def _stored(self, draft: _Draft) -> Entry | None:
        key = self._turns.key_of(draft.record.id)
        return None if key is None else self._turns.entries([key])[0]

    def _store_one(self, draft: _Draft, found: list[Found]) -> int | None:
        """Runs under the write lock, so that two writers cannot both find an id free."""
        id, pairs = draft.record.id, list(zip(draft.attachments, found, strict=True))
        if self._tables.marks.is_forgotten(id):
            self._report.forgotten += 1
            return None
        for item, result in pairs:
            if self._strict and isinstance(result, MediaError):
                raise unreadable(shown(item), result) from result
        entry = self._stored(draft)
        if entry is None:
            first, *later = (*draft.earlier, draft.record)
            key = self._turns.insert(first, [self._link(id, *pair) for pair in pairs])
            self._report.added += 1
            self._revise(key, later)
        else:
            key, later = entry.key, self._news(entry, draft, found)
            self._revise(key, later)
            if self._fill_in(entry, pairs) or later:
                self._report.updated += 1
            else:
                self._report.unchanged += 1
        if draft.origin:
            self._turns.set_origin(key, draft.origin)
        self._report.ids.append(id)
        return key

    def _revise(self, key: int, versions: Sequence[Record]) -> None:
        for version in versions:
            self._turns.revise(key, version)

    def _news(self, entry: Entry, draft: _Draft, found: list[Found]) -> list[Record]:
        """The versions that follow on the stored ones, if the draft is the same turn.

        A turn that was corrected since still agrees with the source it came from.
        """
        stored, given = (
            [replace(old, media=[]) for old in self._turns.history(entry.key)],
            [*draft.earlier, draft.record],
        )
        later = given[len(stored) :] if given[: len(stored)] == stored else []
        same_fields = bool(later) or any(
            replace(draft.record, at=draft.record.at if draft.dated else old.at) == old for old in stored
        )
        same_media = len(entry.links) == len(found) and all(
            link.caption == item.caption
            and (not isinstance(new, Acquired) or not _is_whole(link) or (link.file and link.file.id) == new.info.id)
            for link, item, new in zip(entry.links, draft.attachments, found, strict=True)
        )
        if not (same_fields and same_media):
            raise ConflictError(
                f"The id {entry.record.id!r} is taken in the namespace {self._tables.namespace!r} by a turn "
                f"with other {'media' if same_fields else 'text or fields'}. Use `update` to change that turn, "
                "or another id or namespace."
            )
        return later

    def _fill_in(self, entry: Entry, pairs: list[tuple[Attachment, Found]]) -> bool:
        """Attach the files that have turned up, and follow those that have moved."""
        attached = False
        for position, (old, (item, result)) in enumerate(zip(entry.links, pairs, strict=True)):
            if result is None:
                continue
            new = self._link(entry.record.id, item, result)
            gained = new.file is not None and new.file != old.file
            if gained or (new.source != old.source and (new.file or not old.file)):
                self._turns.relink(entry.key, position, new)
            attached = attached or gained
        return attached

    def _link(self, id: str, item: Attachment, result: Found) -> Link:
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


def revise(tables: Tables, id: str, changes: Mapping[str, Any]) -> int:
    """Change a turn in the catalogue, leaving its rows to be published."""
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


def find(turns: Turns, id: str) -> Record | None:
    key = turns.key_of(checked_text(id, "id"))
    return next((entry.record for entry in turns.entries([] if key is None else [key])), None)


def record_of(tables: Tables, id: str) -> Record:
    if record := find(tables.turns, id):
        return record
    raise _not_found(tables, id)


def _not_found(tables: Tables, id: str) -> NotFoundError:
    return NotFoundError(f"The namespace {tables.namespace!r} has no record {id!r}. A search shows ids.")
