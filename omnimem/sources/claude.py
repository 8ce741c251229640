"""Claude's conversations.json. It has the text of attached documents, and only the names of other files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omnimem.sources.exports import NOTICES, AttachedFile, Export, SourceTurn, chat_metadata, digest, read_conversations
from omnimem.sources.parsing import as_dict, as_keyword, as_list, as_text, first_time, join_paragraphs

_SPEAKERS = {"human": "user", "user": "user", "assistant": "assistant"}
_SPOKEN = ("", "text", "voice_note")
_STAND_IN = re.compile(r"(?:```\n)?This block is not supported on your current device yet\.(?:\n```)?")


def recognises(export: Export) -> bool:
    return export.head_has(r'"chat_messages"\s*:\s*\[', r'"(?:uuid|sender)"\s*:')


def read(export: Export, path: Path) -> list[SourceTurn] | None:
    conversations = read_conversations(path)
    if not any("chat_messages" in one for one in conversations):
        return None
    return [turn for conversation in conversations for turn in _turns(export, conversation)]


def _turns(export: Export, conversation: dict[str, Any]) -> Iterator[SourceTurn]:
    title, at = as_text(conversation.get("name")), first_time(conversation.get("created_at"))
    chat = as_text(conversation.get("uuid")) or digest(title, at)
    for position, message in enumerate(map(as_dict, as_list(conversation.get("chat_messages")))):
        at = first_time(message.get("created_at")) or at
        documents, files = _attachments(message)
        text = join_paragraphs([_text(message), *documents])
        if (speaker := _SPEAKERS.get(as_keyword(message.get("sender")))) is None:
            export.skipped[NOTICES] += 1
        elif export.keeps(text, files):
            id = f"claude-{digest(chat, as_text(message.get('uuid')) or position)}"
            yield SourceTurn(text, (), at, speaker, f"claude-{chat}", chat_metadata("claude", title), id, files=files)


def _text(message: dict[str, Any]) -> str:
    """Return the words. `content` comes first: `text` may be empty, or have thinking and tool calls mixed in."""
    blocks = map(as_dict, as_list(message.get("content")))
    text = join_paragraphs(as_text(one.get("text")) for one in blocks if as_keyword(one.get("type")) in _SPOKEN)
    return _STAND_IN.sub("", text or as_text(message.get("text")) or as_text(message.get("content")))


def _attachments(message: dict[str, Any]) -> tuple[list[str], list[AttachedFile]]:
    """Return the text of each document under its name, and the other files."""
    entries = [as_dict(entry) for key in ("attachments", "files") for entry in as_list(message.get(key))]
    named = [(as_text(entry.get("file_name"))[:200], as_text(entry.get("extracted_content"))) for entry in entries]
    extracted = {name for name, content in named if content}
    documents = [f"[{name or 'attachment'}]\n{content}" for name, content in named if content]
    return documents, [AttachedFile(name) for name, _ in named if name not in extracted]
