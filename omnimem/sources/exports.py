"""What the reader of an export is given, and what it returns."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, tzinfo
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal, TypeAlias

from omnimem.base.checks import to_record
from omnimem.base.errors import MediaError
from omnimem.base.limits import MAX_EXPORT_BYTES
from omnimem.base.storage import Origin, Tombstone
from omnimem.base.text_files import decode_head, read_text
from omnimem.base.types import Failure, Record, Turn
from omnimem.sources.bundles import Bundle
from omnimem.sources.parsing import as_dict, as_list, parse_json, relative_parts, without_secrets

DATE_ORDERS = ("dmy", "mdy", "ymd")
LEFT_OUT = "the export was made without it"
NOTICES = "system notices"
DERIVED_ID = "line-"
"""Begins an id that a reader made of a turn's whole content, because the file gave it none."""

IdScope: TypeAlias = Literal["global", "file"] | None
"""Where the ids of an export's turns are unique. None stands for chat messages that have no ids."""
Revision: TypeAlias = tuple[int, str, float]
"""Orders the copies of something: by its number, then by when it was changed, then by when its file was saved."""


@dataclass(frozen=True)
class AttachedFile:
    """A file that a turn names: its `member` of the bundle, or else the `problem`."""

    name: str
    member: str | None = None
    problem: str = LEFT_OUT
    caption: str | None = None
    content: bytes | None = field(default=None, repr=False)
    """Of a file that lies within the export itself. Its `member` is then only a name, unique in the export."""


@dataclass(frozen=True, kw_only=True)
class SourceTurn(Turn):
    """A turn with what else its source tells of it. In an export it has `files` in place of `media`."""

    files: Sequence[AttachedFile] = ()
    earlier: Sequence[Turn] = ()
    """Its former versions, oldest first."""
    origin: Origin | None = None
    pinned: bool = False
    hashes: Mapping[Path, str] = field(default_factory=dict)
    """The SHA-256 that each of its media should have."""
    place: str = ""
    """Where in its file it stands, such as "line 3"."""
    thread: Sequence[str] = ()
    """Names of messages in its conversation. It joins the session of a stored turn that has one of them."""
    revision: Revision = (0, "", 0.0)

    def versions(self, zone: tzinfo) -> list[Record]:
        """Return every version, checked and as it will be stored, oldest first."""
        return [to_record(turn, zone) for turn in (*self.earlier, self)]


@dataclass(frozen=True)
class Series:
    """The turns of one event, whose ids begin with its `session`. If it `is_whole`, it has no others.

    One that `is_listed` stands in a calendar, and not in an invitation, which has the id of its `mail`.
    """

    session: str
    revision: Revision
    turns: Sequence[SourceTurn]
    is_whole: bool
    is_cancelled: bool = False
    is_listed: bool = False
    mail: str | None = None


@dataclass(frozen=True)
class LeftOut:
    """Something that is not stored on purpose. `kind` is in the plural."""

    kind: str


Item: TypeAlias = SourceTurn | Series | LeftOut | Failure
"""What a reader in a decoding process yields. The source of a failure is a place in the file."""


@dataclass(frozen=True)
class Setting:
    """What such a reader knows besides the content. `path` is the one to show, and `owners` the user's addresses."""

    path: Path
    saved_at: datetime
    zone: tzinfo
    today: date
    owners: frozenset[str]


@dataclass
class Export:
    """The file `name` of a bundle. Reading it fills in the fields after `date_order`."""

    bundle: Bundle
    name: str
    date_order: str | None = None
    turns: list[SourceTurn] = field(default_factory=list)
    stream: Iterable[SourceTurn | Series] = ()
    """In place of `turns`, where they are read while they are stored."""
    id_scope: IdScope = "global"
    tombstones: list[Tombstone] = field(default_factory=list)
    claimed: set[str] = field(default_factory=set)
    """The other members of the bundle that belong to it."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many messages of each kind were left out."""

    @property
    def path(self) -> Path:
        """The path to show. In a zip, there is no such file."""
        return self.bundle.path / self.name

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.name).parent

    @cached_property
    def head(self) -> str:
        """The beginning of its text."""
        try:
            return decode_head(self.bundle.head(self.name))
        except MediaError:
            return ""  # it is then no export, and is reported as any other file is

    def head_has(self, *patterns: str) -> bool:
        return all(re.search(pattern, self.head, re.IGNORECASE) for pattern in patterns)

    def claim(self, path: str) -> AttachedFile:
        """Return the attachment at a path relative to this file, and keep it from being indexed by itself."""
        if not (parts := relative_parts(path)):
            problem = "it is named by a URL, or by a path that leads outside the export"
            return AttachedFile(without_secrets(path)[:200], problem=problem)
        member = str(self.folder.joinpath(*parts))
        if not self.bundle.has(member):
            return AttachedFile(parts[-1][:200], problem="it is not in the export")
        self.claimed.add(member)
        return AttachedFile(parts[-1], member)

    def keeps(self, text: str, files: Sequence[AttachedFile]) -> bool:
        """Return whether a message has anything in it, and count it as skipped if not."""
        if not (kept := bool(text.strip() or files)):
            self.skipped["empty messages"] += 1
        return kept


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, MAX_EXPORT_BYTES), path)


def read_conversations(path: Path) -> list[dict[str, Any]]:
    """Return the conversations of a JSON file: its list, its list under "conversations", or its only one."""
    document = read_json(path)
    return [as_dict(one) for one in as_list(document) or as_list(as_dict(document).get("conversations")) or [document]]


def digest(*parts: object) -> str:
    """Return a short hash of some values. Stored ids and marks are made of it, so it must never change."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def chat_metadata(source: str, chat: str, edited: float = 0) -> dict[str, Any]:
    """Return a message's metadata. Of two versions, the later has the greater `edited`."""
    return {name: value for name, value in {"source": source, "chat": chat, "edited": edited}.items() if value}
