"""The facts, verdicts and digests of one namespace."""

import json
import sqlite3
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime

from omnimem.knowledge.storage import Claim, Digest, Outline, Statement, Verdict
from omnimem.protocols import Vectors
from omnimem_stores.database import Database, pack, unpack
from omnimem_stores.turns import THESE_TURNS, CatalogueTurns

_OUTLINES = """
    SELECT key, id, turns.version, at, session, derived.version AS derived,
        coalesce((SELECT max(replaced_at) FROM revisions WHERE turn = key AND text != turns.text), stored_at)
            AS learned,
        EXISTS (SELECT 1 FROM attachments WHERE turn = key) AS has_media,
        iif(json_type(metadata, '$.importance') IN ('integer', 'real'), json_extract(metadata, '$.importance'), NULL)
            AS importance,
        (SELECT count(*) FROM uses WHERE turn = turns.key AND counted) AS uses,
        tier, pinned, restored, ends_episode
    FROM turns LEFT JOIN derived ON derived.turn = key LEFT JOIN standings ON standings.turn = key"""
_THESE = "IN (SELECT value FROM json_each(?))"


class CatalogueKnowledge:
    def __init__(self, database: Database, turns: CatalogueTurns, namespace: str) -> None:
        self._db = database
        self._turns = turns
        self._namespace = namespace

    def stamp(self) -> Hashable:
        groups = (("facts", "settled, space"), ("digests", "space"))
        sql = "SELECT {1}, count(*), max(key) FROM {0} WHERE namespace = ? GROUP BY {1}"
        found = [tuple(row) for group in groups for row in self._db.run(sql.format(*group), self._namespace)]
        return tuple(found) or None

    def outlines(self, keys: Iterable[int] | None = None) -> dict[int, Outline]:
        where, chosen = ("namespace = ?", []) if keys is None else (THESE_TURNS, [json.dumps(list(keys))])
        rows = self._db.run(f"{_OUTLINES} WHERE {where} ORDER BY instant, key", self._namespace, *chosen)
        return {row["key"]: _outline(row) for row in rows}

    def statements(self, space: str) -> list[Statement]:
        rows = self._db.run("SELECT * FROM facts WHERE namespace = ? ORDER BY key", self._namespace)
        return [
            Statement(
                row["id"], row["turn"], row["context"], _claim(row["claim"]), _vector(row, space), bool(row["settled"])
            )
            for row in rows
        ]

    def save_statements(
        self, versions: Mapping[int, int], statements: Sequence[Statement], space: str, final: bool
    ) -> int:
        with self._db.transaction():
            standing = self._unchanged(versions)
            spoilt = {one.turn for one in statements if one.context and one.context not in standing}
            turns = standing - spoilt
            kept = [one for one in statements if one.turn in turns]
            chosen, ids = json.dumps(list(turns)), json.dumps([one.id for one in kept])
            self._db.run(f"DELETE FROM facts WHERE turn {_THESE} AND id NOT {_THESE}", chosen, ids)
            self._db.run(f"DELETE FROM digests WHERE key IN (SELECT digest FROM members WHERE turn {_THESE})", chosen)
            for turn in turns:
                sql = "INSERT INTO derived VALUES (?, ?) ON CONFLICT DO UPDATE SET version = excluded.version"
                self._db.run(sql, turn, versions[turn] if final else 0)
            return sum(self._insert(one, space) for one in kept)

    def save_vectors(self, vectors: Mapping[str, Vectors], space: str) -> None:
        with self._db.transaction():
            for id, vector in vectors.items():
                sql = "UPDATE facts SET space = ?, vector = ? WHERE namespace = ? AND id = ?"
                self._db.run(sql, space, pack(vector), self._namespace, id)

    def verdicts(self) -> list[Verdict]:
        sql = """SELECT old.id, new.id, replaces, repeats FROM verdicts JOIN facts old ON old.key = earlier
                 JOIN facts new ON new.key = later WHERE old.namespace = ?"""
        return [Verdict(*row) for row in self._db.run(sql, self._namespace)]

    def settle(self, ids: Iterable[str], verdicts: Sequence[Verdict]) -> None:
        sql = """INSERT OR IGNORE INTO verdicts SELECT old.key, new.key, ?, ? FROM facts old, facts new
                 WHERE (old.namespace, old.id, new.namespace, new.id) = (?, ?, ?, ?)"""
        with self._db.transaction():
            for one in verdicts:
                self._db.run(sql, one.replaces, one.repeats, self._namespace, one.earlier, self._namespace, one.later)
            for id in ids:
                self._db.run("UPDATE facts SET settled = 1 WHERE namespace = ? AND id = ?", self._namespace, id)

    def digests(self, space: str) -> list[Digest]:
        sql = """SELECT *, (SELECT json_group_array(turn) FROM members WHERE digest = key) AS turns
                 FROM digests WHERE namespace = ?"""
        return [
            Digest(row["id"], row["level"], row["title"], row["text"], json.loads(row["turns"]), _vector(row, space))
            for row in self._db.run(sql, self._namespace)
        ]

    def save_digests(self, versions: Mapping[int, int], digests: Sequence[Digest], space: str) -> None:
        with self._db.transaction():
            standing = self._unchanged(versions)
            for one in (one for one in digests if standing.issuperset(one.turns)):
                assert one.vector is not None
                turns = json.dumps(list(one.turns))
                sql = f"DELETE FROM digests WHERE level = ? AND key IN (SELECT digest FROM members WHERE turn {_THESE})"
                self._db.run(sql, one.level, turns)
                values = self._namespace, one.id, one.level, one.title, one.text, space, pack(one.vector)
                key = self._db.value("INSERT INTO digests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING key", *values)
                self._db.run("INSERT INTO members SELECT ?, value FROM json_each(?)", key, turns)

    def drop_digests(self, ids: Iterable[str]) -> None:
        with self._db.transaction():
            self._db.run(
                f"DELETE FROM digests WHERE namespace = ? AND id {_THESE}", self._namespace, json.dumps([*ids])
            )

    def _unchanged(self, versions: Mapping[int, int]) -> set[int]:
        return {key for key, version in self._turns.versions(versions).items() if versions[key] == version}

    def _insert(self, one: Statement, space: str) -> bool:
        assert one.vector is not None
        claim = json.dumps({**vars(one.claim), "since": one.claim.since.isoformat()}, ensure_ascii=False)
        sql = "INSERT OR IGNORE INTO facts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0) RETURNING key"
        return bool(self._db.run(sql, self._namespace, one.id, one.turn, one.context, claim, space, pack(one.vector)))


def _vector(row: sqlite3.Row, space: str) -> Vectors | None:
    return unpack(row["vector"]) if row["space"] == space else None


def _claim(text: str) -> Claim:
    fields = json.loads(text)
    return Claim(**{**fields, "since": datetime.fromisoformat(fields["since"])})


def _outline(row: sqlite3.Row) -> Outline:
    fields = {name: row[name] for name in ("key", "id", "version", "session", "importance", "derived", "uses")}
    fields |= {name: bool(row[name]) for name in ("has_media", "pinned", "ends_episode")}
    fields |= {name: row[name] and datetime.fromisoformat(row[name]) for name in ("at", "learned", "restored")}
    return Outline(**fields, tier=row["tier"] or "short")
