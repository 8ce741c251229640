"""What goes into a memory and what comes out of it."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

Modality: TypeAlias = Literal["image", "audio", "video", "document"]
Describe: TypeAlias = Literal["all", "text", "off"]
Tier: TypeAlias = Literal["short", "mid", "long"]
FactKind: TypeAlias = Literal["state", "event", "decision"]
When: TypeAlias = date | datetime | str
MediaSource: TypeAlias = str | PathLike[str] | bytes
OnProgress: TypeAlias = Callable[[str, int, int], None]
"""Called with the name of a stage, the items it has done and their total."""


@dataclass(frozen=True)
class Attachment:
    """A path, URL or bytes, with a caption. With `copy=False` a path is referenced in place."""

    source: MediaSource
    caption: str | None = None
    name: str | None = None
    copy: bool = True


MediaInput: TypeAlias = MediaSource | Attachment | tuple[MediaSource, str | None]


@dataclass(frozen=True)
class Turn:
    """Something said or shown, to be remembered."""

    text: str = ""
    media: Sequence[MediaInput] = ()
    at: When | None = None
    speaker: str | None = None
    session: str | None = None
    metadata: Mapping[str, Any] | None = None
    id: str | None = None


@dataclass(frozen=True)
class Utterance:
    """What one voice says between two seconds of a recording. `speaker` is None where that is not sure."""

    speaker: str | None
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Voice:
    """Someone who is heard for so many `seconds` in the records `turns`. Until named, they are like "Voice 2".

    To know them by, `text` is the start of the longest thing that they say, from `start` to `end` of the file `media`.
    """

    name: str
    named: bool
    seconds: float
    turns: list[str]
    media: str | None = None
    start: float = 0.0
    end: float = 0.0
    text: str = ""


@dataclass(frozen=True)
class Media:
    """A file attached to a record. Its id is the SHA-256 of its content.

    Of a document, `ocr` is the beginning of its text. `pages` counts those that can be shown, which only a PDF has.
    """

    id: str
    name: str
    path: Path
    modality: Modality
    caption: str | None = None
    transcript: str | None = None
    ocr: str | None = None
    duration: float | None = None
    pages: int | None = None
    utterances: list[Utterance] = field(default_factory=list, compare=False, repr=False)


@dataclass(frozen=True)
class Record:
    """A stored turn. `place` is where its photo or video was taken, like "Ghent, Flanders, Belgium"."""

    id: str
    text: str
    at: datetime
    speaker: str | None = None
    session: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    media: list[Media] = field(default_factory=list)
    place: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Match:
    """The part of a record that a query found: its text, or a stretch of one of its media.

    In a document it has a `page`, counted from 1, and in a recording a `speaker`.
    """

    media: Media | None
    start: float | None
    end: float | None
    text: str
    page: int | None = None
    speaker: str | None = None


@dataclass(frozen=True)
class Fact:
    """One statement, true from `valid_from` up to but not including `valid_to`.

    It rests on the records `turns`, or on the stretch of the file `media` that was seen or heard there.
    `closed_by` is the id of the record that changed it, which we learned of at `closed_at`.
    If it is `undated`, `valid_from` is only a file's modification time, by which it had begun. `undated_end` says the
    same of `valid_to`.
    """

    id: str
    text: str
    kind: FactKind
    speaker: str | None
    valid_from: datetime
    valid_to: datetime | None
    learned_at: datetime
    turns: list[str]
    media: str | None = None
    start: float | None = None
    end: float | None = None
    closed_by: str | None = None
    closed_at: datetime | None = None
    undated: bool = False
    undated_end: bool = False


@dataclass(frozen=True)
class Profile:
    """Standing facts and instructions. `text` has the `facts` in their order, under headings, ready for a prompt."""

    text: str
    facts: list[Fact]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Episode:
    """A stretch of conversation at level 0; at levels 1 to 3, the summary of an aged day, week or month."""

    id: str
    level: int
    title: str
    text: str
    start: datetime
    end: datetime
    turns: list[str]
    media: list[str]


@dataclass(frozen=True)
class Node:
    """A person, place, organisation, project, decision or topic, with the records that it appears in, oldest first."""

    name: str
    kind: str
    first: datetime
    last: datetime
    turns: list[str]


@dataclass(frozen=True)
class Relation:
    """A neighbour in the context graph, and why it is one."""

    record: Record
    score: float
    reasons: list[str]


@dataclass(frozen=True)
class Retention:
    """Where ageing has put a record, and its score now."""

    tier: Tier
    score: float
    pinned: bool


@dataclass
class Consolidation:
    """What one consolidation did. `moves` has the new tier of each record that moved.

    `dropped` counts a chat model's facts that their source did not support. `active` counts the records that are not
    archived, and the summaries that stand for the rest.
    """

    turns: int = 0
    facts: int = 0
    dropped: int = 0
    closed: int = 0
    episodes: int = 0
    summaries: int = 0
    active: int = 0
    chat_calls: int = 0
    seconds: float = 0.0
    moves: dict[str, Tier] = field(default_factory=dict, repr=False)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Hit:
    """A record with its matches, best first. The score orders hits; it is not a probability.

    After a consolidation, recall adds the record's `facts` that bear on the question or have been closed.
    """

    record: Record
    score: float
    matches: list[Match]
    facts: list[Fact] = field(default_factory=list)


@dataclass(frozen=True)
class Context:
    """`text` cites `hits[0]` as [1], and so on. `parts` is that text and its media, as OpenAI-style content.

    `profile` has the standing facts that it begins with.
    """

    hits: list[Hit]
    text: str
    parts: list[dict[str, Any]] = field(repr=False)
    notes: list[str]
    profile: list[Fact] = field(default_factory=list)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Step:
    """Something that was done for an answer. `hits` are those that it added to the evidence, or looked at."""

    action: Literal["recall", "read", "search", "list", "look", "listen", "count", "calculate", "check"]
    request: str
    result: str
    hits: list[Hit] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Answer:
    """A bare answer with the hits it rests on. Notes say when it changed, and what could not be looked at.

    `confidence` is how often answers like it are right: 0 for an abstention, and None for a chat
    model's that could not be checked. `nearest` are the closest hits, also after an abstention.
    """

    text: str
    evidence: list[Hit]
    abstained: bool
    notes: list[str] = field(default_factory=list)
    confidence: float | None = None
    nearest: list[Hit] = field(default_factory=list, repr=False)
    steps: list[Step] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Failure:
    """A file or turn that was left out, and why. A missing file is attached by a later run."""

    source: str
    reason: str
    id: str | None = None
    missing: bool = False


@dataclass
class Report:
    """What one run of indexing did. The first four figures count turns, the next three files.

    `removed` has the ids of the records whose files were deleted from a watched folder.
    """

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    forgotten: int = 0
    encoded: int = 0
    reused: int = 0
    described: int = 0
    seconds: float = 0.0
    ids: list[str] = field(default_factory=list, repr=False)
    failed: list[Failure] = field(default_factory=list)
    skipped: list[Failure] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list, repr=False)


def warn(report: Report | Consolidation, message: str) -> None:
    logging.getLogger("omnimem").warning(message)
    report.warnings.append(message)


@dataclass
class Checkup:
    """What is wrong with a store, each with its remedy; what has been repaired; and what is merely worth knowing."""

    problems: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Filters(TypedDict, total=False):
    """What every query accepts. Bounds are inclusive, and a date covers its whole day."""

    after: When | None
    before: When | None
    modality: str | Sequence[str] | None
    speaker: str | None
    session: str | None
    place: str | None
    where: Mapping[str, Any] | None
    now: When | None
    as_of: When | None


def quietly(stage: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, default=_plain, indent=indent)


def _plain(item: Any) -> Any:
    if is_dataclass(item) and not isinstance(item, type):
        return vars(item)
    return item.isoformat() if isinstance(item, datetime) else str(item)
