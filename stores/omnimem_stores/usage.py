"""How the turns of one namespace are kept and used: tiers, pins, uses and feedback."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from omnimem.base.types import Tier
from omnimem_stores.database import InNamespace, listed
from omnimem_stores.turns import THESE_TURNS

_MARKS = ("tier", "pinned", "restored", "ends_episode")


class CatalogueUsage(InNamespace):
    def mark(self, keys: Iterable[int], **changes: Any) -> None:
        chosen = self._namespace, listed(keys)
        with self._db.transaction():
            for name in filter(changes.__contains__, _MARKS):
                value = changes[name].isoformat() if isinstance(changes[name], datetime) else changes[name]
                sql = f"""INSERT INTO standings (turn, {name}) SELECT key, ? FROM turns WHERE {THESE_TURNS}
                          ON CONFLICT DO UPDATE SET {name} = excluded.{name}"""
                self._db.run(sql, value, *chosen)

    def tiers(self, keys: Iterable[int]) -> dict[int, Tier]:
        sql = f"SELECT key, tier FROM turns JOIN standings ON turn = key WHERE {THESE_TURNS} AND tier != 'short'"
        return {row["key"]: row["tier"] for row in self._db.run(sql, self._namespace, listed(keys))}

    def note_uses(self, keys: Iterable[int], second: float) -> None:
        with self._db.if_free() as is_free:
            if is_free:
                sql = f"INSERT INTO uses SELECT NULL, key, namespace, ?, 0 FROM turns WHERE {THESE_TURNS}"
                self._db.run(sql, second, self._namespace, listed(keys))

    def count_uses(self) -> None:
        self._db.write("UPDATE uses SET counted = 1 WHERE namespace = ? AND NOT counted", self._namespace)

    def used_with(self, key: int, within: float, counted: bool) -> dict[int, list[float]]:
        sql = """SELECT DISTINCT other.turn, max(own.second, other.second) AS second FROM uses own JOIN uses other
                     ON other.namespace = own.namespace AND other.second BETWEEN own.second - ? AND own.second + ?
                 WHERE own.turn = ? AND own.namespace = ? AND other.turn != own.turn
                     AND min(own.counted, other.counted) >= ? ORDER BY 2"""
        found = defaultdict(list)
        for turn, second in self._db.run(sql, within, within, key, self._namespace, counted):
            found[turn].append(second)
        return dict(found)

    def note_feedback(self, key: int, useful: bool, traits: Sequence[float]) -> None:
        sql = "INSERT INTO feedback SELECT key, namespace, ?, ? FROM turns WHERE namespace = ? AND key = ?"
        self._db.write(sql, useful, listed(traits), self._namespace, key)

    def feedback(self, limit: int) -> list[tuple[bool, list[float]]]:
        sql = "SELECT useful, traits FROM feedback WHERE namespace = ? ORDER BY rowid DESC LIMIT ?"
        return [(bool(useful), json.loads(traits)) for useful, traits in self._db.run(sql, self._namespace, limit)]
