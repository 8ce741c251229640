"""The voices in one namespace's recordings."""

import json
from collections import defaultdict
from collections.abc import Sequence

from omnimem.base.storage import BIN
from omnimem.base.voices import Appearance
from omnimem_stores.database import AMONG, InNamespace, listed, pack, unpack

# A cross join makes SQLite begin with the few appearances, and not with all of the namespace's turns.
_OWN = "appearances CROSS JOIN turns ON key = turn CROSS JOIN attachments USING (turn, position) WHERE namespace = ?"


class CatalogueVoices(InNamespace):
    def all(self) -> list[Appearance]:
        sql = f"""SELECT turn, position, appearances.speaker, spans, voiceprint, producer, step, is_chosen
                  FROM {_OWN} ORDER BY turn, position, appearances.rowid"""
        return [
            Appearance(turn, at, speaker, json.loads(spans), blob and unpack(blob), producer, step, bool(is_chosen))
            for turn, at, speaker, spans, blob, producer, step, is_chosen in self._db.run(sql, self._namespace)
        ]

    def turns_by_speaker(self) -> dict[str, set[int]]:
        found = defaultdict(set)
        for speaker, turn in self._db.run(f"SELECT appearances.speaker, turn FROM {_OWN}", self._namespace):
            found[speaker].add(turn)
        return dict(found)

    def last_number(self) -> int:
        sql = f"""SELECT max(CAST(substr(appearances.speaker, 7) AS INTEGER)) FROM {_OWN} AND appearances.speaker GLOB ?
                  AND substr(appearances.speaker, 7) NOT GLOB '*[^0-9]*'"""
        return max(self._db.value(sql, name, "Voice *") or 0 for name in (self._namespace, BIN + self._namespace))

    def due(self, keys: Sequence[int], producer: str) -> list[tuple[int, int, str, int]]:
        own = "SELECT 1 FROM appearances WHERE turn = attachments.turn AND position = attachments.position"
        sql = f"""SELECT turn, position, file, key FROM attachments JOIN steps USING (file)
                  WHERE turn {AMONG} AND steps.name = 'voices' AND producer = ? AND (
                      EXISTS ({own} AND step != key)
                      OR NOT EXISTS ({own}) AND EXISTS (SELECT 1 FROM pieces WHERE step = key)
                  ) ORDER BY turn, position"""
        return [tuple(row) for row in self._db.run(sql, listed(keys), producer)]

    def put(self, turn: int, position: int, appearances: Sequence[Appearance]) -> None:
        with self._db.transaction():
            sql = "UPDATE turns SET version = version + 1 WHERE namespace = ? AND key = ? RETURNING key"
            if not self._db.run(sql, self._namespace, turn):
                return  # forgotten meanwhile
            self._db.run("DELETE FROM appearances WHERE turn = ? AND position = ?", turn, position)
            for one in appearances:
                voiceprint = None if one.voiceprint is None else pack(one.voiceprint)
                values = one.speaker, json.dumps(one.spans), voiceprint, one.producer, one.step, one.is_chosen
                sql = "INSERT INTO appearances VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
                self._db.run(sql, turn, position, *values)
