"""Telegram Desktop's result.json, of one chat or of a whole account."""

from collections.abc import Iterator
from typing import Any

from omnimem.base.types import Turn
from omnimem.sources.exports import NOTICES, Export, File, Message, digest, facts, fields, items, joined, moment, words
from omnimem.sources.speakers import forwarded, quoted

_PLACEHOLDER = "(File "  # not included, over the size chosen, or unavailable


def chats_of(document: object) -> list[dict[str, Any]]:
    top = fields(document)
    chats = [top, *(chat for key in ("chats", "left_chats") for chat in items(fields(top.get(key)).get("list")))]
    return [chat for chat in map(fields, chats) if isinstance(chat.get("messages"), list)]


def read(export: Export, chats: list[dict[str, Any]]) -> Iterator[Message]:
    for chat in chats:
        title, at = words(chat.get("name")), None
        name = words(chat.get("id")) or digest(title)
        for position, message in enumerate(map(fields, chat["messages"])):
            at = moment(message.get("date_unixtime"), message.get("date")) or at
            text, files = _text(message), _files(export, message)
            if message.get("type") == "service":
                export.skipped[NOTICES] += 1
            elif export.keeps(text, files):
                speaker = words(message.get("from")) or words(message.get("from_id")) or None
                edited = words(message.get("edited_unixtime"))[:18]
                metadata = facts("telegram", title, int(edited) if edited.isdecimal() else 0)
                id = f"telegram-{digest(name, words(message.get('id')) or (position, str(at)))}"
                if (author := _author(message)) is not None:
                    text = forwarded(text, author)
                yield Message(Turn(text, (), at, speaker, f"telegram-{name}", metadata, id), files)


def _author(message: dict[str, Any]) -> str | None:
    """Return who wrote a message that its sender passed on, else None. A deleted account has an empty name."""
    key = next((key for key in ("forwarded_from", "saved_from") if key in message), None)
    if key is None:
        return None
    author, id = words(message[key]), words(message.get(f"{key}_id"))
    is_namesake = bool(author) and author == words(message.get("from"))
    if id == words(message.get("from_id")) if id else is_namesake:
        return None
    return f"another {author}" if is_namesake else author


def _text(message: dict[str, Any]) -> str:
    """Formatted text is a list of strings and entities. Polls, places and contacts have no text of their own."""
    written = message.get("text") or message.get("text_entities")
    text = words(written) or _formatted(items(written))
    poll, contact, place = (fields(message.get(key)) for key in ("poll", "contact_information", "location_information"))
    others = [
        [poll.get("question"), *(fields(answer).get("text") for answer in items(poll.get("answers")))],
        [contact.get(key) for key in ("first_name", "last_name", "phone_number")],
        [message.get("place_name"), message.get("address"), *(str(place[key]) for key in sorted(place))],
        [message.get("sticker_emoji")],
    ]
    return joined([text, *(", ".join(filter(None, map(words, parts))) for parts in others)])


def _formatted(parts: list[Any]) -> str:
    """A block quotation gets lines of its own, behind `>`."""
    text, is_after_quotation = "", False
    for part in parts:
        piece = words(part) or words(fields(part).get("text"))
        is_quotation = words(fields(part).get("type")).endswith("blockquote")
        if piece and text and (is_quotation or is_after_quotation) and "\n" not in (text[-1], piece[0]):
            text += "\n"
        text += quoted(piece) if is_quotation else piece
        is_after_quotation = is_quotation or (is_after_quotation and not piece)
    return text


def _files(export: Export, message: dict[str, Any]) -> list[File]:
    if thumbnail := words(message.get("thumbnail")):
        export.file(thumbnail)  # claimed, so that it is not indexed as a photo
    paths = filter(None, (words(message.get(key)) for key in ("photo", "file")))
    name = words(message.get("file_name"))[:200]
    return [File(name) if path.startswith(_PLACEHOLDER) else export.file(path) for path in paths]
