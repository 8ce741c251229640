"""What the core needs of a store. docs/formats.md describes the one that ships."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias
from zoneinfo import ZoneInfo

from omnimem.base.files import FileInfo, Files
from omnimem.base.knowledge_storage import Knowledge, Usage
from omnimem.base.places import Location, Position, locate, position_in
from omnimem.base.types import Record
from omnimem.base.voices import Voices
from omnimem.protocols import Vectors

EncoderRole: TypeAlias = Literal["text", "visual", "sound"]

ENCODER_ROLES: tuple[EncoderRole, ...] = ("text", "visual", "sound")
BIN = "\0bin "
"""Put before a namespace's name, it names where the turns of deleted files wait, unseen, for their files to return."""


@dataclass(frozen=True)
class Link:
    """An attachment of a turn. Without a `file` it is pending, and `source` is where to look."""

    name: str
    caption: str | None
    source: str | None
    copy: bool
    file: FileInfo | None = None
    damaged: bool = False


class Attached(NamedTuple):
    """A turn's attachments, which are far quicker to read than its `Entry`."""

    key: int
    id: str
    has_text: bool
    links: list[Link]


@dataclass
class Heading:
    """What a turn is browsed by. `at` is in ISO 8601, and `kinds` has the modality of each of its readable files.

    `speakers` are its own, and the voices in its recordings.
    """

    key: int
    id: str
    at: str
    speakers: tuple[str, ...]
    kinds: tuple[str, ...]
    position: Position | None

    @cached_property
    def location(self) -> Location | None:
        return locate(self.position)


@dataclass(frozen=True)
class Origin:
    """The file that a turn was made from, where it last lay, and the SHA-256 of its content and of its essence."""

    path: Path
    digest: str
    is_note: bool
    essence: str | None = None


@dataclass(frozen=True)
class Original:
    """A turn's fields as it was first stored, with every text that it has had."""

    key: int
    id: str
    at: datetime
    speaker: str | None
    session: str | None
    metadata: dict[str, Any]
    texts: set[str]


Mark: TypeAlias = tuple[str, str]
"""Something by which a source is known again, and a note for whoever meets it, which may be empty."""


class Tombstone(NamedTuple):
    """A forgotten turn's mark as it is kept: a digest, and a note that only the mark itself opens."""

    digest: bytes
    note: bytes


@dataclass(frozen=True)
class Entry:
    """A turn as the catalogue holds it. `version` rises whenever its searchable rows are outdated."""

    key: int
    version: int
    record: Record
    links: list[Link]

    @property
    def location(self) -> Location | None:
        in_files = (link.file.position for link in self.links if link.file and link.file.position)
        return locate(position_in(self.record.metadata) or next(in_files, None))


@dataclass(frozen=True)
class Segment:
    """A searchable part of a turn: of its text, or of the file with the id `file`."""

    turn: int
    file: str | None
    start: float | None
    end: float | None
    text: str

    @property
    def is_perceived(self) -> bool:
        """Whether it is of a picture or a recording, and neither the turn's words nor a document's."""
        return self.file is not None and (self.start is None or self.end is not None)


@dataclass(frozen=True)
class Row:
    """A segment with its vector, and what queries filter it by. `about` is the first and last day it speaks of.

    `voice` is who speaks it, in a recording. One that `is_name` is for keywords alone, and has a vector of zeros.
    """

    segment: Segment
    vector: Vectors
    record: Record
    modalities: Sequence[str]
    about: tuple[date, date] | None = None
    voice: str | None = None
    is_name: bool = False


@dataclass(frozen=True)
class TurnContext:
    """A turn's conversation, speaker and day. A conversation is a session, or for turns without one a day."""

    conversation: str | date
    speaker: str | None
    day: date


@dataclass(frozen=True)
class Scope:
    """Which rows a query may see. A date bound covers its whole day.

    `during` is a first and a last day: it admits what was said then, and what was said about then.
    `at_place` has the turns that a filter by place admits, and `turns` those that a step of the query looks among.
    """

    after: Sequence[date | datetime] = ()
    before: Sequence[date | datetime] = ()
    modalities: Sequence[str] = ()
    speaker: str | None = None
    session: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    during: tuple[date, date] | None = None
    at_place: Sequence[int] | None = None
    turns: Sequence[int] = ()


Scored: TypeAlias = list[tuple[Segment, float]]


