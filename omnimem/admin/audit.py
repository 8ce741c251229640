"""Count what a namespace holds, and check a store's catalogue, media and search tables against each other."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from omnimem.base.errors import StoreError
from omnimem.base.files import Files
from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Entry
from omnimem.base.types import Checkup, OnProgress
from omnimem.ingest.publish import each_entry, publish, unpublish_if_lost
from omnimem.ingest.records import last_wipe
from omnimem.ingest.recovery import finish_interrupted
from omnimem.ingest.segments import media_candidates, text_candidates
from omnimem.runtime.models import Models, space_key
from omnimem.runtime.recorded import recorded_spaces
from omnimem.runtime.tables import Tables

_ADVICE = "`omnimem doctor --repair` rebuilds its search tables."


def check(tables: Tables, models: Models, repair: bool, progress: OnProgress) -> Checkup:
    """Check every namespace. Only what can be derived again is ever repaired; originals are never touched."""
    store, found = tables.store, Checkup()
    if damage := store.damage():
        found.problems.append(
            f"The catalogue is damaged ({damage[0]}). Export what can be read, or go back to a backup."
        )
        return found
    spoilt = dict(store.files.damaged_copies())
    for name in store.namespaces():
        one = tables.of(name)
        _check_media(one, spoilt, found)
        _check_tables(one, models, repair, progress, found)
    if strays := store.files.strays():
        found.notes.append(f"Media files that no record has: {len(strays):,}. `omnimem purge` erases them.")
    return found


def _check_media(tables: Tables, spoilt: Mapping[str, Path], found: Checkup) -> None:
    absent = []
    for entry in each_entry(tables.turns, tables.turns.keys()):
        for link in entry.links:
            if link.file and link.file.id in spoilt:
                found.problems.append(
                    f"{spoilt[link.file.id]} is missing or changed. It is {link.name} of the record {entry.record.id} "
                    f"in {tables.namespace}. Copy it back from a backup, or add the original again."
                )
            elif not (link.file and tables.store.files.locate(link.file.id)):
                absent.append(link.name)
    if absent:
        found.notes.append(
            f"In {tables.namespace}, files that the store has no copy of are not in their place: {len(absent):,}, "
            f"such as {absent[0]}. Index the folder that they are in now."
        )


def _check_tables(tables: Tables, models: Models, repair: bool, progress: OnProgress, found: Checkup) -> None:
    with tables.store.locked():
        faults = list(_faults(tables))
        if faults and repair:
            tables.writes.note_interruption()
            tables.turns.unpublish(tables.edition)
            tables.segments.drop()
    if faults and not repair:
        found.problems += [f"In {tables.namespace}, {fault}. {_ADVICE}" for fault in faults]
        return
    keys = tables.turns.keys()
    stale = len(tables.turns.stale(keys, tables.edition))
    if repair:
        publish(tables, models, keys, progress)
        finish_interrupted(tables, models, tables.writes.interrupted())
        found.repaired += [f"In {tables.namespace}, {fault}." for fault in faults]
    elif stale:
        found.notes.append(f"In {tables.namespace}, turns still to be indexed: {stale:,}. Run `omnimem index`.")


def _faults(tables: Tables) -> Iterator[str]:
    """Yield what is wrong with the tables. Call it under the lock. Turns known to be unfinished are not at fault."""
    keys, files = tables.turns.keys(), tables.store.files
    finished = sorted({*keys} - tables.turns.stale(keys, tables.edition).keys())
    if finished and not tables.has_segments:
        yield "the search tables are gone"
        return
    spaces = {role: space_key(space) for role, space in recorded_spaces(tables.store).items()}
    for role in ENCODER_ROLES:
        try:
            tables.segments.verify(role)
            rows_by_turn = tables.segments.rows_by_turn(role)
        except StoreError as error:
            yield f"the {role} table cannot be read ({error.__cause__ or error})"
            continue
        entries = each_entry(tables.turns, finished) if role in spaces else ()
        if wrong := [
            one for one in entries if not _fits(files, one, role, spaces[role], rows_by_turn.get(one.key, []))
        ]:
            yield f"turns with missing or surplus {role} rows: {len(wrong):,}, such as {wrong[0].record.id}"
        if (strays := rows_by_turn.keys() - {*keys}) and not tables.writes.interrupted():
            yield f"turns that have gone but still have {role} rows: {len(strays):,}"


def _fits(files: Files, entry: Entry, role: EncoderRole, space: str, writes: list[int]) -> bool:
    """Whether a turn has the right rows. Only the encoder can count a text's passages, so one write's will do."""
    if role == "text":
        return len(writes) == any(candidate.segment.text.strip() for candidate in text_candidates(files, entry))
    expected = sum(candidate.vector is not None for candidate in media_candidates(files, entry, role, space))
    return writes == ([expected] if expected else [])


def namespace_stats(tables: Tables) -> dict[str, Any]:
    """Return the counts of a namespace's records and media, and of the work that is left in it."""
    unpublish_if_lost(tables)
    keys, links, files = tables.turns.keys(), tables.turns.links(), tables.store.files
    readable = {link.file.id: link.file for link in links if link.file and not link.damaged}
    visible = {id for id, info in readable.items() if info.has_pictures}
    audible = {id for id, info in readable.items() if info.has_sound}
    undescribed = visible - files.done("caption", visible)
    return {
        "namespace": tables.namespace,
        "records": len(keys),
        "media": dict(sorted(Counter(info.modality for info in readable.values()).items())),
        "pending": {
            "missing_files": sum(link.file is None or link.damaged for link in links),
            "turns_to_index": len(tables.turns.stale(keys, tables.edition)),
            "files_to_embed": len(visible - files.done("visual", visible)),
            "files_to_transcribe": len(audible - files.done("speech", audible)),
            "files_without_sound_vectors": len(audible - files.done("sound", audible)),
            "turns_to_consolidate": len(tables.knowledge.due()),
            "shots_to_caption": sum(len(files.pieces(id, "visual")) for id in undescribed),
        },
        "encoders": {role: space.model for role, space in recorded_spaces(tables.store).items()},
        "all_forgotten_at": last_wipe(tables),
    }
