"""JSON Lines turns as an export among others: unlike `import`, it fetches no URL."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from omnimem.limits import MAX_EXPORT_BYTES
from omnimem.sources import jsonl
from omnimem.sources.chats.messages import Export, Message, fields
from omnimem.sources.documents import folded
from omnimem.types import Attachment

_CONTENT = {"text", "media", "speaker"}
_OTHERS = {"id", "at", "session", "metadata", "history", "origin", "pinned"}


def recognises(head: str) -> bool:
    """By the keys of the first line. One too long to be seen whole must begin as our own exports do."""
    first = head.lstrip().partition("\n")[0].partition("\r")[0]
    try:
        keys = folded(fields(json.loads(first))).keys()
    except (ValueError, RecursionError):
        return first.startswith('{"id": "') and '", "text": "' in first
    return bool(keys & _CONTENT) and keys <= _CONTENT | _OTHERS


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
