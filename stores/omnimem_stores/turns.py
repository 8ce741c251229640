"""The turns of one namespace. Every lookup by id or key passes through this scope."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from omnimem.base.files import opening, summarise
from omnimem.base.places import Position, position_in
from omnimem.base.storage import BIN, Attached, Entry, Heading, Link, Origin, Original, Row, TurnContext
from omnimem.base.types import Media, Record
from omnimem.base.voices import utterances
from omnimem.protocols import Vectors
from omnimem_stores.database import AMONG, Database, InNamespace, digest, listed, microseconds, pack, unpack
from omnimem_stores.files import CatalogueFiles, parse_info
from omnimem_stores.outlines import Outline
from omnimem_stores.schema import UNDERIVE

_FIELDS = "at, text, speaker, session, metadata"
_ORIGINAL = ("at", "speaker", "session", "metadata")
_CONTEXT = "key, at, speaker, session"
_INTERLEAVED = 8  # how many conversations may go on at once, and their turns still find their neighbours
# The plus keeps SQLite from scanning the whole namespace when it has the keys.
THESE_TURNS = f"+namespace = ? AND key {AMONG}"


class CatalogueTurns(InNamespace):
    def __init__(
        self, database: Database, files: CatalogueFiles, namespace: str, outline: Callable[[str], Outline]
    ) -> None:
        super().__init__(database, namespace)
        self._files, self._outline = files, outline

    def key_of(self, id: str) -> int | None:
        key: int | None = self._db.value("SELECT key FROM turns WHERE namespace = ? AND id = ?", self._namespace, id)
        return key

    def keys(
        self,
        limit: int | None = None,
        offset: int = 0,
        after: Sequence[date | datetime] = (),
        before: Sequence[date | datetime] = (),
        id_prefix: str = "",
    ) -> list[int]:
        bounds = [*(_bound(">=", one) for one in after), *(_bound("<=", one) for one in before)]
        bounds += [(" AND id >= ?", id_prefix), (" AND id < ? || char(1114111)", id_prefix)] if id_prefix else []
        sql = f"""SELECT key FROM turns WHERE namespace = ? {"".join(clause for clause, _ in bounds)}
                  ORDER BY instant DESC, key DESC LIMIT ? OFFSET ?"""
        values = self._namespace, *(value for _, value in bounds), -1 if limit is None else limit, offset
        return self._db.column(sql, *values)

    def headings(self) -> Sequence[Heading]:
        return self._outline(self._namespace).headings()

    def having(self, file: str) -> list[int]:
        sql = """SELECT key FROM attachments JOIN turns ON key = turn WHERE file = ? AND +namespace = ?
                 ORDER BY key DESC LIMIT 1"""
        return self._db.column(sql, file, self._namespace)

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM turns WHERE namespace = ?", self._namespace))

    def entries(self, keys: Iterable[int]) -> list[Entry]:
        wanted = list(keys)
        found = {row["key"]: row for row in self._select("*", wanted)}
        links = self._links(found)
        return [self._entry(found[key], links[key]) for key in wanted if key in found]

    def attached(self, keys: Iterable[int]) -> list[Attached]:
        found = {row["key"]: row for row in self._select("key, id, text != '' AS has_text", keys)}
        links = sorted(self._links(found).items())
        return [Attached(key, found[key]["id"], bool(found[key]["has_text"]), its) for key, its in links]

    def links(self) -> list[Link]:
        return [link for links in self._links(self.keys()).values() for link in links]

    def positions(self) -> dict[int, Position]:
        sql = """SELECT key, json_extract(info, '$.position') AS found
                 FROM turns JOIN attachments ON turn = key JOIN files ON files.id = file
                 WHERE namespace = ? AND found IS NOT NULL ORDER BY position DESC"""
        in_files = {key: tuple(json.loads(found)) for key, found in self._db.run(sql, self._namespace)}
        sql = "SELECT key, metadata FROM turns WHERE namespace = ? AND json_extract(metadata, '$.latitude') IS NOT NULL"
        given = ((key, position_in(json.loads(metadata))) for key, metadata in self._db.run(sql, self._namespace))
        return in_files | {key: position for key, position in given if position}

    def speakers(self) -> list[str]:
        sql = "SELECT DISTINCT speaker FROM turns WHERE namespace = ? AND speaker IS NOT NULL ORDER BY speaker"
        return self._db.column(sql, self._namespace)

    def contexts(self, keys: Iterable[int]) -> dict[int, TurnContext]:
        return {row["key"]: _context(row) for row in self._select(_CONTEXT, keys)}

    def texts(self, keys: Iterable[int]) -> dict[int, str]:
        wanted = list(keys)
        found = {row["key"]: row["text"] for row in self._select("key, text", wanted)}
        return {key: found[key] for key in wanted if key in found}

    def neighbours(self, key: int, reach: int) -> dict[int, int]:
        found: dict[int, int] = {}
        for turn in self._select(f"{_CONTEXT}, instant", [key]):
            for sign, beyond, order in ((-1, "<", "DESC"), (1, ">", "ASC")):
                sql = f"""SELECT {_CONTEXT} FROM turns WHERE namespace = ? AND (instant, key) {beyond} (?, ?)
                          ORDER BY instant {order}, key {order} LIMIT ?"""
                rows = self._db.run(sql, self._namespace, turn["instant"], key, reach * _INTERLEAVED)
                same = (row["key"] for row in rows if _conversation(row) == _conversation(turn))
                found |= {sign * distance: other for distance, other in enumerate(islice(same, reach), start=1)}
        return found

    def history(self, key: int) -> list[Record]:
        for entry in self.entries([key]):
            rows = self._db.run("SELECT * FROM revisions WHERE turn = ? ORDER BY rowid", key)
            return [*(replace(entry.record, **_fields(row)) for row in rows), entry.record]
        return []

    def revised_at(self, key: int) -> list[datetime]:
        sql = """SELECT replaced_at FROM revisions JOIN turns ON key = turn
                 WHERE +namespace = ? AND turn = ? ORDER BY revisions.rowid"""
        return [*map(datetime.fromisoformat, self._db.column(sql, self._namespace, key))]

    def insert(self, record: Record, links: Sequence[Link]) -> int:
        sql = f"""INSERT INTO turns (namespace, id, stored_at, instant, {_FIELDS})
                  VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING key"""
        key: int = self._db.value(sql, self._namespace, record.id, datetime.now(UTC).isoformat(), *_values(record))
        for position, link in enumerate(links):
            self._attach(key, position, link)
        return key

    def revise(self, key: int, record: Record) -> None:
        with self._db.transaction():
            if self._outdate(key):
                sql = f"INSERT INTO revisions SELECT key, ?, {_FIELDS} FROM turns WHERE key = ?"
                self._db.run(sql, datetime.now(UTC).isoformat(), key)
                sql = f"UPDATE turns SET (instant, {_FIELDS}) = (?, ?, ?, ?, ?, ?) WHERE key = ?"
                self._db.run(sql, *_values(record), key)

    def relink(self, key: int, position: int, link: Link) -> None:
        with self._db.transaction():
            if self._outdate(key):
                sql = "SELECT file FROM attachments WHERE turn = ? AND position = ?"
                earlier = self._db.value(sql, key, position)
                self._attach(key, position, link)
                self._files.release([earlier])

    def unlink(self, key: int, start: int) -> None:
        with self._db.transaction():
            if self._outdate(key):
                sql = "DELETE FROM attachments WHERE turn = ? AND position >= ? RETURNING file"
                self._files.release(self._db.column(sql, key, start))

    def origins(self, keys: Iterable[int] | None = None) -> dict[int, Origin]:
        sql = f"""SELECT origins.*, iif(is_note AND attachments.copy, NULL, json_extract(info, '$.essence')) AS essence
                  FROM origins JOIN turns ON key = origins.turn
                  LEFT JOIN attachments ON attachments.turn = key AND position = 0 LEFT JOIN files ON files.id = file
                  WHERE {"namespace = ?" if keys is None else THESE_TURNS}"""
        rows = self._db.run(sql, self._namespace, *(() if keys is None else [listed(keys)]))
        return {row["turn"]: _origin(row) for row in rows}

    def set_origin(self, key: int, origin: Origin) -> None:
        sql = "INSERT OR REPLACE INTO origins SELECT key, ?, ?, ? FROM turns WHERE namespace = ? AND key = ?"
        self._db.run(sql, os.fsencode(origin.path), origin.digest, origin.is_note, self._namespace, key)

    def made_from(self, paths: Collection[Path], digest: str | None = None) -> list[int]:
        sql = f"""SELECT key FROM origins CROSS JOIN turns ON key = turn
                  WHERE (digest = ? OR hex(path) {AMONG}) AND +namespace IN (?, ?)"""
        names = listed(os.fsencode(path).hex().upper() for path in paths)
        return self._db.column(sql, digest, names, self._namespace, BIN + self._namespace)

    def move(self, keys: Sequence[int], namespace: str) -> None:
        with self._db.transaction():
            for (key,) in self._select("key", keys):
                for sql in [*UNDERIVE.format(turn="?1").split(";")[:-1], "DELETE FROM published WHERE turn = ?1"]:
                    self._db.run(sql, key)
                self._db.run("UPDATE OR IGNORE turns SET namespace = ? WHERE key = ?", namespace, key)
                self._db.run("UPDATE uses SET namespace = ? WHERE turn = ?", namespace, key)

    def originals_with(
        self, field: Literal["key", "text", "session"], values: Iterable[int | str], id_prefix: str
    ) -> list[Original]:
        wanted, revised = f"{field} IN (SELECT value FROM json_each(?3))", "FROM revisions WHERE turn = turns.key"
        first = ", ".join(f"iif(first.turn, first.{name}, turns.{name})" for name in _ORIGINAL)
        having = f"namespace = ?1 AND (turns.{wanted} OR first.turn AND EXISTS (SELECT 1 {revised} AND {wanted}))"
        rows = self._db.run(
            f"""SELECT key, id, {first}, turns.text, (SELECT json_group_array(text) {revised})
                FROM turns LEFT JOIN revisions AS first ON first.rowid = (SELECT min(rowid) {revised})
                WHERE {f"+namespace = ?1 AND {wanted}" if field == "key" else having}
                AND id >= ?2 AND id < ?2 || char(1114111) ORDER BY key""",
            self._namespace,
            id_prefix,
            listed(values),
        )
        return [
            Original(key, id, datetime.fromisoformat(at), speaker, session, json.loads(facts), {text, *json.loads(old)})
            for key, id, at, speaker, session, facts, text, old in rows
        ]

    def delete(self, keys: Sequence[int]) -> None:
        with self._db.transaction():
            for (key,) in self._select("key", keys):
                files = self._db.column("SELECT file FROM attachments WHERE turn = ?", key)
                self._db.run("DELETE FROM turns WHERE key = ?", key)
                self._files.release(files)

    def versions(self, keys: Iterable[int]) -> dict[int, int]:
        return {row["key"]: row["version"] for row in self._select("key, version", keys)}

    def stale(self, keys: Sequence[int], edition: int) -> dict[int, bool]:
        sql = f"""SELECT key, turn IS NOT NULL FROM turns LEFT JOIN published ON turn = key AND edition = ?
                  WHERE {THESE_TURNS} AND published.version IS NOT turns.version"""
        return {key: bool(has_rows) for key, has_rows in self._db.run(sql, edition, self._namespace, listed(keys))}

    def mark_published(self, versions: Mapping[int, int | None], edition: int) -> None:
        with self._db.transaction():
            sql = """INSERT OR REPLACE INTO published SELECT turns.key, ?, value
                     FROM json_each(?) AS given JOIN turns ON turns.key = CAST(given.key AS INTEGER)
                     WHERE +namespace = ?"""
            self._db.run(sql, edition, json.dumps(dict(versions)), self._namespace)

    def any_published(self, edition: int) -> bool:
        sql = "SELECT 1 FROM turns JOIN published ON turn = key WHERE namespace = ? AND edition = ? LIMIT 1"
        return bool(self._db.run(sql, self._namespace, edition))

    def unpublish(self, edition: int) -> None:
        sql = "DELETE FROM published WHERE edition = ? AND turn IN (SELECT key FROM turns WHERE namespace = ?)"
        self._db.write(sql, edition, self._namespace)

    def text_vectors(self, texts: Iterable[str], space: str) -> dict[str, Vectors]:
        sql = "SELECT vector FROM text_vectors WHERE text_digest = ? AND space = ? LIMIT 1"
        return {text: unpack(blob) for text in texts if (blob := self._db.value(sql, digest(text), space))}

    def keep_text_vectors(self, rows: Sequence[Row], space: str) -> None:
        for row in rows:
            sql = "INSERT OR IGNORE INTO text_vectors VALUES (?, ?, ?, ?)"
            self._db.run(sql, row.segment.turn, space, digest(row.segment.text), pack(row.vector))

    def _select(self, columns: str, keys: Iterable[int]) -> list[sqlite3.Row]:
        sql = f"SELECT {columns} FROM turns WHERE {THESE_TURNS}"
        return self._db.run(sql, self._namespace, listed(keys))

    def _outdate(self, key: int) -> bool:
        sql = "UPDATE turns SET version = version + 1 WHERE namespace = ? AND key = ? RETURNING key"
        return bool(self._db.run(sql, self._namespace, key))

    def _attach(self, key: int, position: int, link: Link) -> None:
        source, file = link.source and os.fsencode(link.source), link.file and link.file.id
        sql = "INSERT OR REPLACE INTO attachments VALUES (?, ?, ?, ?, ?, ?, ?)"
        self._db.run(sql, key, position, link.name, link.caption, source, link.copy, file)

    def _entry(self, turn: sqlite3.Row, links: list[Link]) -> Entry:
        media = [self._voiced(item, turn["key"], at) for at, link in enumerate(links) if (item := self._media(link))]
        entry = Entry(turn["key"], turn["version"], Record(id=turn["id"], media=media, **_fields(turn)), links)
        return replace(entry, record=replace(entry.record, place=found.name)) if (found := entry.location) else entry

    def _voiced(self, item: Media, turn: int, position: int) -> Media:
        sql = "SELECT speaker, spans FROM appearances WHERE turn = ? AND position = ?"
        rows = self._db.run(sql, turn, position) if item.transcript else []
        speakers = {tuple(span): speaker for speaker, spans in rows for span in json.loads(spans)}
        return replace(item, utterances=utterances(self._files.pieces(item.id, "speech"), speakers)) if rows else item

    def _links(self, keys: Iterable[int]) -> defaultdict[int, list[Link]]:
        sql = f"""SELECT turn, name, caption, source, attachments.copy, info, damaged
                  FROM attachments LEFT JOIN files ON id = file WHERE turn {AMONG} ORDER BY turn, position"""
        found = defaultdict(list)
        for key, name, caption, source, copy, info, damaged in self._db.run(sql, listed(keys)):
            file = info and parse_info(info)
            found[key].append(Link(name, caption, source and os.fsdecode(source), bool(copy), file, bool(damaged)))
        return found

    def _media(self, link: Link) -> Media | None:
        if link.file is None or link.damaged:
            return None
        id, given = link.file.id, link.source or link.name
        is_document = link.file.modality == "document"
        caption, transcript, ocr = (None, None, opening(self._files, id)) if is_document else summarise(self._files, id)
        path = self._files.locate(id, None if link.copy else given) or Path(given)
        caption = link.caption or caption
        return Media(
            id, link.name, path, link.file.modality, caption, transcript, ocr, link.file.duration, link.file.pages
        )


def _bound(comparison: str, when: date | datetime) -> tuple[str, int | str]:
    """A date is held against the turn's own day."""
    if isinstance(when, datetime):
        return f" AND instant {comparison} ?", microseconds(when)
    return f" AND substr(at, 1, 10) {comparison} ?", when.isoformat()


def _context(row: sqlite3.Row) -> TurnContext:
    return TurnContext(_conversation(row), row["speaker"], _day(row))


def _conversation(row: sqlite3.Row) -> str | date:
    return row["session"] or _day(row)


def _day(row: sqlite3.Row) -> date:
    return datetime.fromisoformat(row["at"]).date()


def _origin(row: sqlite3.Row) -> Origin:
    return Origin(Path(os.fsdecode(row["path"])), row["digest"], bool(row["is_note"]), row["essence"])


def _values(record: Record) -> tuple[Any, ...]:
    at = record.at
    return microseconds(at), at.isoformat(), record.text, record.speaker, record.session, json.dumps(record.metadata)


def _fields(row: sqlite3.Row) -> dict[str, Any]:
    return {
        "at": datetime.fromisoformat(row["at"]),
        "text": row["text"],
        "speaker": row["speaker"],
        "session": row["session"],
        "metadata": json.loads(row["metadata"]),
    }
