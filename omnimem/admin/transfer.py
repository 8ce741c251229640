"""Export a namespace to JSON Lines with its media, and import one."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from omnimem.base.checks import to_attachments
from omnimem.base.disk import is_full, new_folder, sha256
from omnimem.base.errors import InputError
from omnimem.base.storage import Entry, Link, Store
from omnimem.base.types import Describe, Failure, OnProgress, Report, Turn, warn
from omnimem.base.voices import Appearance, is_named
from omnimem.ingest import records, voices
from omnimem.ingest.acquire import plain_suffix
from omnimem.ingest.indexer import check_describe
from omnimem.ingest.publish import each_entry
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources import jsonl

_STAGE = "Exporting"


def export(tables: Tables, target: Path, progress: OnProgress) -> Report:
    """Write the turns oldest first, so that turns of equal time arrive in the same order again."""
    report, turns = Report(), tables.turns
    keys, origins = turns.keys()[::-1], turns.origins()
    pinned = {key for key, outline in tables.knowledge.outlines().items() if outline.pinned}
    named = map_reduce(
        (one for one in tables.voices.all() if one.is_chosen or is_named(one.speaker)), lambda one: one.turn
    )
    with new_folder(target, tables.store.path) as folder:
        (folder / "media").mkdir()
        with (folder / jsonl.TURNS).open("w", encoding="utf-8", newline="\n") as lines:
            for entry in each_entry(tables.turns, keys):
                progress(_STAGE, len(report.ids), len(keys))
                media = [_media(tables.store, entry, at, folder, report) for at in range(len(entry.links))]
                for one in named.get(entry.key, []):
                    voice = {"name": one.speaker * is_named(one.speaker), "spans": one.spans, "chosen": one.is_chosen}
                    media[one.position].setdefault("voices", []).append(voice)
                if not (versions := turns.history(entry.key)):
                    continue  # forgotten meanwhile
                *earlier, latest = map(jsonl.fields_of, versions)
                origin = jsonl.origin_fields(origins[entry.key]) if entry.key in origins else None
                extras = {"media": media, "history": earlier, "origin": origin, "pinned": entry.key in pinned}
                lines.write(jsonl.as_line({"id": entry.record.id, **latest, **{k: v for k, v in extras.items() if v}}))
                report.ids.append(entry.record.id)
        if tombstones := tables.marks.tombstones():
            (folder / jsonl.FORGOTTEN).write_text("".join(map(jsonl.as_line, map(jsonl.tombstone_fields, tombstones))))
    progress(_STAGE, len(keys), len(keys))
    return report


def import_(
    tables: Tables, models: Models, decoder: DecodePool, source: Path, describe: Describe | None, progress: OnProgress
) -> Report:
    """Add the turns of a file. It is read twice, so that a mistake in it is met before anything is stored."""
    check_describe(describe)
    path = source / jsonl.TURNS if os.path.isdir(source) else source  # noqa: PTH112
    forgotten = path.with_name(jsonl.FORGOTTEN)
    has_tombstones = path.name == jsonl.TURNS and forgotten.is_file()
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        raise InputError(f"{path} is not a regular file, and cannot be read twice. Save it as one.")
    tombstones = list(jsonl.read_tombstones(forgotten)) if has_tombstones else []
    if not (_count_checked(tables.store, path) or tombstones):
        raise InputError(f"{path} has no turns. Each line is one, like " + '{"text": "Kiln day!", "at": "2024-03-02"}.')
    named = [*_checked_voices(path)]
    tables.marks.add_tombstones(tombstones)
    report = Report()
    records.add_many(tables, models, decoder, _turns(path, report), describe, progress, report)
    voices.restore(tables, models, [*_appearances(tables, named)])
    return report


def _checked_voices(path: Path) -> Iterator[jsonl.ExportedVoice]:
    for voice in jsonl.read_voices(path):
        try:
            yield voice._replace(name=voices.checked_name(voice.name))
        except InputError as error:
            raise InputError(f"{voice.place}: {error}") from error


def _appearances(tables: Tables, named: Iterable[jsonl.ExportedVoice]) -> Iterator[Appearance]:
    """Yield the voices whose turns are here, with the very files that they were exported with."""
    for voice in named:
        for entry in tables.turns.entries([tables.turns.key_of(voice.turn or "") or 0]):
            if any(link.file and link.file.id == voice.file for link in entry.links[voice.position :][:1]):
                yield Appearance(entry.key, voice.position, voice.name, voice.spans, is_chosen=voice.is_chosen)


def _media(store: Store, entry: Entry, position: int, folder: Path, report: Report) -> dict[str, Any]:
    """Copy a file, and return its entry. One that cannot be had gets one too, to be attached once it is put there."""
    link = entry.links[position]
    stem = link.file.id if link.file else f"missing-{entry.key}-{position}"
    path = f"media/{stem}{plain_suffix(link.name)}"
    if problem := _copy(store, link, folder / path):
        report.failed.append(Failure(link.name, problem, entry.record.id, missing=True))
    fields: dict[str, Any] = {"path": path, "name": link.name, "caption": link.caption}
    for item in entry.record.media:
        if item.id == stem:
            perceived = {"caption": not link.caption and item.caption, "transcript": item.transcript, "ocr": item.ocr}
            fields |= {"sha256": stem, "perceived": {name: text for name, text in perceived.items() if text}}
    return fields


def _copy(store: Store, link: Link, target: Path) -> str | None:
    """Copy a file, and return what was wrong, if anything. A changed one is exported too: it may be the last copy."""
    if link.file is None or (source := store.files.locate(link.file.id)) is None:
        return "it is not in its place"
    if target.exists():
        return None
    try:
        shutil.copyfile(source, target)
    except OSError as error:
        if is_full(error):
            raise
        target.unlink(missing_ok=True)
        return str(error.strerror)
    return None if sha256(target) == link.file.id else "it has changed since it was stored, and is exported as it is"


def _count_checked(store: Store, path: Path) -> int:
    """Check every turn of a file, and return their number."""
    count = 0
    for turn in jsonl.read_turns(path):
        try:
            to_attachments(turn.media)
            turn.versions(store.zone)
        except InputError as error:
            raise InputError(f"{path}, {turn.place}: {error}") from error
        count += 1
    return count


def _turns(path: Path, report: Report) -> Iterator[Turn]:
    for turn in jsonl.read_turns(path):
        for file, expected in turn.hashes.items():
            if os.path.isfile(file) and os.access(file, os.R_OK) and sha256(file) != expected:  # noqa: PTH113
                warn(report, f"{file} has changed since it was exported, and is imported as it is now.")
        yield turn
