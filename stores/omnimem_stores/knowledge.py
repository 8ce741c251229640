"""The facts, verdicts and episodes of one namespace. Episodes and summaries share the table `digests`."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime

from omnimem.base.knowledge_storage import FactContent, Outline, StoredEpisode, StoredFact, Verdict
from omnimem.protocols import Vectors
from omnimem_stores.database import AMONG, Database, InNamespace, listed, microseconds, pack, unpack
from omnimem_stores.turns import THESE_TURNS, CatalogueTurns

_OUTLINES = """
    SELECT key, id, turns.version, at, session, derived.version AS derived,
        coalesce((SELECT max(replaced_at) FROM revisions WHERE turn = key AND text != turns.text), stored_at)
            AS learned,
        EXISTS (SELECT 1 FROM attachments WHERE turn = key) AS has_media,
        iif(json_type(metadata, '$.importance') IN ('integer', 'real'), json_extract(metadata, '$.importance'), NULL)
            AS importance,
        (SELECT count(*) FROM uses WHERE turn = turns.key AND counted) AS uses,
        (SELECT 0.3 + 0.3 * max(json_extract(claim, '$.names') != '{}') + 0.4 * max(
            json_extract(claim, '$.kind') != 'event'
            AND NOT EXISTS (SELECT 1 FROM verdicts WHERE earlier = facts.key AND replaces)
        ) FROM facts WHERE facts.turn = turns.key) AS substance,
        tier, pinned, restored, ends_episode
    FROM turns LEFT JOIN derived ON derived.turn = key LEFT JOIN standings ON standings.turn = key"""
_LINKED = f"""
    WITH RECURSIVE linked(key) AS (
        SELECT key FROM facts WHERE namespace = ? AND id {AMONG}
        UNION SELECT iif(earlier = key, later, earlier) FROM linked JOIN verdicts ON earlier = key OR later = key
    )"""


class CatalogueKnowledge(InNamespace):
    def __init__(self, database: Database, turns: CatalogueTurns, namespace: str, space: Callable[[], str]) -> None:
        super().__init__(database, namespace)
        self._turns = turns
        self._space = space

    def outlines(self, keys: Iterable[int] | None = None) -> dict[int, Outline]:
        where, chosen = ("namespace = ?", []) if keys is None else (THESE_TURNS, [listed(keys)])
        rows = self._db.run(f"{_OUTLINES} WHERE {where} ORDER BY instant, key", self._namespace, *chosen)
        return {row["key"]: _outline(row) for row in rows}

    def due(self) -> list[int]:
        sql = """SELECT key FROM turns LEFT JOIN derived ON turn = key
                 WHERE namespace = ? AND derived.version IS NOT turns.version ORDER BY instant, key"""
        return self._db.column(sql, self._namespace)

    def corrected(self, limit: int) -> list[int]:
        sql = """SELECT turn FROM revisions JOIN turns ON key = turn WHERE namespace = ?
                 GROUP BY turn ORDER BY max(revisions.rowid) DESC LIMIT ?"""
        return self._db.column(sql, self._namespace, limit)

    def facts(self, turns: Iterable[int]) -> list[StoredFact]:
        sql = f"SELECT * FROM facts WHERE +namespace = ? AND turn {AMONG} ORDER BY key"
        return [_fact(row, self._space()) for row in self._db.run(sql, self._namespace, listed(turns))]

    def versions(self, ids: Iterable[str]) -> tuple[list[StoredFact], list[Verdict]]:
        sql = f"""{_LINKED} SELECT *, (
                      SELECT json_group_object(new.id, replaces) FROM verdicts JOIN facts new ON new.key = later
                      WHERE earlier = facts.key
                  ) AS verdicts FROM facts WHERE key IN linked ORDER BY key"""
        rows = self._db.run(sql, self._namespace, listed(ids))
        verdicts = ((row["id"], *one) for row in rows for one in json.loads(row["verdicts"]).items())
        return [_fact(row, self._space()) for row in rows], [Verdict(old, new, bool(it)) for old, new, it in verdicts]

    def newest(self, until: datetime | None, speaker: str | None, limit: int, offset: int) -> list[str]:
        where = """since <= ? AND (? IS NULL OR json_extract(claim, '$.speaker') = ?)
                   ORDER BY since DESC, turn DESC, key DESC LIMIT ? OFFSET ?"""
        return self._ids(where, microseconds(until) if until else 2**62, speaker, speaker, limit, offset)

    def containing(self, text: str) -> list[str]:
        return self._ids("instr(lower(json_extract(claim, '$.words')), lower(?))", text)

    def standing(self) -> list[str]:
        return self._ids("json_extract(claim, '$.topic') != ''")

    def decisions(self) -> list[str]:
        return self._ids("json_extract(claim, '$.kind') = 'decision'")

    def unsettled(self) -> list[str]:
        return self._ids("settled = 0 AND space = ? ORDER BY key", self._space())

    def unencoded(self, limit: int) -> list[StoredFact]:
        sql = "SELECT * FROM facts WHERE key IN (SELECT key FROM facts WHERE namespace = ? AND space != ? LIMIT ?)"
        return [_fact(row, self._space()) for row in self._db.run(sql, self._namespace, self._space(), limit)]

    def names(self) -> dict[str, dict[str, int]]:
        found: dict[str, dict[str, int]] = {}
        sql = "SELECT name, kind, count(*) FROM mentions WHERE namespace = ? GROUP BY name, kind"
        for name, kind, count in self._db.run(sql, self._namespace):
            found.setdefault(name, {})[kind] = count
        return found

    def naming(self, names: Iterable[str], speakers: bool) -> list[tuple[str, int]]:
        sql = f"""SELECT DISTINCT id, turn FROM mentions JOIN facts ON key = fact
                  WHERE mentions.namespace = ? AND name {AMONG} AND (? OR kind != 'speaker')"""
        return [(id, turn) for id, turn in self._db.run(sql, self._namespace, listed(names), speakers)]

    def save_facts(self, versions: Mapping[int, int], facts: Sequence[StoredFact], final: bool) -> int:
        with self._db.transaction():
            unchanged = self._unchanged(versions)
            outdated = {one.turn for one in facts if one.context and one.context not in unchanged}
            turns = unchanged - outdated
            kept = [one for one in facts if one.turn in turns]
            before = {one.id: one.content for one in self.facts(turns)}
            chosen = listed(turns)
            ids = json.dumps([one.id for one in kept if before.get(one.id) == one.content])
            self._db.run(f"DELETE FROM facts WHERE turn {AMONG} AND id NOT {AMONG}", chosen, ids)
            self._db.run(f"DELETE FROM digests WHERE key IN (SELECT digest FROM members WHERE turn {AMONG})", chosen)
            for turn in turns:
                sql = "INSERT INTO derived VALUES (?, ?) ON CONFLICT DO UPDATE SET version = excluded.version"
                self._db.run(sql, turn, versions[turn] if final else 0)
            return sum(self._insert(one) for one in kept)

    def save_vectors(self, vectors: Mapping[str, Vectors]) -> None:
        with self._db.transaction():
            for id, vector in vectors.items():
                sql = "UPDATE facts SET space = ?, vector = ? WHERE namespace = ? AND id = ?"
                self._db.run(sql, self._space(), pack(vector), self._namespace, id)

    def settle(self, ids: Iterable[str], verdicts: Sequence[Verdict]) -> None:
        sql = """INSERT OR IGNORE INTO verdicts SELECT old.key, new.key, ? FROM facts old, facts new
                 WHERE (old.namespace, old.id, new.namespace, new.id) = (?, ?, ?, ?)"""
        with self._db.transaction():
            for one in verdicts:
                self._db.run(sql, one.replaces, self._namespace, one.earlier, self._namespace, one.later)
            for id in ids:
                self._db.run("UPDATE facts SET settled = 1 WHERE namespace = ? AND id = ?", self._namespace, id)

    def episodes(self, level: int, turns: Iterable[int] | None = None) -> list[StoredEpisode]:
        sql = "SELECT *, (SELECT json_group_array(turn) FROM members WHERE digest = key) AS turns FROM digests WHERE "
        if turns is None:
            rows = self._db.run(f"{sql} namespace = ? AND level = ?", self._namespace, level)
        else:
            sql += f"+namespace = ? AND level = ? AND key IN (SELECT digest FROM members WHERE turn {AMONG})"
            rows = self._db.run(sql, self._namespace, level, listed(turns))
        return [
            StoredEpisode(
                row["id"], level, row["title"], row["text"], json.loads(row["turns"]), _vector(row, self._space())
            )
            for row in rows
        ]

    def episode_ids(self, level: int) -> dict[int, str]:
        sql = "SELECT turn, id FROM digests JOIN members ON digest = key WHERE (namespace, level, space) = (?, ?, ?)"
        return {row["turn"]: row["id"] for row in self._db.run(sql, self._namespace, level, self._space())}

    def save_episodes(self, versions: Mapping[int, int], episodes: Sequence[StoredEpisode]) -> None:
        with self._db.transaction():
            unchanged = self._unchanged(versions)
            for one in (one for one in episodes if unchanged.issuperset(one.turns)):
                assert one.vector is not None
                turns = listed(one.turns)
                sql = f"DELETE FROM digests WHERE level = ? AND key IN (SELECT digest FROM members WHERE turn {AMONG})"
                self._db.run(sql, one.level, turns)
                values = self._namespace, one.id, one.level, one.title, one.text, self._space(), pack(one.vector)
                key = self._db.value("INSERT INTO digests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING key", *values)
                self._db.run("INSERT INTO members SELECT ?, value FROM json_each(?)", key, turns)

    def drop_episodes(self, ids: Iterable[str]) -> None:
        self._db.write(f"DELETE FROM digests WHERE namespace = ? AND id {AMONG}", self._namespace, listed(ids))

    def _unchanged(self, versions: Mapping[int, int]) -> set[int]:
        return {key for key, version in self._turns.versions(versions).items() if versions[key] == version}

    def _insert(self, one: StoredFact) -> bool:
        assert one.vector is not None
        since = one.content.since
        content = json.dumps({**vars(one.content), "since": since.isoformat()}, ensure_ascii=False)
        values = one.id, one.turn, one.context, content, self._space(), pack(one.vector), microseconds(since)
        sql = "INSERT OR IGNORE INTO facts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, ?) RETURNING key"
        if (key := self._db.value(sql, self._namespace, *values)) is None:
            return False
        speakers = [(one.content.speaker, "speaker")] if one.content.speaker else []
        for name, kind in [*one.content.names.items(), *speakers]:
            self._db.run("INSERT INTO mentions VALUES (?, ?, ?, ?)", key, self._namespace, name, kind)
        return True

    def _ids(self, where: str, *values: object) -> list[str]:
        sql = f"SELECT id FROM facts WHERE namespace = ? AND {where}"
        return self._db.column(sql, self._namespace, *values)


def _fact(row: sqlite3.Row, space: str) -> StoredFact:
    fields = json.loads(row["claim"])
    content = FactContent(**{**fields, "since": datetime.fromisoformat(fields["since"])})
    return StoredFact(row["id"], row["turn"], row["context"], content, _vector(row, space), bool(row["settled"]))


def _vector(row: sqlite3.Row, space: str) -> Vectors | None:
    return unpack(row["vector"]) if row["space"] == space else None


def _outline(row: sqlite3.Row) -> Outline:
    fields = {name: row[name] for name in ("key", "id", "version", "session", "importance", "derived", "uses")}
    fields |= {name: bool(row[name]) for name in ("has_media", "pinned", "ends_episode")}
    fields |= {name: row[name] and datetime.fromisoformat(row[name]) for name in ("at", "learned", "restored")}
    return Outline(**fields, tier=row["tier"] or "short", substance=row["substance"] or 0.0)
