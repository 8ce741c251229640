"""All that a system may know of a case."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from omnimem.base.captions import TAG_MARK
from omnimem.base.disk import PRIVATE_FOLDER
from omnimem.base.storage import Entry
from omnimem.base.times import day_of, parse_when
from omnimem.base.types import Media, Record, Turn, When
from omnimem.memory import Memory
from omnimem.runtime.binding import Workspace


@dataclass(frozen=True)
class History:
    """`turns` as the benchmark gives them, and the `memory` that has indexed them. Systems only read it."""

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
    said = f"{record.speaker}: {record.text}" if record.speaker else record.text
    return "\n".join([said, *filter(None, map(described, record.media))])


def described(item: Media) -> str:
    """Tags are left out, as they are from the store's text index: they are the visual encoder's guesses."""
    caption = None if (item.caption or "").startswith(TAG_MARK) else item.caption
    texts = {"caption": caption, "transcript": item.transcript, "text": item.ocr}
    return "\n".join(f"{item.modality} {kind}: {text}" for kind, text in texts.items() if text)
