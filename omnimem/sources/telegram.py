"""Telegram Desktop's result.json, of one chat or of a whole account."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omnimem.sources.exports import NOTICES, AttachedFile, Export, SourceTurn, chat_metadata, digest, read_json
from omnimem.sources.parsing import as_dict, as_list, as_text, first_time, join_paragraphs
from omnimem.sources.speakers import as_forwarded, as_quotation

_SIGNS_OF_CHAT = (
    r'"messages"\s*:\s*\[',
    r'"(?:from_id|date_unixtime|text_entities|\w+_(?:chat|(?:super)?group|channel))"',
)
_SIGNS_OF_ACCOUNT = r'"(?:about|personal_information)"\s*:', r'Telegram|"(?:chats|contacts)"\s*:'
_PLACEHOLDER = "(File "  # not included, over the size chosen, or unavailable


def recognises(export: Export) -> bool:
    return export.head_has(*_SIGNS_OF_CHAT) or export.head_has(*_SIGNS_OF_ACCOUNT)


def read(export: Export, path: Path) -> list[SourceTurn] | None:
    top = as_dict(read_json(path))
    listed = (as_dict(chat) for key in ("chats", "left_chats") for chat in as_list(as_dict(top.get(key)).get("list")))
    chats = [chat for chat in (top, *listed) if isinstance(chat.get("messages"), list)]
    if not any("type" in chat and all("date" in as_dict(one) for one in chat["messages"][:1]) for chat in chats):
        return None
    return [turn for chat in chats for turn in _turns(export, chat)]


def _turns(export: Export, chat: dict[str, Any]) -> Iterator[SourceTurn]:
    title, at = as_text(chat.get("name")), None
    name = as_text(chat.get("id")) or digest(title)
    for position, message in enumerate(map(as_dict, chat["messages"])):
        at = first_time(message.get("date_unixtime"), message.get("date")) or at
        text, files = _text(message), _files(export, message)
        if message.get("type") == "service":
            export.skipped[NOTICES] += 1
        elif export.keeps(text, files):
            speaker = as_text(message.get("from")) or as_text(message.get("from_id")) or None
            edited = as_text(message.get("edited_unixtime"))[:18]
            metadata = chat_metadata("telegram", title, int(edited) if edited.isdecimal() else 0)
            id = f"telegram-{digest(name, as_text(message.get('id')) or (position, str(at)))}"
            if (author := _author(message)) is not None:
                text = as_forwarded(text, author)
            yield SourceTurn(text, (), at, speaker, f"telegram-{name}", metadata, id, files=files)


def _author(message: dict[str, Any]) -> str | None:
    """Return who wrote a message that its sender passed on, else None. A deleted account has an empty name."""
    key = next((key for key in ("forwarded_from", "saved_from") if key in message), None)
    if key is None:
        return None
    author, id = as_text(message[key]), as_text(message.get(f"{key}_id"))
    is_namesake = bool(author) and author == as_text(message.get("from"))
    if id == as_text(message.get("from_id")) if id else is_namesake:
        return None
    return f"another {author}" if is_namesake else author


def _text(message: dict[str, Any]) -> str:
    """Return a message's text, followed by its poll, contact, place or sticker in words."""
    written = message.get("text") or message.get("text_entities")
    text = as_text(written) or _formatted(as_list(written))
    poll, contact = as_dict(message.get("poll")), as_dict(message.get("contact_information"))
    place = as_dict(message.get("location_information"))
    others = [
        [poll.get("question"), *(as_dict(answer).get("text") for answer in as_list(poll.get("answers")))],
        [contact.get(key) for key in ("first_name", "last_name", "phone_number")],
        [message.get("place_name"), message.get("address"), *(str(place[key]) for key in sorted(place))],
        [message.get("sticker_emoji")],
    ]
    return join_paragraphs([text, *(", ".join(filter(None, map(as_text, parts))) for parts in others)])


def _formatted(parts: list[Any]) -> str:
    """Join a list of strings and entities. A block quotation gets lines of its own, behind `>`."""
    text, is_after_quotation = "", False
    for part in parts:
        piece = as_text(part) or as_text(as_dict(part).get("text"))
        is_quotation = as_text(as_dict(part).get("type")).endswith("blockquote")
        if piece and text and (is_quotation or is_after_quotation) and "\n" not in (text[-1], piece[0]):
            text += "\n"
        text += as_quotation(piece) if is_quotation else piece
        is_after_quotation = is_quotation or (is_after_quotation and not piece)
    return text


def _files(export: Export, message: dict[str, Any]) -> list[AttachedFile]:
    if thumbnail := as_text(message.get("thumbnail")):
        export.claim(thumbnail)  # so that it is not indexed as a photo
    paths = filter(None, (as_text(message.get(key)) for key in ("photo", "file")))
    name = as_text(message.get("file_name"))[:200]
    return [AttachedFile(name) if path.startswith(_PLACEHOLDER) else export.claim(path) for path in paths]
