"""A program that is kept up with a namespace and recalls from it. It is scored the same way as it is served."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from omnimem.answer.ask import ask
from omnimem.answer.question import Found, Guidance, Preamble
from omnimem.base.disk import keep
from omnimem.base.types import Answer, When
from omnimem.ingest.publish import each_entry
from omnimem.programs.access import Access
from omnimem.programs.cache import kept_path
from omnimem.programs.handles import Handles
from omnimem.programs.interface import Limits
from omnimem.programs.program import Program
from omnimem.programs.resources import Resources
from omnimem.programs.tools import Stored
from omnimem.recall.query import View, resolve
from omnimem.runtime.decode_pool import DecodePool

_UNSAVED_SHARE = 0.01  # so that saving costs no more than a constant for each turn
_STATE_FORMAT = 1

log = logging.getLogger("omnimem")


class Running:
    """A fault of the program raises `ProgramError`."""

    def __init__(self, source: str, resources: Resources, limits: Limits) -> None:
        self._resources, self._tables = resources, resources.tables
        name = repr([_STATE_FORMAT, sys.version, resources.name, resources.has_chat, source])
        self._path, self._handles = kept_path(self._tables.store, name, ".npz"), Handles()
        self._access = Access(resources, self._handles)
        self.program, self.is_restored = Program(source, self._access, limits), False
        self._saved_turns: int | None = 0

    def catch_up(self) -> bool:
        """Write it the new turns. False if one that it has has changed or gone, which no program can undo."""
        if not self._holds(self._handles.versions):
            return False
        self._access.look(self.view_on())
        new = [key for key in self._tables.turns.keys()[::-1] if key not in self._handles.versions]
        for entry in each_entry(self._tables.turns, new):
            self._access.begin(writing=entry.key)
            self.program.write(*self._handles.issue(entry))
        return True

    def read(self, question: str, k: int, view: View) -> tuple[str, Found]:
        """Return the program's text, and what it comes to. Under a filter the text is not used: it may tell of more."""
        self._access.look(view)
        text, schema = self.program.read(question), self.program.schema
        hits = self._access.evidence(question, text, k)
        ids = {self._tables.turns.key_of(hit.record.id): hit.record.id for hit in hits}
        lines = self._handles.lines(text) if schema.OWN_LAYOUT and not self._access.is_filtered else ()
        layout = [(ids.get(key), line) for key, line in lines if key is None or key in ids]
        told = "\n".join(filter(None, [schema.ALWAYS_ON_KNOWLEDGE, schema.INSTRUCTION_RESPONSE]))
        return text, Found(hits, Guidance(told, layout, schema.MIN_CONFIDENCE, schema.ROOM))

    def recall(self, questions: Sequence[str], k: int, view: View) -> list[Found]:
        return [self.read(one, k, view)[1] if one.strip() else Found([]) for one in questions]

    def answer(self, decoder: DecodePool, question: str, found: Found, k: int, view: View) -> Answer:
        """Answer as `Memory.ask` does, but from a read that has been made, and without recording any use."""

        def find(_: object, __: object, asked: Sequence[str], k: int, view: View) -> list[Found]:
            return [found] if [*asked] == [question] else self.recall(asked, k, view)

        return ask(self._tables, self._resources.models, decoder, [question], k, view, Preamble(), find)[0]

    def view_on(self, now: When | None = None) -> View:
        return resolve({"now": now}, self._tables)

    def save(self) -> None:
        """Keep the state for the next start, if enough is new. Under the lock, no forgotten turn can be in it."""
        count = len(self._handles.versions)
        if self._saved_turns is None or count - self._saved_turns <= _UNSAVED_SHARE * count:
            return
        state = self.program.save()
        self._saved_turns = count if state else None
        if state is None:
            return

        def write(path: Path) -> None:
            versions, runs = (
                np.array([*one.items()], np.int64) for one in (self._handles.versions, self._handles.runs)
            )
            pickled, stored = (np.frombuffer(one, np.uint8) for one in (state[0], state[1].model_dump_json().encode()))
            np.savez(path, versions=versions, runs=runs, pickled=pickled, stored=stored)

        with self._tables.store.locked():
            if self._holds(self._handles.versions):
                keep(self._path, write)

    def restore(self) -> None:
        """Go on from the saved state, if there is one and it is still true of the namespace."""
        if not self._path.is_file():
            return
        try:
            with np.load(self._path) as saved:
                versions, runs = dict(saved["versions"].tolist()), dict(saved["runs"].tolist())
                state = saved["pickled"].tobytes(), Stored.model_validate_json(saved["stored"].tobytes())
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            log.warning("The program is written every turn afresh, as %s cannot be read: %s", self._path, error)
            return
        if self._holds(versions):
            self.is_restored, self._saved_turns = True, len(versions)
            self._handles.adopt(versions, runs)
            self.program.restore(*state)

    def close(self) -> None:
        self.program.close()

    def _holds(self, versions: dict[int, int]) -> bool:
        return versions == self._tables.turns.versions(versions)