class Turns(Protocol):
    """The turns of one namespace. Nothing here reads or writes those of another."""

    def key_of(self, id: str) -> int | None: ...

    def keys(
        self,
        limit: int | None = None,
        offset: int = 0,
        after: Sequence[date | datetime] = (),
        before: Sequence[date | datetime] = (),
        id_prefix: str = "",
    ) -> list[int]:
        """Newest first; of equal times, the later arrival first. The bounds are those of a `Scope`."""

    def headings(self) -> Sequence[Heading]:
        """Of every turn, newest first as their own clocks showed. Only the first call reads them all."""

    def having(self, file: str) -> list[int]:
        """The newest turn that has a file, if any."""

    def count(self) -> int: ...

    def entries(self, keys: Iterable[int]) -> list[Entry]:
        """The turns that still exist, in the order asked for."""

    def attached(self, keys: Iterable[int]) -> list[Attached]:
        """Those of the turns that have attachments, in the order of arrival."""

    def links(self) -> list[Link]:
        """The attachments of every turn, in no order."""

    def positions(self) -> dict[int, Position]:
        """Return the position of each turn that has one: that of its metadata, or else of its first file with any."""

    def speakers(self) -> list[str]: ...

    def contexts(self, keys: Iterable[int]) -> dict[int, TurnContext]: ...

    def texts(self, keys: Iterable[int]) -> dict[int, str]:
        """The words of the turns that still exist, in the order asked for. Unlike `entries`, it reads no media."""

    def neighbours(self, key: int, reach: int) -> dict[int, int]:
        """The turns around one in its conversation, by their distance from it: -1 is the one before."""

    def history(self, key: int) -> list[Record]:
        """Every version of a turn, oldest first."""

    def revised_at(self, key: int) -> list[datetime]:
        """When each of a turn's earlier versions was replaced, oldest first."""

    def insert(self, record: Record, links: Sequence[Link]) -> int: ...

    def revise(self, key: int, record: Record) -> None:
        """Change a turn's fields, keeping the old ones in its history."""

    def relink(self, key: int, position: int, link: Link) -> None: ...

    def unlink(self, key: int, start: int) -> None:
        """Remove a turn's attachments from a position on. What was derived from them goes once the turn is revised."""

    def origins(self, keys: Iterable[int] | None = None) -> dict[int, Origin]:
        """Of these turns, or of all."""

    def set_origin(self, key: int, origin: Origin) -> None: ...

    def made_from(self, paths: Collection[Path], digest: str | None = None) -> list[int]:
        """The turns, here and in the bin, whose origin has one of the paths or this digest."""

    def move(self, keys: Sequence[int], namespace: str) -> None:
        """Move turns to the bin or back, with their history, files and pins. They lose their facts and rows."""

    def originals_with(
        self, field: Literal["key", "text", "session"], values: Iterable[int | str], id_prefix: str
    ) -> list[Original]:
        """The turns whose ids begin so, and of which any version has one of the values, in the order of arrival."""

    def delete(self, keys: Sequence[int]) -> None:
        """Remove turns, with their marks and every file and derived datum that nothing else uses."""

    def versions(self, keys: Iterable[int]) -> dict[int, int]: ...

    def stale(self, keys: Sequence[int], edition: int) -> dict[int, bool]:
        """The turns whose rows are outdated, each with whether it has any."""

    def mark_published(self, versions: Mapping[int, int | None], edition: int) -> None:
        """Record which version each turn's rows show; None while they are being changed."""

    def any_published(self, edition: int) -> bool: ...

    def unpublish(self, edition: int) -> None:
        """Record that no turn has rows."""

    def text_vectors(self, texts: Iterable[str], space: str) -> dict[str, Vectors]:
        """The vectors of those passages that were encoded before."""

    def keep_text_vectors(self, rows: Sequence[Row], space: str) -> None: ...


class Marks(Protocol):
    """How the sources of one namespace's turns are known again. A forgotten turn's id is one of its marks."""

    def notes(self, marks: Iterable[str]) -> dict[str, list[str]]:
        """Those of the marks that are known, of stored and forgotten turns alike, each with its notes."""

    def is_forgotten(self, mark: str) -> bool: ...

    def add(self, marks: Iterable[Mark], key: int | None = None) -> None:
        """Give them to a turn. Without one, they are tombstones."""

    def make_tombstones(self, keys: Iterable[int]) -> None:
        """Make tombstones of these turns' ids and marks."""

    def has_tombstones(self) -> bool: ...

    def tombstones(self) -> list[Tombstone]: ...

    def add_tombstones(self, tombstones: Iterable[Tombstone]) -> None:
        """Except the ids of turns that are here."""

    def clear(self) -> None: ...


