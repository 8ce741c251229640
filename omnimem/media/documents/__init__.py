"""Documents, read into passages by page. Only for decoding workers.

`formats` recognises them and applies the limits. A format's reader takes a path and returns a `Document`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from omnimem.base.errors import MediaError

Passages: TypeAlias = Iterator[tuple[int, str]]
"""Stretches of prose and single rows of tables, each with its page, counted from 0."""


@dataclass
class Document:
    """An opened document. The last three fields are those of `FileInfo`, and are whole once `passages` is used up."""

    passages: Passages
    created: datetime | None = None
    pages: int | None = None
    pictured: list[int] = field(default_factory=list)
    scanned: list[int] = field(default_factory=list)


def iso_time(stated: str | None) -> datetime | None:
    """Return a stated time, or None if it is a year alone, words or no real day."""
    try:
        return datetime.fromisoformat((stated or "").strip())
    except ValueError:
        return None


def encrypted() -> MediaError:
    return MediaError("it is encrypted; save a copy without its password or copy protection")


def damaged(cause: object) -> MediaError:
    return MediaError(f"it is damaged ({cause}); get it again, or open it and save a copy")


def check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise MediaError(f"it is over the limit of {limit:,} {unit}; divide it")
