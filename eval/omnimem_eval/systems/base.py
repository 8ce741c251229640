"""A system is a class that is built with one `History`, and follows `Retriever` or `Reader`.

It may have a `note`, a sentence for the report on how it was run, and a method `close()`.
"""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

from omnimem import Hit, InputError, Media, Memory, OmnimemError, Record, Turn
from omnimem.base.disk import PRIVATE_FOLDER
from omnimem.base.files import TAG_MARK
from omnimem.base.storage import Entry
from omnimem.base.times import day_of, parse_when
from omnimem.base.types import When
from omnimem.runtime.open_store import Workspace
from omnimem.runtime.plugins import suggest

Factory: TypeAlias = Callable[["History"], object]
_GROUP = "omnimem.system"


@dataclass(frozen=True)
class History:
    """All that a system may know: the benchmark's `turns`, and the `memory` that has indexed them, to read only."""

    turns: Sequence[Turn]
    now: When | None
    persona: str
    memory: Memory

    @property
    def workspace(self) -> Workspace:
        """The encodings and the models that all systems share."""
        return self.memory.workspace

    @cached_property
    def entries(self) -> list[Entry]:
        """The stored turns, oldest first."""
        turns = self.workspace.tables.turns
        return turns.entries(reversed(turns.keys()))

    @cached_property
    def records(self) -> list[Record]:
        """The same with their media's captions, transcripts and OCR text."""
        return [entry.record for entry in self.entries]

    @property
    def today(self) -> date:
        if self.now is None:
            return self.records[-1].at.date()
        return day_of(parse_when(self.now, self.workspace.tables.store.zone, "now"))

    @property
    def folder(self) -> Path:
        """A place inside the store for systems' own files. A purge empties it."""
        folder = self.memory.path / "eval"
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        return folder


def text_of(record: Record) -> str:
    """A turn as a text memory has it: its words, and all that is written of its media."""
    return "\n".join([said(record), *filter(None, map(described, record.media))])


def said(record: Record) -> str:
    return f"{record.speaker}: {record.text}" if record.speaker else record.text


def described(item: Media) -> str:
    """Tags are left out, as they are from the store's text index: they are the visual encoder's guesses."""
    caption = None if (item.caption or "").startswith(TAG_MARK) else item.caption
    texts = {"caption": caption, "transcript": item.transcript, "text": item.ocr}
    return "\n".join(f"{item.modality} {kind}: {text}" for kind, text in texts.items() if text)


@runtime_checkable
class Retriever(Protocol):
    """Finds the evidence, from which the answerer that all systems share then answers."""

    def recall(self, questions: Sequence[str], k: int) -> Sequence[Sequence[str | Hit]]:
        """For each question, at most `k` turn ids or hits, best first."""


@runtime_checkable
class Reader(Protocol):
    """Answers without retrieving. `evidence` is the text that it hands to its model with each question."""

    evidence: str

    def answer(self, questions: Sequence[str]) -> Sequence[str]: ...


class NotRunError(OmnimemError):
    """A system lacks something that it needs. The report lists it as not run, with this message."""


def find_systems(names: Sequence[str]) -> dict[str, Factory]:
    """Return each by its entry point or as `module:Class`. `all` stands for every registered system, omnimem first."""
    registered = {entry.name: entry.value for entry in entry_points(group=_GROUP)}
    everything = sorted(registered, key=lambda name: name != "omnimem")
    chosen = [one for name in names for one in (everything if name == "all" else [name])]
    for name in chosen:
        if name not in registered and ":" not in name:
            raise InputError(f"There is no system {name!r}. {suggest(name, registered)} Name your own as module:Class.")
    return {name: _load(name, registered.get(name, name)) for name in chosen}


def _load(name: str, target: str) -> Factory:
    try:
        factory: Factory = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The system {name!r} cannot be imported ({error}). Install its package, or put its folder on PYTHONPATH."
        ) from error
    return factory
