"""Add, correct and forget a namespace's records."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from omnimem.base.checks import checked_text, to_attachments
from omnimem.base.errors import ConflictError, InputError, MediaError
from omnimem.base.times import DATE_SOURCE
from omnimem.base.types import Attachment, Describe, Modality, OnProgress, Record, Report, Turn, quietly, warn
from omnimem.ingest.acquire import shown, unreadable
from omnimem.ingest.catalogue import TurnWriter, key_of, record_of, revise
from omnimem.ingest.enclosed import holds_turns, store_enclosed
from omnimem.ingest.head_start import HeadStart
from omnimem.ingest.identity import chats, files
from omnimem.ingest.indexer import Indexer, check_describe, stored_already
from omnimem.ingest.publish import each_entry, publish, remove_rows, withdraw
from omnimem.ingest.recovery import finish_interrupted
from omnimem.ingest.series import invited_to
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables


@dataclass(frozen=True)
class Loss:
    """So many `records`, of which so many are `with_words`, their `files` by kind, and `events` that they invite to."""

    records: int
    with_words: int
    files: dict[Modality, int]
    events: int


def add(tables: Tables, models: Models, decoder: DecodePool, turn: Turn) -> Record:
    """Store and index one turn whole, or nothing of it. Of mail or a calendar alone, return the first record."""
    if isinstance(turn.text, list | tuple | Mapping | Turn):
        raise InputError("add takes one turn's text, as a string. Give a list of messages or turns to add_many.")
    media = to_attachments(turn.media)
    if enclosed := [item for item in media if holds_turns(item)]:
        first = _add_enclosed(tables, models, decoder, enclosed)
        turn = replace(turn, media=[item for item in media if item not in enclosed])
        if not (turn.media or checked_text(turn.text, "text").strip()):
            return first
    report = Report()
    writer = TurnWriter(tables, decoder, report, strict=True)
    writer.store([turn], quietly)
    if report.forgotten:
        raise ConflictError(f"The id {turn.id!r} was forgotten, and stays so. Use another id.")
    indexer = Indexer(tables, models, decoder, writer.keys, report, quietly)
    with stored_already():
        indexer.perceive()
    for failure in report.failed:
        if report.added:
            withdraw(tables, writer.keys)
        raise unreadable(failure.source, MediaError(failure.reason))
    indexer.describe(None)
    return record_of(tables, report.ids[0])


def _add_enclosed(tables: Tables, models: Models, decoder: DecodePool, items: Sequence[Attachment]) -> Record:
    """Store and index what mail and calendars hold, and return the first record. What is left out is logged."""
    report = Report()
    keys = store_enclosed(tables, models, decoder, items, report)
    if not report.ids:
        if report.forgotten:
            raise ConflictError(f"All that {shown(items[0])} holds was forgotten, and stays so.")
        for one in (*report.failed, *report.skipped):
            raise MediaError(one.reason if one.source in one.reason else f"Cannot store {one.source}: {one.reason}.")
        raise MediaError(f"{shown(items[0])} only cancels an event that is not stored. Add its invitation first.")
    Indexer(tables, models, decoder, [*dict.fromkeys(keys)], report, quietly).run(None)
    for failure in report.failed:
        warn(report, f"{failure.source} was left out: {failure.reason}")
    return record_of(tables, next(id for id in report.ids if tables.turns.key_of(id)))


def add_many(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    turns: Iterable[Turn | Mapping[str, Any]],
    describe: Describe | None,
    progress: OnProgress,
    report: Report,
) -> Report:
    """Store and index turns, and count them in `report`. If one is refused, those before it are searchable."""
    check_describe(describe)
    began, writer = time.monotonic(), TurnWriter(tables, decoder, report)

    def without_enclosed(given: Iterable[Turn | Mapping[str, Any]]) -> Iterator[Turn | Mapping[str, Any]]:
        for turn in given:
            media = to_attachments(turn.media) if type(turn) is Turn else []
            if isinstance(turn, Turn) and (enclosed := [item for item in media if holds_turns(item)]):
                writer.keys += store_enclosed(tables, models, decoder, enclosed, report)
                if (rest := [item for item in media if item not in enclosed]) or turn.text:
                    yield replace(turn, media=rest)
            else:
                yield turn

    try:
        with closing(HeadStart(tables, models, decoder)) as early:
            kept = turns if isinstance(turns, Mapping) else without_enclosed(turns)
            writer.store(kept, progress, len(turns) if isinstance(turns, Sequence) else 0, early.offer)
    except Exception:
        Indexer(tables, models, decoder, writer.keys, report, progress).run("off")
        raise
    Indexer(tables, models, decoder, writer.keys, report, progress, encoded=early.encoded).run(describe)
    report.seconds += time.monotonic() - began
    return report


def resume(
    tables: Tables, models: Models, decoder: DecodePool, describe: Describe | None, progress: OnProgress
) -> Report:
    """Finish all that is unfinished in the namespace."""
    check_describe(describe)
    began, keys = time.monotonic(), tables.turns.keys()
    report = Report(unchanged=len(keys))
    TurnWriter(tables, decoder, report).retry_pending(each_entry(tables.turns, keys))
    Indexer(tables, models, decoder, keys, report, progress).run(describe)
    finish_interrupted(tables, models, tables.writes.interrupted())
    report.seconds = time.monotonic() - began
    return report


def update(tables: Tables, models: Models, id: str, changes: Mapping[str, Any]) -> Record:
    with tables.store.transaction():
        key = revise(tables, id, _as_correction(record_of(tables, id), changes))
    with stored_already():
        publish(tables, models, [key])
    return record_of(tables, id)


def _as_correction(record: Record, changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the changes, with a note that the user has set the date, if a file had set it before."""
    metadata = changes.get("metadata", record.metadata)
    is_redated = "at" in changes and isinstance(metadata, Mapping) and DATE_SOURCE in metadata
    return {**changes, "metadata": {**metadata, DATE_SOURCE: "user"}} if is_redated else changes


