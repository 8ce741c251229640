"""Bring the searchable rows of turns in line with the catalogue."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from more_itertools import chunked

from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Entry, Row, Turns
from omnimem.base.types import OnProgress, quietly
from omnimem.ingest.batching import by_size
from omnimem.ingest.segments import Candidate, days_spoken_of, media_candidates, text_candidates
from omnimem.runtime.models import Models
from omnimem.runtime.recorded import recorded_spaces
from omnimem.runtime.tables import Tables

_BATCH_TURNS = 256
_BATCH_CHARACTERS = 1_000_000
_BATCH_PASSAGES = 2048
_READ_TURNS = 32
_DELETED_TURNS = 4096
_STAGE = "Indexing text"


def publish(tables: Tables, models: Models, keys: Sequence[int], progress: OnProgress = quietly) -> None:
    """Make every one of the turns searchable as it now stands. It is safe to repeat."""
    unpublish_if_lost(tables)
    while write_rows(tables, models, keys, progress):
        settle(tables)


def settle(tables: Tables) -> None:
    """Bring the indexes up to the rows, if they lag by many."""
    with tables.store.locked():
        tables.check_edition()
        tables.segments.settle()


def write_rows(tables: Tables, models: Models, keys: Sequence[int], progress: OnProgress = quietly) -> int:
    """Write the rows of those turns whose rows are outdated, and return their number. Indexes may lag behind."""
    stale, done = sorted(tables.turns.stale(keys, tables.edition)), 0
    for entries in by_size(each_entry(tables.turns, stale), _characters, _BATCH_TURNS, _BATCH_CHARACTERS):
        progress(_STAGE, done, len(stale))
        _write(tables, models, entries, _rows(tables, models, entries))
        done += len(entries)
    if stale:
        progress(_STAGE, len(stale), len(stale))
    return len(stale)


def withdraw(tables: Tables, keys: Sequence[int]) -> None:
    """Remove turns, all or none. Their rows follow; a row that outlives its turn is never shown."""
    with tables.store.locked():
        tables.turns.delete(keys)
        remove_rows(tables, keys)


def remove_rows(tables: Tables, keys: Sequence[int]) -> None:
    """Remove turns' rows, also from the next edition if the store is being re-embedded. Call it under the lock."""
    live = tables.store.setting("edition")
    for edition in (live, live + 1):
        segments = tables.store.segments(tables.namespace, edition)
        for start in range(0, len(keys), _DELETED_TURNS):
            segments.replace({}, keys[start : start + _DELETED_TURNS])


def unpublish_if_lost(tables: Tables) -> None:
    """Mark all turns as unpublished if the namespace's search tables have been deleted."""
    if tables.has_segments or not tables.turns.any_published(tables.edition):
        return
    with tables.store.locked():
        if not tables.has_segments:
            tables.writes.note_interruption()
            tables.turns.unpublish(tables.edition)


def each_entry(turns: Turns, keys: Sequence[int]) -> Iterator[Entry]:
    """Yield the turns that have these keys, reading a few at a time."""
    for start in range(0, len(keys), _READ_TURNS):
        yield from turns.entries(keys[start : start + _READ_TURNS])


def _characters(entry: Entry) -> int:
    written = sum(link.file.characters for link in entry.links if link.file)
    return len(entry.record.text) + written + sum(len(item.transcript or "") for item in entry.record.media)


def _rows(tables: Tables, models: Models, entries: Sequence[Entry]) -> dict[EncoderRole, list[Row]]:
    files = tables.store.files
    texts = [one for entry in entries for one in text_candidates(files, entry)]
    candidates: dict[EncoderRole, list[Candidate]] = {"text": _embedded(models, tables.turns, texts)}
    for role in ENCODER_ROLES:
        if role != "text" and (space := _space_in_use(tables, models, role)):
            candidates[role] = [one for entry in entries for one in media_candidates(files, entry, role, space)]
    records = {entry.key: entry.record for entry in entries}
    spoken_of = {entry.key: days_spoken_of(entry.record) for entry in entries}
    return {
        role: [
            Row(
                one.segment,
                one.vector,
                records[one.segment.turn],
                one.modalities,
                spoken_of[one.segment.turn],
                one.voice,
                one.is_name,
            )
            for one in found
            if one.vector is not None
        ]
        for role, found in candidates.items()
    }


def _space_in_use(tables: Tables, models: Models, role: EncoderRole) -> str | None:
    """Return the key of a role's space if it is in use, even if another process was the first to use it."""
    if tables.edition == tables.store.setting("edition"):
        models.spaces.update(recorded_spaces(tables.store))
    return models.producer(role) if role in models.spaces else None


def _embedded(models: Models, turns: Turns, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Split texts into passages, and encode those that the store has not seen before."""
    candidates = [candidate for candidate in candidates if candidate.segment.text.strip()]
    if not candidates:
        return []
    encoder = models.text
    passages = {
        replace(candidate.segment, text=candidate.prefix + passage): candidate
        for candidate in candidates
        if not candidate.is_name
        for passage in encoder.split(candidate.segment.text)
    }
    texts = dict.fromkeys(segment.text for segment in passages)
    vectors = turns.text_vectors(texts, models.producer("text"))
    for new in chunked([text for text in texts if text not in vectors], _BATCH_PASSAGES):
        vectors.update(zip(new, encoder.encode_passages(new), strict=True))
    nowhere = np.zeros(encoder.space.dimension, np.float32)
    names = [replace(one, vector=nowhere) for one in candidates if one.is_name]
    return [*names, *(replace(one, segment=segment, vector=vectors[segment.text]) for segment, one in passages.items())]


def _write(tables: Tables, models: Models, entries: Sequence[Entry], rows: Mapping[EncoderRole, list[Row]]) -> None:
    """Write the rows. Models ran outside the lock, so turns that changed or went meanwhile are left out."""
    turns, edition = tables.turns, tables.edition
    with tables.store.locked():
        tables.check_edition()
        unpublish_if_lost(tables)
        had_rows = turns.stale([entry.key for entry in entries], edition)
        current = turns.versions(had_rows)
        versions = {entry.key: entry.version for entry in entries if current.get(entry.key) == entry.version}
        rows = {role: [row for row in found if row.segment.turn in versions] for role, found in rows.items()}
        turns.mark_published(dict.fromkeys(versions), edition)
        tables.segments.replace(rows, [key for key in versions if had_rows[key]])
        with tables.store.transaction():
            turns.mark_published(versions, edition)
            if embedded := [row for row in rows["text"] if not row.is_name]:
                turns.keep_text_vectors(embedded, models.producer("text"))
