"""A namespace's media by id, and pictures and sound cut from them."""

import math
from typing import Any

from omnimem.base.checks import checked_count, checked_text
from omnimem.base.errors import InputError, MediaError, MissingMediaError, NotFoundError
from omnimem.base.types import Media
from omnimem.context.snippets import NOUNS
from omnimem.ingest.acquire import unreadable
from omnimem.media.jobs import PromptClip, PromptPictures
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.decode_worker import Job
from omnimem.runtime.tables import Tables

_MAX_SIDE, _MAX_CLIP_SECONDS = 4096, 600


def media(tables: Tables, id: str) -> Media:
    entries = tables.turns.entries(tables.turns.having(checked_text(id, "id")))
    item = next((item for entry in entries for item in entry.record.media if item.id == id), None)
    if item is None:
        raise NotFoundError(f"The namespace {tables.namespace!r} has no media {id!r}. Records list their media.")
    if tables.store.files.locate(id) is None:
        raise unreadable(item.name, MissingMediaError("it has moved or changed"))
    return item


def picture(tables: Tables, decoder: DecodePool, id: str, second: float | None, side: int, page: int | None) -> bytes:
    item = media(tables, id)
    if item.modality == "audio":
        raise InputError(f"{item.name} is a recording, and has no picture. Ask for a clip of it.")
    at = None if second is None else min(_second(second), item.duration or 0.0)
    if item.modality == "document":
        if not item.pages:
            raise InputError(f"{item.name} is no PDF, so its pages cannot be shown. Open the file itself.")
        if (at := 0 if page is None else checked_count(page, "page", least=1) - 1) >= item.pages:
            raise InputError(f"{item.name} has no page {page}. Ask for one from 1 to {item.pages}.")
    job = PromptPictures(item.path, item.modality, [at], min(_MAX_SIDE, checked_count(side, "side", least=1)))
    return bytes(cut(decoder, item, job).jpeg)


def clip(tables: Tables, decoder: DecodePool, id: str, start: float, end: float) -> bytes:
    item = media(tables, id)
    if item.modality in ("image", "document"):
        raise InputError(f"{item.name} is a {NOUNS[item.modality]}, and has no sound. Ask for the picture.")
    if not 0 < _second(end) - _second(start) <= _MAX_CLIP_SECONDS:
        raise InputError(f"A clip must end after it starts, and within {_MAX_CLIP_SECONDS} seconds.")
    return bytes(cut(decoder, item, PromptClip(item.path, start, end)).wav)


def cut(decoder: DecodePool, item: Media, job: Job) -> Any:
    """Run a decoding job on a file, and return its first item."""
    [found] = decoder.collect([job])
    if isinstance(found, MediaError):
        raise unreadable(item.name, found) from found
    return found[0]


def _second(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InputError(f"A second must be a number from 0 on, not {value!r}.")
    return float(value)
