"""Bring the searchable rows of turns in line with the catalogue."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Entry, Row, Turns
from omnimem.base.types import OnProgress
from omnimem.ingest.rows import Draft, days_spoken_of, media_drafts, text_drafts
from omnimem.protocols import TextEncoder
from omnimem.runtime.models import Models
from omnimem.runtime.workspace import Workspace, check_edition, recorded_spaces

_BATCH_TURNS = 256
_BATCH_CHARACTERS = 1_000_000
_READ_TURNS = 32
_DELETED_TURNS = 4096
_STAGE = "Indexing text"


def publish(workspace: Workspace, keys: Sequence[int], progress: OnProgress | None = None) -> None:
    """Afterwards every one of the turns is searchable as it now stands. Safe to repeat."""
    notice_loss(workspace)
    while stale := sorted(workspace.turns.stale(keys, workspace.edition)):
        done = 0
        for entries in _batches(each_entry(workspace.turns, stale)):
            if progress:
                progress(_STAGE, done, len(stale))
            _write(workspace, entries, _rows(workspace, entries))
            done += len(entries)
        with workspace.store.locked():
            check_edition(workspace)
            workspace.segments.settle()
        if progress:
            progress(_STAGE, len(stale), len(stale))


def withdraw(workspace: Workspace, keys: Sequence[int]) -> None:
    """Remove turns, all or none. Their rows follow; a row that outlives its turn is never shown."""
    with workspace.store.locked():
        workspace.turns.delete(keys)
        remove_rows(workspace, keys)


def remove_rows(workspace: Workspace, keys: Sequence[int]) -> None:
    """Call it under the lock. The next edition exists only while the store is being re-embedded."""
    live = workspace.store.setting("edition")
    for edition in (live, live + 1):
        segments = workspace.store.segments(workspace.namespace, edition)
        for start in range(0, len(keys), _DELETED_TURNS):
            segments.replace({}, keys[start : start + _DELETED_TURNS])


def notice_loss(workspace: Workspace) -> None:
    """If the namespace's tables have been deleted, all its turns are to be published again."""
    if workspace.has_segments or not workspace.turns.any_published(workspace.edition):
        return
    with workspace.store.locked():
        if not workspace.has_segments:
            workspace.writes.note_interruption()
            workspace.turns.unpublish(workspace.edition)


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


def _rows(workspace: Workspace, entries: Sequence[Entry]) -> dict[EncoderRole, list[Row]]:
    files = workspace.store.files
    drafts: dict[EncoderRole, list[Draft]] = {}
    for role in ENCODER_ROLES:
        if role == "text":
            drafts[role] = _embedded(
                workspace.models, workspace.turns, [draft for one in entries for draft in text_drafts(files, one)]
            )
        elif space := _space_in_use(workspace, role):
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


def _space_in_use(workspace: Workspace, role: EncoderRole) -> str | None:
    """Another process may have been the first to use the role."""
    is_live = workspace.edition == workspace.store.setting("edition")
    if is_live:
        workspace.models.spaces.update(recorded_spaces(workspace.store))
    return workspace.models.producer(role) if role in workspace.models.spaces else None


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


def _write(workspace: Workspace, entries: Sequence[Entry], rows: Mapping[EncoderRole, list[Row]]) -> None:
    """Models ran outside the lock, so turns that changed or went meanwhile are left out here."""
    turns, edition = workspace.turns, workspace.edition
    with workspace.store.locked():
        check_edition(workspace)
        notice_loss(workspace)
        had_rows = turns.stale([entry.key for entry in entries], edition)
        current = turns.versions(had_rows)
        versions = {entry.key: entry.version for entry in entries if current.get(entry.key) == entry.version}
        rows = {role: [row for row in found if row.segment.turn in versions] for role, found in rows.items()}
        turns.mark_published(dict.fromkeys(versions), edition)
        workspace.segments.replace(rows, [key for key in versions if had_rows[key]])
        with workspace.store.transaction():
            turns.mark_published(versions, edition)
            if rows["text"]:
                turns.keep_text_vectors(rows["text"], workspace.models.producer("text"))
