"""What the readers of exports share. A field of an unexpected type counts as absent."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path, PurePosixPath
from typing import Any

from omnimem.base.storage import Tombstone
from omnimem.base.types import Turn
from omnimem.sources.chats.bundles import Bundle
from omnimem.sources.jsonl import Line
from omnimem.sources.parsing import read_date, relative_parts

LEFT_OUT = "the export was made without it"
NOTICES, EMPTY = "system notices", "empty messages"

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_FIRST_MILLISECONDS = 1e11


@dataclass(frozen=True)
class File:
    """An attachment: its `member` of the bundle, or else the `problem`."""

    name: str
    member: str | None = None
    problem: str = LEFT_OUT
    caption: str | None = None


@dataclass(frozen=True)
class Message:
    """A turn whose media are `files`. `line` is its source, if that was JSON Lines."""

    turn: Turn
    files: Sequence[File] = ()
    line: Line | None = None


@dataclass
class Export:
    """The file `name` of a bundle. Reading it notes the files that are `claimed` and the messages `skipped`."""

    bundle: Bundle
    name: str
    date_order: str | None = None
    claimed: set[str] = field(default_factory=set)
    skipped: Counter[str] = field(default_factory=Counter)
    tombstones: list[Tombstone] = field(default_factory=list)

    @property
    def path(self) -> Path:
        """For messages: in a zip, there is no such file."""
        return self.bundle.path / self.name

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.name).parent

    def file(self, path: str) -> File:
        """The attachment at a path relative to this file."""
        if not (parts := relative_parts(path)):
            name = re.sub(r"(?<=//)[^/]*@|[?#].*", "", path)[:200]  # a URL's password and query may be secret
            return File(name, problem="it is named by a URL, or by a path that leads outside the export")
        member = str(self.folder.joinpath(*parts))
        if not self.bundle.has(member):
            return File(parts[-1][:200], problem="it is not in the export")
        self.claimed.add(member)
        return File(parts[-1], member)

    def keeps(self, text: str, files: Sequence[File]) -> bool:
        if not (kept := bool(text.strip() or files)):
            self.skipped[EMPTY] += 1
        return kept


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def facts(source: str, chat: str, edited: float = 0) -> dict[str, Any]:
    """A message's metadata. Of two versions, the later has the greater `edited`."""
    return {name: value for name, value in {"source": source, "chat": chat, "edited": edited}.items() if value}


def fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def words(value: object) -> str:
    """Exports do hold halves of emoji. An id stays the same if another program has written it as 7.0."""
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    return _HALF_CHARACTER.sub("\ufffd", value) if isinstance(value, str) else ""


def keyword(value: object) -> str:
    """A role or a type, in any letter case and with any spaces around it."""
    return words(value).strip().lower()


def joined(texts: Sequence[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def moment(*values: object) -> date | datetime | None:
    """The first that is a time, as text or as seconds since 1970."""
    for value in values:
        try:
            if isinstance(value, str) and not re.fullmatch(r"[\d.]{9,}", value):
                return read_date(value, "")
            if isinstance(value, str | int | float) and (seconds := float(value)) > 0:
                return datetime.fromtimestamp(seconds / (1000 if seconds > _FIRST_MILLISECONDS else 1), UTC)
        except (ValueError, OverflowError, OSError):
            continue  # the next one stands in
    return None