class Writes(Protocol):
    """Tells whether a write to one namespace was cut short, in any process."""

    def under_way(self) -> AbstractContextManager[None]: ...

    def interrupted(self) -> list[str]:
        """A name for each write that was killed or failed, until it is dismissed."""

    def note_interruption(self) -> None: ...

    def dismiss(self, interruptions: Iterable[str]) -> None: ...


class Segments(Protocol):
    """The searchable rows of one namespace."""

    def size(self, role: EncoderRole) -> int:
        """The number of rows in a space."""

    def replace(self, rows: Mapping[EncoderRole, Sequence[Row]], outdated: Sequence[int]) -> None:
        """Add rows, then remove the earlier rows of the outdated turns."""

    def settle(self) -> None:
        """After a run of writes, index the new rows if they are many. They are found either way."""

    def nearest(self, role: EncoderRole, vector: Vectors, scope: Scope, turns: int) -> Scored:
        """The best rows by dot product, of at least so many turns if there are that many.

        In a large space, one of the best may rarely be missed.
        """

    def keyword(self, text: str, scope: Scope, turns: int) -> Scored:
        """The same by BM25, as a share of what a row with all the words, each unique, would get."""

    def turns_in(self, scope: Scope) -> set[int]:
        """The turns that have a row in this scope."""

    def rows_by_turn(self, role: EncoderRole) -> dict[int, list[int]]:
        """For each turn, how many rows it has from each write. Only an interrupted one leaves two figures."""

    def verify(self, role: EncoderRole) -> None:
        """Read every row and try the indexes. Damage raises `StoreError`."""

    def rewrite(self, turns: Collection[int]) -> None:
        """Write the tables and their indexes afresh, with the rows of these turns and no trace of any other."""

    def drop(self) -> None: ...


class Store(Protocol):
    """One folder, safe to open from many threads and processes."""

    @property
    def path(self) -> Path: ...

    @property
    def zone(self) -> ZoneInfo: ...

    @property
    def files(self) -> Files: ...

    def turns(self, namespace: str) -> Turns: ...

    def marks(self, namespace: str) -> Marks: ...

    def knowledge(self, namespace: str, space: Callable[[], str]) -> Knowledge:
        """`space` names the text encoder. Vectors are saved under it, and those of another count as missing."""

    def voices(self, namespace: str) -> Voices: ...

    def usage(self, namespace: str) -> Usage: ...

    def segments(self, namespace: str, edition: int) -> Segments:
        """An edition is one complete set of rows. Re-embedding builds the next beside it."""

    def has_segments(self, namespace: str, edition: int) -> bool:
        """False until something is published, and after the tables have been deleted. It opens none."""

    def writes(self, namespace: str) -> Writes: ...

    def namespaces(self) -> list[str]: ...

    def locked(self) -> AbstractContextManager[object]:
        """Exclude every other writer."""

    def reembedding(self) -> AbstractContextManager[object]:
        """Refuse if another re-embedding is under way."""

    def transaction(self) -> AbstractContextManager[object]:
        """Take the lock, and make the catalogue's changes durable together or not at all."""

    def setting(self, name: str) -> Any: ...

    def set_setting(self, name: str, value: Any) -> None: ...

    def drop_editions(self, keep: int) -> None: ...

    def drop_spaces(self, keep: Iterable[str]) -> None: ...

    def note_forgetting(self, namespace: str) -> None:
        """Call it in the transaction that forgets."""

    def erase_forgotten(self) -> None:
        """Purge the namespaces in which forgetting has been noted, if there are any."""

    def purge(self) -> None:
        """Erase every byte of what has been deleted, in every namespace, and every cache.

        Of the bin, it erases the turns that hold nothing but what their deleted files held.
        """

    def back_up(self, target: Path) -> None:
        """Make a new folder a copy of the store as it was at one moment."""

    def damage(self) -> list[str]:
        """What is wrong within the catalogue itself."""

    def close(self) -> None: ...


def speakers_around(turns: Turns, key: int, reach: int) -> set[str | None]:
    return {one.speaker for one in turns.contexts(turns.neighbours(key, reach).values()).values()}
