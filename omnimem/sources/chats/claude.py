"""Claude's conversations.json. It has the text of attached documents, and only the names of other files."""

import re
from collections.abc import Iterator
from typing import Any

from omnimem.base.types import Turn
from omnimem.sources.exports import (
    NOTICES,
    Export,
    File,
    Message,
    digest,
    facts,
    fields,
    items,
    joined,
    keyword,
    moment,
    words,
)

_SPEAKERS = {"human": "user", "user": "user", "assistant": "assistant"}
_SPOKEN = ("", "text", "voice_note")
_STAND_IN = re.compile(r"(?:```\n)?This block is not supported on your current device yet\.(?:\n```)?")


def read(export: Export, conversations: list[Any]) -> Iterator[Message]:
    for conversation in map(fields, conversations):
        title, at = words(conversation.get("name")), moment(conversation.get("created_at"))
        chat = words(conversation.get("uuid")) or digest(title, at)
        for position, message in enumerate(map(fields, items(conversation.get("chat_messages")))):
            at = moment(message.get("created_at")) or at
            documents, files = _attached(message)
            text = joined([_text(message), *documents])
            if (speaker := _SPEAKERS.get(keyword(message.get("sender")))) is None:
                export.skipped[NOTICES] += 1
            elif export.keeps(text, files):
                id = f"claude-{digest(chat, words(message.get('uuid')) or position)}"
                yield Message(Turn(text, (), at, speaker, f"claude-{chat}", facts("claude", title), id), files)


def _text(message: dict[str, Any]) -> str:
    """`content` comes first: `text` may be empty, or have thinking and tool calls mixed in."""
    blocks = map(fields, items(message.get("content")))
    text = joined([words(block.get("text")) for block in blocks if keyword(block.get("type")) in _SPOKEN])
    return _STAND_IN.sub("", text or words(message.get("text")) or words(message.get("content")))


def _attached(message: dict[str, Any]) -> tuple[list[str], list[File]]:
    entries = [fields(entry) for key in ("attachments", "files") for entry in items(message.get(key))]
    named = [(words(entry.get("file_name"))[:200], words(entry.get("extracted_content"))) for entry in entries]
    extracted = {name for name, content in named if content}
    documents = [f"[{name or 'attachment'}]\n{content}" for name, content in named if content]
    return documents, [File(name) for name, _ in named if name not in extracted]
