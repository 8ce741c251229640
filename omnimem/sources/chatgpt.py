"""ChatGPT's conversations.json, or one of the files that it is split over."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from omnimem.sources.exports import AttachedFile, Export, SourceTurn, chat_metadata, digest, read_conversations
from omnimem.sources.parsing import as_dict, as_keyword, as_list, as_text, first_time, join_paragraphs
from omnimem.sources.widgets import without_widgets

_ASSET = re.compile(r"file[-_][A-Za-z0-9]+")
_SPOKEN = ("", "text", "multimodal_text", "code")
_WRAPPED = ("audio_asset_pointer", "video_container_asset_pointer")


def recognises(export: Export) -> bool:
    return export.head_has(r'"mapping"\s*:\s*\{', r'"(?:current_node|create_time|author)"\s*:')


def read(export: Export, path: Path) -> list[SourceTurn] | None:
    conversations = read_conversations(path)
    if not any("message" in as_dict(node) for one in conversations for node in as_dict(one.get("mapping")).values()):
        return None
    assets: dict[str, str] = {}
    for member in export.bundle.starting_with("file", export.folder):
        if found := _ASSET.match(PurePosixPath(member).name):
            assets.setdefault(found[0], member)
    return [turn for conversation in conversations for turn in _turns(export, conversation, assets)]


def _turns(export: Export, conversation: dict[str, Any], assets: dict[str, str]) -> Iterator[SourceTurn]:
    nodes = {id: as_dict(node) for id, node in as_dict(conversation.get("mapping")).items()}
    messages = {id: message for id, node in nodes.items() if (message := as_dict(node.get("message")))}
    files = {id: _files(export, message, assets) for id, message in messages.items()}  # claims every branch's
    shown = [id for id in _branch(nodes, as_text(conversation.get("current_node"))) if id in messages]
    export.skipped["messages on abandoned branches"] += len(messages) - len(shown)
    metadata = chat_metadata("chatgpt", as_text(conversation.get("title")))
    at = first_time(conversation.get("create_time"), conversation.get("update_time"))
    chat = as_text(conversation.get("conversation_id") or conversation.get("id")) or digest(shown[:1], at)
    for id in shown:
        at = first_time(messages[id].get("create_time")) or at
        speaker, text = _speaker_and_text(messages[id])
        if speaker is None or not (text is not None or files[id]):
            export.skipped["system, tool and reasoning messages"] += 1
        elif export.keeps(text or "", files[id]):
            turn_id = f"chatgpt-{digest(chat, id)}"
            yield SourceTurn(text or "", (), at, speaker, f"chatgpt-{chat}", metadata, turn_id, files=files[id])


def _branch(nodes: dict[str, dict[str, Any]], current: str) -> list[str]:
    """Return the ids from the root to the current node, or without one to the newest leaf."""
    parents = {id: as_text(node.get("parent")).lower() for id, node in nodes.items()}  # as the keys were folded
    if (id := current.lower()) not in nodes:
        inner = set(parents.values())
        leaves = {id: as_dict(nodes[id].get("message")) for id in reversed(nodes) if id not in inner}
        id = max(leaves, key=lambda id: str(first_time(leaves[id].get("create_time")) or ""), default="")
    path: dict[str, None] = {}
    while id in nodes and id not in path:
        path[id] = None
        id = parents[id]
    return list(reversed(path))


def _speaker_and_text(message: dict[str, Any]) -> tuple[str | None, str | None]:
    """Return both as the chat showed them. Of a tool it showed only the pictures."""
    role, content = as_keyword(as_dict(message.get("author")).get("role")), as_dict(message.get("content"))
    if (
        role not in ("user", "assistant", "tool")
        or as_dict(message.get("metadata")).get("is_visually_hidden_from_conversation") is True
        or as_keyword(content.get("content_type")) not in _SPOKEN
    ):
        return None, None
    if role == "tool" or as_keyword(message.get("recipient")) not in ("", "all"):
        return "assistant", None
    parts = [as_text(part) or as_text(as_dict(part).get("text")) for part in as_list(content.get("parts"))]
    return role, without_widgets(join_paragraphs(parts) or as_text(content.get("text")))


def _files(export: Export, message: dict[str, Any], assets: dict[str, str]) -> list[AttachedFile]:
    names = dict.fromkeys(_pointers(as_list(as_dict(message.get("content")).get("parts"))), "")
    for upload in map(as_dict, as_list(as_dict(message.get("metadata")).get("attachments"))):
        if id := as_text(upload.get("id")):
            names[id] = as_text(upload.get("name"))[:200]
    files = []
    for id, name in names.items():
        if member := assets.get(id):
            file = export.claim(str(PurePosixPath(member).relative_to(export.folder)))
            files.append(replace(file, name=name or file.name))
        else:
            files.append(AttachedFile(name or id[:200], problem="it is not in the export"))
    return files


def _pointers(parts: list[Any]) -> Iterator[str]:
    """Yield the ids of the parts' files. A spoken turn wraps the pointers to its sound and its video."""
    for part in map(as_dict, parts):
        if pointer := as_text(part.get("asset_pointer")):
            yield pointer.rpartition("://")[2]
        yield from _pointers([part[key] for key in _WRAPPED if key in part])
