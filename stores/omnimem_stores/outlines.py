"""The headings of a namespace's turns, kept in memory. Only those of turns that have changed are read again."""

import json
import sys
import threading
from collections import Counter, defaultdict
from operator import attrgetter

from omnimem.base.places import Position, position_in
from omnimem.base.storage import Heading
from omnimem_stores.database import AMONG, Database, InNamespace, listed

_AT_ONCE = 5000  # others use the connection in between
_TURNS = f"""SELECT key, id, at, speaker, iif(instr(metadata, '"latitude"'), metadata, NULL)
             FROM turns WHERE key {AMONG}"""
_FILES = f"""SELECT turn, json_extract(info, '$.modality'), json_extract(info, '$.position'), damaged
             FROM attachments JOIN files ON id = file WHERE turn {AMONG} ORDER BY turn, position"""
_VOICES = f"SELECT turn, speaker FROM appearances WHERE turn {AMONG}"
_DAMAGED = "SELECT turn FROM files CROSS JOIN attachments ON file = id WHERE damaged"


class Outline(InNamespace):
    def __init__(self, database: Database, namespace: str) -> None:
        super().__init__(database, namespace)
        self._lock = threading.Lock()
        self._mark: tuple[int, int] | None = None
        self._versions: dict[int, int] = {}
        self._damaged: Counter[int] = Counter()
        self._headings: list[Heading] = []

    def headings(self) -> list[Heading]:
        with self._lock:
            if (mark := self._db.change_mark()) != self._mark:
                self._refresh()
                self._mark = mark
            return self._headings

    def _refresh(self) -> None:
        """A file is found to be damaged without its turn getting a new version."""
        rows = self._db.run("SELECT key, version FROM turns WHERE namespace = ?", self._namespace)
        versions: dict[int, int] = {row[0]: row[1] for row in rows}
        damaged = Counter(self._db.column(_DAMAGED))
        changed = {key for key, version in versions.items() if self._versions.get(key) != version}
        changed |= {key for key in (damaged - self._damaged) + (self._damaged - damaged) if key in versions}
        if changed or len(versions) != len(self._versions):
            headings = [one for one in self._headings if one.key in versions and one.key not in changed]
            keys = sorted(changed)
            for start in range(0, len(keys), _AT_ONCE):
                headings += self._read(listed(keys[start : start + _AT_ONCE]))
            self._headings = sorted(headings, key=attrgetter("at", "key"), reverse=True)
        self._versions, self._damaged = versions, damaged

    def _read(self, keys: str) -> list[Heading]:
        kinds, voices, positions = defaultdict(list), defaultdict(list), dict[int, Position]()
        for key, modality, position, is_damaged in self._db.run(_FILES, keys):
            if position and key not in positions:
                positions[key] = tuple(json.loads(position))
            if not is_damaged:
                kinds[key].append(sys.intern(modality))
        for key, voice in self._db.run(_VOICES, keys):
            voices[key].append(voice)
        return [
            Heading(
                key,
                id,
                at,
                tuple(dict.fromkeys(filter(None, (speaker, *voices.get(key, ()))))),
                tuple(kinds.get(key, ())),
                (metadata and position_in(json.loads(metadata))) or positions.get(key),
            )
            for key, id, at, speaker, metadata in self._db.run(_TURNS, keys)
        ]
