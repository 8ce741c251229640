"""ChatGPT's conversations.json, or one of the files that it is split over."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from omnimem.base.types import Turn
from omnimem.sources.exports import Export, File, Message, digest, facts, fields, items, joined, keyword, moment, words

_ASSET = re.compile(r"file[-_][A-Za-z0-9]+")
_CITATION = re.compile("\ue200(?:cite|filecite)\ue202[^\ue200\ue201]*\ue201")
_SPOKEN = ("", "text", "multimodal_text", "code")


def read(export: Export, conversations: list[Any]) -> Iterator[Message]:
    assets: dict[str, str] = {}
    for member in export.bundle.starting_with("file", export.folder):
        if found := _ASSET.match(PurePosixPath(member).name):
            assets.setdefault(found[0], member)
    for conversation in map(fields, conversations):
        yield from _messages(export, conversation, assets)


def _messages(export: Export, conversation: dict[str, Any], assets: dict[str, str]) -> Iterator[Message]:
    nodes = {id: fields(node) for id, node in fields(conversation.get("mapping")).items()}
    messages = {id: message for id, node in nodes.items() if (message := fields(node.get("message")))}
    files = {id: _files(export, message, assets) for id, message in messages.items()}  # claims every branch's
    shown = [id for id in _branch(nodes, words(conversation.get("current_node"))) if id in messages]
    export.skipped["messages on abandoned branches"] += len(messages) - len(shown)
    title, at = (
        words(conversation.get("title")),
        moment(conversation.get("create_time"), conversation.get("update_time")),
    )
    chat = words(conversation.get("conversation_id") or conversation.get("id")) or digest(shown[:1], at)
    for id in shown:
        at = moment(messages[id].get("create_time")) or at
        speaker, text = _said(messages[id])
        if speaker is None or not (text is not None or files[id]):
            export.skipped["system, tool and reasoning messages"] += 1
        elif export.keeps(text or "", files[id]):
            name = f"chatgpt-{digest(chat, id)}"
            yield Message(
                Turn(text or "", (), at, speaker, f"chatgpt-{chat}", facts("chatgpt", title), name), files[id]
            )


def _branch(nodes: dict[str, dict[str, Any]], current: str) -> list[str]:
    """The ids from the root to the current node, or without one to the newest leaf."""
    parents = {id: words(node.get("parent")).lower() for id, node in nodes.items()}  # as the keys were folded
    if (id := current.lower()) not in nodes:
        inner = set(parents.values())
        leaves = [id for id in reversed(nodes) if id not in inner]
        id = max(
            leaves, key=lambda id: str(moment(fields(nodes[id].get("message")).get("create_time")) or ""), default=""
        )
    path: dict[str, None] = {}
    while id in nodes and id not in path:
        path[id] = None
        id = parents[id]
    return list(reversed(path))


def _said(message: dict[str, Any]) -> tuple[str | None, str | None]:
    """Speaker and text, as the chat showed them. Of a tool it showed only the pictures."""
    role, content = keyword(fields(message.get("author")).get("role")), fields(message.get("content"))
    if (
        role not in ("user", "assistant", "tool")
        or fields(message.get("metadata")).get("is_visually_hidden_from_conversation") is True
        or keyword(content.get("content_type")) not in _SPOKEN
    ):
        return None, None
    if role == "tool" or keyword(message.get("recipient")) not in ("", "all"):
        return "assistant", None
    parts = [words(part) or words(fields(part).get("text")) for part in items(content.get("parts"))]
    return role, _CITATION.sub("", joined(parts) or words(content.get("text")))


def _files(export: Export, message: dict[str, Any], assets: dict[str, str]) -> list[File]:
    names = dict.fromkeys(_pointers(items(fields(message.get("content")).get("parts"))), "")
    for upload in map(fields, items(fields(message.get("metadata")).get("attachments"))):
        if id := words(upload.get("id")):
            names[id] = words(upload.get("name"))[:200]
    files = []
    for id, name in names.items():
        if member := assets.get(id):
            file = export.file(str(PurePosixPath(member).relative_to(export.folder)))
            files.append(replace(file, name=name or file.name))
        else:
            files.append(File(name or id[:200], problem="it is not in the export"))
    return files


def _pointers(parts: list[Any]) -> Iterator[str]:
    """A spoken turn wraps the pointers to its sound and its video."""
    for part in map(fields, parts):
        if pointer := words(part.get("asset_pointer")):
            yield pointer.rpartition("://")[2]
        yield from _pointers(
            [part[key] for key in ("audio_asset_pointer", "video_container_asset_pointer") if key in part]
        )
