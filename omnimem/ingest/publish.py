"""Bring the searchable rows of turns in line with the catalogue."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Entry, Row, Turns
from omnimem.base.types import OnProgress
from omnimem.ingest.segments import Draft, days_spoken_of, media_drafts, text_drafts
from omnimem.protocols import TextEncoder
from omnimem.runtime.models import Models
from omnimem.runtime.recorded import recorded_spaces
from omnimem.runtime.tables import Tables

_BATCH_TURNS = 256
_BATCH_CHARACTERS = 1_000_000
_READ_TURNS = 32
_DELETED_TURNS = 4096
_STAGE = "Indexing text"


def publish(tables: Tables, models: Models, keys: Sequence[int], progress: OnProgress | None = None) -> None:
    """Afterwards every one of the turns is searchable as it now stands. Safe to repeat."""
    notice_loss(tables)
    while stale := sorted(tables.turns.stale(keys, tables.edition)):
        done = 0
        for entries in _batches(each_entry(tables.turns, stale)):
            if progress:
                progress(_STAGE, done, len(stale))
            _write(tables, models, entries, _rows(tables, models, entries))
            done += len(entries)
        with tables.store.locked():
            tables.check_edition()
            tables.segments.settle()
        if progress:
            progress(_STAGE, len(stale), len(stale))


def withdraw(tables: Tables, keys: Sequence[int]) -> None:
    """Remove turns, all or none. Their rows follow; a row that outlives its turn is never shown."""
    with tables.store.locked():
        tables.turns.delete(keys)
        remove_rows(tables, keys)


def remove_rows(tables: Tables, keys: Sequence[int]) -> None:
    """Call it under the lock. The next edition exists only while the store is being re-embedded."""
    live = tables.store.setting("edition")
    for edition in (live, live + 1):
        segments = tables.store.segments(tables.namespace, edition)
        for start in range(0, len(keys), _DELETED_TURNS):
            segments.replace({}, keys[start : start + _DELETED_TURNS])


def notice_loss(tables: Tables) -> None:
    """If the namespace's tables have been deleted, all its turns are to be published again."""
    if tables.has_segments or not tables.turns.any_published(tables.edition):
        return
    with tables.store.locked():
        if not tables.has_segments:
            tables.writes.note_interruption()
            tables.turns.unpublish(tables.edition)


def each_entry(turns: Turns, keys: Sequence[int]) -> Iterator[Entry]:
    """Turns by key, read a few at a time."""
    for start in range(0, len(keys), _READ_TURNS):
        yield from turns.entries(keys[start : start + _READ_TURNS])


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    characters = 0
    for entry in entries:
        batch.append(entry)
        characters += len(entry.record.text) + sum(len(item.transcript or "") for item in entry.record.media)
        if len(batch) >= _BATCH_TURNS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _rows(tables: Tables, models: Models, entries: Sequence[Entry]) -> dict[EncoderRole, list[Row]]:
    files = tables.store.files
    drafts: dict[EncoderRole, list[Draft]] = {}
    for role in ENCODER_ROLES:
        if role == "text":
            drafts[role] = _embedded(
                models, tables.turns, [draft for one in entries for draft in text_drafts(files, one)]
            )
        elif space := _space_in_use(tables, models, role):
            drafts[role] = [draft for one in entries for draft in media_drafts(files, one, role, space)]
    records = {entry.key: entry.record for entry in entries}
    spoken_of = {entry.key: days_spoken_of(entry.record) for entry in entries}
    return {
        role: [
            Row(d.segment, d.vector, records[d.segment.turn], d.modalities, spoken_of[d.segment.turn])
            for d in found
            if d.vector is not None
        ]
        for role, found in drafts.items()
    }


def _space_in_use(tables: Tables, models: Models, role: EncoderRole) -> str | None:
    """Another process may have been the first to use the role."""
    is_live = tables.edition == tables.store.setting("edition")
    if is_live:
        models.spaces.update(recorded_spaces(tables.store))
    return models.producer(role) if role in models.spaces else None


def _embedded(models: Models, turns: Turns, drafts: Sequence[Draft]) -> list[Draft]:
    """Split texts into passages, and encode those that the store has not seen before."""
    drafts = [draft for draft in drafts if draft.segment.text.strip()]
    if not drafts:
        return []
    encoder: TextEncoder = models.text
    passages = {
        replace(draft.segment, text=draft.prefix + passage): draft.modalities
        for draft in drafts
        for passage in encoder.split(draft.segment.text)
    }
    texts = dict.fromkeys(segment.text for segment in passages)
    vectors = turns.text_vectors(texts, models.producer("text"))
    if new := [text for text in texts if text not in vectors]:
        vectors.update(zip(new, encoder.encode_passages(new), strict=True))
    return [Draft(segment, modalities, vectors[segment.text]) for segment, modalities in passages.items()]


def _write(tables: Tables, models: Models, entries: Sequence[Entry], rows: Mapping[EncoderRole, list[Row]]) -> None:
    """Models ran outside the lock, so turns that changed or went meanwhile are left out here."""
    turns, edition = tables.turns, tables.edition
    with tables.store.locked():
        tables.check_edition()
        notice_loss(tables)
        had_rows = turns.stale([entry.key for entry in entries], edition)
        current = turns.versions(had_rows)
        versions = {entry.key: entry.version for entry in entries if current.get(entry.key) == entry.version}
        rows = {role: [row for row in found if row.segment.turn in versions] for role, found in rows.items()}
        turns.mark_published(dict.fromkeys(versions), edition)
        tables.segments.replace(rows, [key for key in versions if had_rows[key]])
        with tables.store.transaction():
            turns.mark_published(versions, edition)
            if rows["text"]:
                turns.keep_text_vectors(rows["text"], models.producer("text"))
