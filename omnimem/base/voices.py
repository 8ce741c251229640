"""Who speaks in the recordings of a namespace, as a store keeps it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Protocol

from omnimem.base.files import Piece
from omnimem.base.prompts import quote
from omnimem.base.types import Match, Media, Record, Utterance
from omnimem.protocols import Vectors

UNNAMED = re.compile(r"Voice \d+", re.IGNORECASE)
"""What a voice is called until it is named."""


@dataclass(frozen=True)
class Appearance:
    """One voice in the attachment of a turn at `position`, with the seconds of its phrases.

    `step` is the run of the model `producer` that found it. One that was imported has neither, nor a voiceprint, and
    only passes its name on. One that `is_chosen` got its speaker from the user, and is never moved to another.
    """

    turn: int
    position: int
    speaker: str
    spans: Sequence[Sequence[float]]
    voiceprint: Vectors | None = None
    producer: str = ""
    step: int = 0
    is_chosen: bool = False

    @property
    def seconds(self) -> float:
        return sum(end - start for start, end in self.spans)


class Voices(Protocol):
    """The appearances of one namespace. Each is deleted with its turn."""

    def all(self) -> list[Appearance]:
        """In the order of their turns' arrival."""

    def turns_by_speaker(self) -> dict[str, set[int]]: ...

    def last_number(self) -> int:
        """The highest of any unnamed voice. Those in the bin count, since they may return."""

    def due(self, keys: Sequence[int], producer: str) -> list[tuple[int, int, str, int]]:
        """The turn, position, file and step of each attachment whose appearances are not those that the step found."""

    def put(self, turn: int, position: int, appearances: Sequence[Appearance]) -> None:
        """Replace an attachment's appearances, which outdates its turn's rows."""


def is_named(speaker: str | None) -> bool:
    return bool(speaker) and not UNNAMED.fullmatch(speaker or "")


def is_other(speaker: str | None) -> bool:
    """Whether a voice is known to be of someone else than the user, who names theirs "me"."""
    return is_named(speaker) and (speaker or "").casefold() not in ("me", "user")


def voice_prefix(speaker: str | None) -> str:
    """Return what is put before a passage of a transcript, so that a query can name who spoke it."""
    return f"{speaker}: " if is_named(speaker) else ""


def spoken_by(speaker: str | None) -> str:
    """Return what evidence says of a speaker, if there is one. A name is the user's text, and so is quoted."""
    return f", spoken by {quote(speaker) if is_named(speaker) else speaker}" if speaker else ""


def utterances(phrases: Iterable[Piece], speakers: dict[tuple[float | None, ...], str]) -> list[Utterance]:
    """Join the phrases that follow each other in one voice. `speakers` goes by a phrase's start and end."""
    runs = ((speaker, [*run]) for speaker, run in groupby(phrases, lambda one: speakers.get((one.start, one.end))))
    return [
        Utterance(speaker, run[0].start or 0.0, run[-1].end or 0.0, " ".join(one.text for one in run))
        for speaker, run in runs
    ]


def utterance_at(item: Media, second: float | None) -> Utterance | None:
    """Return the last of a file's utterances that has begun by a second."""
    index = 0 if second is None else bisect_right(item.utterances, second, key=lambda one: one.start)
    return item.utterances[index - 1] if index else None


def by_speaker(record: Record, file: str, phrases: Iterable[Piece]) -> Iterator[tuple[str | None, list[Piece]]]:
    """Yield the phrases of a record's file in runs of one voice, each after its speaker."""
    item = next((one for one in record.media if one.id == file), None)
    runs = groupby(phrases, lambda one: said.speaker if item and (said := utterance_at(item, one.start)) else None)
    return ((speaker, [*run]) for speaker, run in runs)


def with_speaker(match: Match) -> Match:
    """Return a match with who spoke it, if it is a passage of a transcript."""
    if match.media and (said := utterance_at(match.media, match.start)):
        text = match.text.removeprefix(voice_prefix(said.speaker))
        return replace(match, text=text, speaker=said.speaker) if text and text in said.text else match
    return match
