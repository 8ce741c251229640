"""Check what a caller gave us before anything is stored."""

import json
import os
import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from omnimem.base.errors import InputError
from omnimem.base.limits import MAX_NAME_CHARACTERS, MAX_QUERY_CHARACTERS, MAX_TEXT_CHARACTERS, checked_nesting
from omnimem.base.times import parse_time
from omnimem.base.types import Attachment, MediaInput, Record, Turn

Item = TypeVar("Item")

_MORE_THAN_ANY_STORE = 10**9
_SOURCES = (str, bytes, os.PathLike)


def to_record(turn: Turn, zone: tzinfo) -> Record:
    """A turn's fields as they will be stored, without its media."""
    if turn.id == "":
        raise InputError("An id cannot be empty. Leave it out to have one made.")
    return Record(
        id=optional_text(turn.id, "id", MAX_NAME_CHARACTERS) or uuid.uuid4().hex,
        text=checked_text(turn.text, "text"),
        at=parse_time(datetime.now(zone) if turn.at is None else turn.at, zone),
        speaker=optional_text(turn.speaker, "speaker", MAX_NAME_CHARACTERS),
        session=optional_text(turn.session, "session", MAX_NAME_CHARACTERS),
        metadata=checked_metadata(turn.metadata, "metadata"),
    )


def checked_text(value: object, name: str, limit: int = MAX_TEXT_CHARACTERS) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string, not {type(value).__name__}.")
    if len(value) > limit:
        raise InputError(f"{name} has {len(value):,} characters, over the limit of {limit:,}. Shorten or divide it.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{name} is not valid Unicode at position {error.start}. Decode it first.") from error
    return value


def checked_several(values: Iterable[Item], name: str) -> Iterable[Item]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list or another iterable, not {type(values).__name__}.")
    return values


def checked_query(value: object) -> str:
    return checked_text(value, "A query", MAX_QUERY_CHARACTERS)


def checked_queries(values: Iterable[object]) -> list[str]:
    return [checked_query(value) for value in checked_several(values, "The queries")]


def checked_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"A path must be a string or a Path, not {type(value).__name__}. Give each by itself.")
    return Path(os.path.abspath(os.path.expanduser(value)))  # noqa: PTH100, PTH111 - links stay as they are


def optional_text(value: object, name: str, limit: int = MAX_TEXT_CHARACTERS) -> str | None:
    return None if value is None else checked_text(value, name, limit)


def checked_count(value: object, name: str, least: int = 0) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return min(int(value), _MORE_THAN_ANY_STORE)


def checked_metadata(value: object, name: str) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InputError(f'{name} must be a mapping with string keys, like {{"topic": "clay"}}.')
    checked_nesting(value, name)
    try:
        written = json.dumps(dict(value), allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only what JSON can ({error}). Convert that value.") from error
    return dict(json.loads(checked_text(written, f"{name}, as JSON,")))


def to_attachments(media: MediaInput | Iterable[MediaInput] | None) -> list[Attachment]:
    """One path is taken as a list of one, rather than letter by letter."""
    if media is None:
        return []
    is_single = isinstance(media, (*_SOURCES, Attachment, Mapping)) or not isinstance(media, Iterable)
    items: Any = [media] if is_single else media
    return [_attachment(item) for item in items]


def _attachment(item: object) -> Attachment:
    if isinstance(item, _SOURCES):
        item = Attachment(item)
    elif isinstance(item, tuple) and len(item) == 2:
        item = Attachment(*item)
    if not isinstance(item, Attachment) or not isinstance(item.source, _SOURCES):
        raise InputError(
            "Each media item must be a path, a URL, bytes, a (source, caption) pair or an Attachment, "
            f"not {type(getattr(item, 'source', item)).__name__}."
        )
    optional_text(item.caption, "A caption")
    optional_text(item.name, "A media name", MAX_NAME_CHARACTERS)
    return item
