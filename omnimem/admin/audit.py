"""Hold a store's catalogue, media and search tables against each other."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from omnimem.base.errors import StoreError
from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Entry, Store
from omnimem.base.types import Checkup, OnProgress
from omnimem.ingest.publish import each_entry, publish
from omnimem.ingest.recovery import mend
from omnimem.ingest.rows import media_drafts, text_drafts
from omnimem.runtime.models import space_key
from omnimem.runtime.workspace import Workspace, recorded_spaces

_ADVICE = "`omnimem doctor --repair` rebuilds its search tables."


def check(workspace: Workspace, repair: bool, progress: OnProgress) -> Checkup:
    """Every namespace. Only what can be derived again is ever repaired; originals are never touched."""
    store, found = workspace.store, Checkup()
    if damage := store.damage():
        found.problems.append(
            f"The catalogue is damaged ({damage[0]}). Export what can be read, or go back to a backup."
        )
        return found
    spoilt = dict(store.files.spoilt_copies())
    for name in store.namespaces():
        one = replace(workspace, namespace=name, memo={})
        _check_media(one, spoilt, found)
        _check_tables(one, repair, progress, found)
    if strays := store.files.strays():
        found.notes.append(f"Media files that no record has: {len(strays):,}. `omnimem purge` erases them.")
    return found


def _check_media(workspace: Workspace, spoilt: Mapping[str, Path], found: Checkup) -> None:
    absent = []
    for entry in each_entry(workspace.turns, workspace.turns.keys()):
        for link in entry.links:
            if link.file and link.file.id in spoilt:
                found.problems.append(
                    f"{spoilt[link.file.id]} is missing or changed. It is {link.name} of the record {entry.record.id} "
                    f"in {workspace.namespace}. Copy it back from a backup, or add the original again."
                )
            elif not (link.file and workspace.store.files.locate(link.file.id)):
                absent.append(link.name)
    if absent:
        found.notes.append(
            f"In {workspace.namespace}, files that the store has no copy of are not in their place: {len(absent):,}, "
            f"such as {absent[0]}. Index the folder that they are in now."
        )


def _check_tables(workspace: Workspace, repair: bool, progress: OnProgress, found: Checkup) -> None:
    with workspace.store.locked():
        faults = list(_faults(workspace))
        if faults and repair:
            workspace.writes.note_interruption()
            workspace.turns.unpublish(workspace.edition)
            workspace.segments.drop()
    if faults and not repair:
        found.problems += [f"In {workspace.namespace}, {fault}. {_ADVICE}" for fault in faults]
        return
    keys = workspace.turns.keys()
    stale = len(workspace.turns.stale(keys, workspace.edition))
    if repair:
        publish(workspace, keys, progress)
        mend(workspace, workspace.writes.interrupted())
        found.repaired += [f"In {workspace.namespace}, {fault}." for fault in faults]
    elif stale:
        found.notes.append(f"In {workspace.namespace}, turns still to be indexed: {stale:,}. Run `omnimem index`.")


def _faults(workspace: Workspace) -> Iterator[str]:
    """Call it under the lock. Turns that are known to be unfinished are not at fault."""
    keys = workspace.turns.keys()
    finished = sorted({*keys} - workspace.turns.stale(keys, workspace.edition).keys())
    if finished and not workspace.has_segments:
        yield "the search tables are gone"
        return
    spaces = {role: space_key(space) for role, space in recorded_spaces(workspace.store).items()}
    for role in ENCODER_ROLES:
        try:
            workspace.segments.verify(role)
            census = workspace.segments.census(role)
        except StoreError as error:
            yield f"the {role} table cannot be read ({error.__cause__ or error})"
            continue
        entries = each_entry(workspace.turns, finished) if role in spaces else ()
        if wrong := [
            one for one in entries if not _fits(workspace.store, one, role, spaces[role], census.get(one.key, []))
        ]:
            yield f"turns with missing or surplus {role} rows: {len(wrong):,}, such as {wrong[0].record.id}"
        if (strays := census.keys() - {*keys}) and not workspace.writes.interrupted():
            yield f"turns that have gone but still have {role} rows: {len(strays):,}"


def _fits(store: Store, entry: Entry, role: EncoderRole, space: str, writes: list[int]) -> bool:
    """How many passages a text has is known only to the encoder, so any number from one write will do."""
    files = store.files
    if role == "text":
        return len(writes) == any(draft.segment.text.strip() for draft in text_drafts(files, entry))
    expected = sum(draft.vector is not None for draft in media_drafts(files, entry, role, space))
    return writes == ([expected] if expected else [])
