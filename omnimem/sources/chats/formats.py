"""Tell exports from other files by their beginnings, and hand each to its reader."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from omnimem.base.errors import InputError, MediaError
from omnimem.base.limits import MAX_EXPORT_BYTES
from omnimem.base.text_files import decode_head, read_text
from omnimem.sources.chats import chatgpt, claude, lines, telegram, whatsapp
from omnimem.sources.exports import Export, Message, fields, items
from omnimem.sources.parsing import parse_json

Format = Literal["json", "lines", "whatsapp"]

_JSON_SIGNS = [
    [re.compile(sign, re.IGNORECASE) for sign in signs]
    for signs in (
        [r'"mapping"\s*:\s*\{', r'"(?:current_node|create_time|author)"\s*:'],
        [r'"chat_messages"\s*:\s*\[', r'"(?:uuid|sender)"\s*:'],
        [r'"messages"\s*:\s*\[', r'"(?:from_id|date_unixtime|text_entities|\w+_(?:chat|group|supergroup|channel))"'],
        [r'"(?:about|personal_information)"\s*:', r'Telegram|"(?:chats|contacts)"\s*:'],
    )
]


def format_of(export: Export) -> Format | None:
    suffix = export.path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return "lines" if lines.recognises(export) else None
    if suffix not in (".txt", ".json"):
        return None
    try:
        start = export.bundle.head(export.name)
    except MediaError:
        return None  # it is reported as any other file is
    head = decode_head(start)
    if suffix == ".txt":
        return "whatsapp" if whatsapp.recognises(head, export.path) else None
    return "json" if any(all(sign.search(head) for sign in signs) for signs in _JSON_SIGNS) else None


def read(export: Export, format: Format, staging: Path) -> list[Message] | None:
    """All the messages, so that a mistake is met before any is stored. None if it is no export after all."""
    unpacked = staging / "export"
    try:
        path = export.bundle.document(export.name, unpacked, MAX_EXPORT_BYTES)
        if format == "lines":
            return list(lines.read(export, path, staging))
        text = read_text(path, MAX_EXPORT_BYTES)
        found = whatsapp.read(export, text) if format == "whatsapp" else _of_json(export, parse_json(text, path))
        return None if found is None else list(found)
    except MediaError as error:
        raise InputError(f"Cannot read {export.path}: {error}.") from error
    except InputError as error:
        raise InputError(str(error).replace(str(unpacked), str(export.path))) from error


def _of_json(export: Export, document: Any) -> Iterable[Message] | None:
    conversations = items(document) or items(fields(document).get("conversations")) or [document]
    nodes = (node for one in conversations for node in fields(fields(one).get("mapping")).values())
    if any("message" in fields(node) for node in nodes):
        return chatgpt.read(export, conversations)
    if any("chat_messages" in fields(one) for one in conversations):
        return claude.read(export, conversations)
    chats = telegram.chats_of(document)
    if any("type" in chat and all("date" in fields(one) for one in chat["messages"][:1]) for chat in chats):
        return telegram.read(export, chats)
    return None
