"""What consolidation needs of a store, for one namespace. All of it goes with the turns that it came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Protocol

from omnimem.base.types import FactKind, Tier
from omnimem.protocols import Vectors


@dataclass(frozen=True)
class FactContent:
    """What a fact says. `words` are as they were said or written, and `text` has absolute dates too.

    `question` is one that it answers, just "?" if none was found, and empty if it cannot cease to hold.
    `topic` is set for a standing fact about its speaker, which is in the profile.
    `lasting` is the chance that it lasts. `names` has the kind of each thing that it names.
    If the turn's speaker only `passed_on` the words, `speaker` is their author.
    If the turn is `undated`, its time is only that of a file's last copy or change.
    """

    words: str
    text: str
    speaker: str | None
    since: datetime
    kind: FactKind = "event"
    question: str = ""
    topic: str = ""
    lasting: float = 0.0
    file: str | None = None
    start: float | None = None
    end: float | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    passed_on: bool = False
    undated: bool = False

    @property
    def gist(self) -> str:
        """What its rivals are searched with. Its question brings it near other answers, however worded."""
        return f"{self.question} {self.words}".removeprefix("?").strip()


@dataclass(frozen=True)
class StoredFact:
    """A fact as it is stored. It has no vector if it was encoded for another space."""

    id: str
    turn: int
    context: int | None
    content: FactContent
    vector: Vectors | None
    settled: bool = False


@dataclass(frozen=True)
class Verdict:
    """The later of two facts `replaces` the earlier, or else repeats it."""

    earlier: str
    later: str
    replaces: bool


@dataclass(frozen=True)
class StoredEpisode:
    """An episode, or above level 0 a summary."""

    id: str
    level: int
    title: str
    text: str
    turns: Sequence[int]
    vector: Vectors | None


@dataclass(frozen=True)
class Outline:
    """A turn without its content. `learned` is when its present text was stored; `uses` are those counted so far.

    `derived` is the version that its facts were drawn from. `substance` is from 0 to 1: whether it has a fact, one that
    names something, and a state or decision that still holds.
    """

    key: int
    id: str
    version: int
    at: datetime
    learned: datetime
    session: str | None
    has_media: bool
    importance: float | None
    derived: int | None
    tier: Tier
    pinned: bool
    restored: datetime | None
    ends_episode: bool
    uses: int
    substance: float

    @property
    def conversation(self) -> str | date:
        return self.session or self.at.date()


class Knowledge(Protocol):
    """Models run outside the lock, so each write leaves out what has changed or gone since it was read."""

    def outlines(self, keys: Iterable[int] | None = None) -> dict[int, Outline]:
        """Of these turns or of all, in order of time."""

    def due(self) -> list[int]:
        """The turns whose facts are missing or outdated, in order of time."""

    def corrected(self, limit: int) -> list[int]:
        """The turns that were updated last."""

    def facts(self, turns: Iterable[int]) -> list[StoredFact]:
        """Those of these turns."""

    def versions(self, ids: Iterable[str]) -> tuple[list[StoredFact], list[Verdict]]:
        """These facts with all that verdicts link them to, and those verdicts."""

    def newest(self, until: datetime | None, speaker: str | None, limit: int, offset: int) -> list[str]:
        """The ids of facts, by when they began."""

    def containing(self, text: str) -> list[str]:
        """The ids of the facts that have this text, in any case."""

    def standing(self) -> list[str]:
        """The ids of the facts that have a topic."""

    def decisions(self) -> list[str]: ...

    def unsettled(self) -> list[str]: ...

    def unencoded(self, limit: int) -> list[StoredFact]: ...

    def names(self) -> dict[str, dict[str, int]]:
        """How often each name was taken for each kind, or was the "speaker" of a fact."""

    def naming(self, names: Iterable[str], speakers: bool) -> list[tuple[str, int]]:
        """The ids and turns of the facts that have one of these names, or with `speakers` are by one."""

    def save_facts(self, versions: Mapping[int, int], facts: Sequence[StoredFact], final: bool) -> int:
        """Make these the only facts of those turns, and return how many are new. Unless `final`, the turns stay due."""

    def save_vectors(self, vectors: Mapping[str, Vectors]) -> None:
        """Of facts, by id."""

    def settle(self, ids: Iterable[str], verdicts: Sequence[Verdict]) -> None: ...

    def episodes(self, level: int, turns: Iterable[int] | None = None) -> list[StoredEpisode]:
        """Those that have one of these turns, or all."""

    def episode_ids(self, level: int) -> dict[int, str]:
        """For each turn that has one in this space, the id of its episode or summary."""

    def save_episodes(self, versions: Mapping[int, int], episodes: Sequence[StoredEpisode]) -> None:
        """Each takes the place of any other of its level that shares a turn with it."""

    def drop_episodes(self, ids: Iterable[str]) -> None: ...


class Usage(Protocol):
    """How turns are kept and used. Times are Unix seconds."""

    def mark(self, keys: Iterable[int], **changes: Any) -> None:
        """Set any of an outline's `tier`, `pinned`, `restored` and `ends_episode`."""

    def tiers(self, keys: Iterable[int]) -> dict[int, Tier]:
        """Of those that have aged."""

    def note_uses(self, keys: Iterable[int], second: float) -> None:
        """Never waits: while another writer has the lock, this does nothing."""

    def count_uses(self) -> None: ...

    def used_with(self, key: int, within: float, counted: bool) -> dict[int, list[float]]:
        """For each other turn, the times at which it and this one had both been used within so many seconds."""

    def note_feedback(self, key: int, useful: bool, traits: Sequence[float]) -> None: ...

    def feedback(self, limit: int) -> list[tuple[bool, list[float]]]:
        """The latest."""