def forget(tables: Tables, decoder: DecodePool, id: str) -> None:
    if not forget_many(tables, decoder, [id]) and not tables.marks.is_forgotten(id):
        key_of(tables, id)  # which says that there is none


def forget_many(tables: Tables, decoder: DecodePool, ids: Sequence[str]) -> int:
    """Forget the turns that have these ids, and return their number."""
    if binned := [key for id in ids if (key := tables.bin.key_of(checked_text(id, "id")))]:
        _take_from_bin(tables, binned)
    keys, derived = _with_derived(tables, ids)
    if keys:
        _remove(tables, decoder, keys, keep_out=True, derived=derived)
    return len(keys)


def loss_of(tables: Tables, ids: Iterable[str]) -> Loss:
    """Return what forgetting these turns would take."""
    keys, derived = _with_derived(tables, ids)
    links = (link for one in tables.turns.attached(keys) for link in one.links)
    files = Counter(link.file.modality for link in links if link.file)
    return Loss(
        len(keys), sum(bool(text.strip()) for text in tables.turns.texts(keys).values()), {**files}, len(derived)
    )


def _with_derived(tables: Tables, ids: Iterable[str]) -> tuple[list[int], list[int]]:
    """Return the keys of the ids that are stored, and those of the other turns that go with them."""
    keys = {id: key for id in ids if (key := tables.turns.key_of(checked_text(id, "id")))}
    return [*keys.values()], [*{key for id in keys for key in invited_to(tables, id)}.difference(keys.values())]


def forget_all(tables: Tables, decoder: DecodePool, allow_reimport: bool) -> int:
    """Forget every turn, and return their number."""
    with tables.store.transaction():
        tables.store.set_setting(_wipe_setting(tables), datetime.now(UTC).isoformat(timespec="milliseconds"))
    _take_from_bin(tables, tables.bin.keys())
    keys = tables.turns.keys()
    _remove(tables, decoder, keys, keep_out=not allow_reimport)
    return len(keys)


def _take_from_bin(tables: Tables, keys: Sequence[int]) -> None:
    """Bring turns back to be forgotten. Those whose ids have been given away cannot come, and are deleted there."""
    tables.bin.move(keys, tables.namespace)
    tables.bin.delete(keys)


def _remove(
    tables: Tables, decoder: DecodePool, keys: Sequence[int], keep_out: bool, derived: Sequence[int] = ()
) -> None:
    """Remove turns, and with `keep_out` leave their tombstones. Without it, the namespace loses all tombstones.

    The turns `derived` from them leave none, since another source may have them too.
    """
    marks = [*files.tombstones(tables, decoder, keys), *chats.tombstones(tables.turns, keys)] if keep_out else []
    with tables.store.locked():
        with tables.store.transaction():
            if keep_out:
                tables.marks.add(marks)
                tables.marks.make_tombstones(keys)
            else:
                tables.marks.clear()
            tables.turns.delete([*keys, *derived])
            tables.store.note_forgetting(tables.namespace)
        remove_rows(tables, [*keys, *derived])


def last_wipe(tables: Tables) -> str | None:
    """Return when all was last forgotten, in ISO 8601, or None if never."""
    noted: str | None = tables.store.setting(_wipe_setting(tables))
    return noted


def _wipe_setting(tables: Tables) -> str:
    """The namespace's name may itself be private."""
    return f"wiped {hashlib.sha256(tables.namespace.encode()).hexdigest()}"
