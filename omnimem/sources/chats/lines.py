"""JSON Lines turns as an export among others: unlike `import`, it fetches no URL."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from omnimem.base.limits import MAX_EXPORT_BYTES
from omnimem.base.types import Attachment
from omnimem.sources import jsonl
from omnimem.sources.exports import Export, Message


def recognises(export: Export) -> bool:
    """Any such file is read, which names a key that is not a turn's. Tombstones are read with their turns."""
    return export.path.name != jsonl.FORGOTTEN or not export.bundle.has(str(export.folder / jsonl.TURNS))


def read(export: Export, path: Path, staging: Path) -> Iterator[Message]:
    if export.path.name == jsonl.TURNS and (forgotten := export.file(jsonl.FORGOTTEN).member):
        marks = export.bundle.document(forgotten, staging / jsonl.FORGOTTEN, MAX_EXPORT_BYTES)
        export.tombstones += jsonl.read_tombstones(marks)
    for line in jsonl.read_turns(path):
        files = []
        for item in line.turn.media:
            assert isinstance(item, Attachment)
            source = item.source.relative_to(path.parent) if isinstance(item.source, Path) else item.source
            file = export.file(str(source))
            files.append(replace(file, name=item.name or file.name, caption=item.caption))
        if export.keeps(line.turn.text, files):
            yield Message(replace(line.turn, media=()), files, line)
