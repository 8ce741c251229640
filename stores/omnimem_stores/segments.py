"""The searchable rows of one namespace: a LanceDB table for each vector space."""

import math
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.query import MatchQuery

from omnimem.base.disk import PRIVATE_FOLDER, remove
from omnimem.base.errors import StoreError
from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Row, Scope, Scored, Segment
from omnimem.protocols import Vectors
from omnimem_stores import predicates, upkeep
from omnimem_stores.database import microseconds
from omnimem_stores.tables import TOKENIZING, Tables
from omnimem_stores.words import with_terms, without_terms

_SEGMENT = ["turn", "file", "start", "end", "text"]
_UNINDEXED_ROWS = 128  # keyword search reads such rows one by one
_READ_ATTEMPTS = 4

T = TypeVar("T")


class LanceSegments:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tables = Tables(folder)
        self._unindexed: Counter[EncoderRole] = Counter()

    def size(self, role: EncoderRole) -> int:
        return self._read(role, lambda table: int(table.count_rows()), 0)

    def replace(self, rows: Mapping[EncoderRole, Sequence[Row]], outdated: Sequence[int]) -> None:
        batch = secrets.randbits(62)
        with self._translated():
            if rows:
                self._folder.parent.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
                self._folder.mkdir(parents=True, exist_ok=True)
            for role in ENCODER_ROLES:
                new = rows.get(role)
                if not (new or outdated):
                    continue
                if (table := self._tables.get(role)) is None:
                    if new:
                        self._tables.create(role, _to_arrow(new, batch))
                    continue
                before = table.version
                if new:
                    table.add(_to_arrow(new, batch))
                    self._unindexed[role] += len(new)
                if outdated:
                    table.delete(predicates.superseded(outdated, batch))
                if upkeep.is_due(before, table.version):
                    self._compact(role)

    def settle(self) -> None:
        with self._translated():
            for role in [role for role, rows in self._unindexed.items() if rows >= _UNINDEXED_ROWS]:
                self._compact(role)

    def nearest(self, role: EncoderRole, vector: Vectors, scope: Scope, turns: int) -> Scored:
        def look_up(table: Any) -> Scored:
            return _widening(
                lambda: upkeep.thorough(table.search(vector).distance_type("dot")), "_distance", scope, turns
            )

        found: Scored = self._read(role, look_up, [])
        return [(segment, 1 - distance) for segment, distance in found]

    def keyword(self, text: str, scope: Scope, turns: int) -> Scored:
        def look_up(table: Any) -> Scored:
            words = with_terms(text)
            terms = len(list(lancedb.tokenize(words, **TOKENIZING)))
            if not terms:
                return []
            rarest = math.log(1 + (max(1, table.count_rows()) - 0.5) / 1.5)
            found = _widening(lambda: table.search(MatchQuery(words, "text")), "_score", scope, turns)
            return [(segment, score / (terms * rarest)) for segment, score in found]

        return self._read("text", look_up, [])

    def census(self, role: EncoderRole) -> dict[int, list[int]]:
        def count(table: Any) -> dict[int, list[int]]:
            rows, found = table.search().select(["turn", "batch"]).limit(None).to_arrow(), defaultdict(list)
            counts = rows.group_by(["turn", "batch"]).aggregate([([], "count_all")])
            for turn, size in zip(counts["turn"].to_pylist(), counts["count_all"].to_pylist(), strict=True):
                found[turn].append(size)
            return dict(found)

        return self._read(role, count, {})

    def verify(self, role: EncoderRole) -> None:
        last = self._read(role, _read_through, None)
        if last and not self.nearest(role, np.array(last["vector"], np.float32), Scope(), 1):
            raise StoreError(f"The {role} index in {self._folder} finds nothing.")
        if last and role == "text":
            self.keyword(last["text"], Scope(), 1)

    def rewrite(self, turns: Collection[int]) -> None:
        kept = pa.array(turns, pa.int64())
        with self._translated():
            for role in ENCODER_ROLES:
                if (table := self._tables.get(role)) is not None:
                    self._tables.create(role, upkeep.rows_of(table, kept))
            self._tables.remove_others(ENCODER_ROLES)

    def drop(self) -> None:
        with self._translated():
            remove(self._folder)

    def _compact(self, role: EncoderRole) -> None:
        if (table := self._tables.get(role)) is not None:
            upkeep.compact(table)
        del self._unindexed[role]

    def _read(self, role: EncoderRole, read: Callable[[Any], T], without_table: T) -> T:
        """Readers take no lock, so a purge or a clean-up can take the files from under one. It then starts again."""

        def attempt() -> T:
            with self._translated():
                table = self._tables.get(role)
                return without_table if table is None else read(table)

        for _ in range(_READ_ATTEMPTS - 1):
            with suppress(StoreError):  # the last attempt raises it
                return attempt()
        return attempt()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError) as error:
            raise StoreError(
                f"LanceDB failed in {self._folder}: {error}. Check that the disk has room. If it has, "
                f"`omnimem doctor --repair --store {self._folder.parents[2]}` rebuilds the search tables."
            ) from error


def _read_through(table: Any) -> dict[str, Any] | None:
    """Decode every row, and return the last."""
    last = None
    for rows in table.search().limit(None).to_batches():
        rows.validate(full=True)
        last = rows.slice(len(rows) - 1).to_pylist()[0] if len(rows) else last
    return last


def _widening(query: Callable[[], Any], score: str, scope: Scope, turns: int) -> Scored:
    """Ask for more rows until they cover enough turns: one long recording can own thousands."""
    predicate, limit = predicates.in_scope(scope), 2 * turns
    while True:
        search = query().select([*_SEGMENT, score]).limit(limit)
        rows = (search.where(predicate, prefilter=True) if predicate else search).to_arrow().to_pylist()
        if len(rows) < limit or len({row["turn"] for row in rows}) >= turns:
            return [(_segment(row), row[score]) for row in rows]
        limit *= 4


def _segment(row: Mapping[str, Any]) -> Segment:
    return Segment(row["turn"], row["file"], row["start"], row["end"], without_terms(row["text"]))


def _to_arrow(rows: Sequence[Row], batch: int) -> Any:
    vectors = np.stack([row.vector for row in rows]).astype(np.float32)
    segments, records = [row.segment for row in rows], [row.record for row in rows]
    alike = {(row.segment.turn, *row.modalities): (row.record, row.modalities) for row in rows}
    known = {
        key: predicates.labels(one.speaker, one.session, one.metadata, kinds) for key, (one, kinds) in alike.items()
    }
    labels = [known[row.segment.turn, *row.modalities] for row in rows]
    return pa.table(
        {
            "turn": pa.array([segment.turn for segment in segments], pa.int64()),
            "file": pa.array([segment.file for segment in segments], pa.string()),
            "start": pa.array([segment.start for segment in segments], pa.float64()),
            "end": pa.array([segment.end for segment in segments], pa.float64()),
            "text": pa.array([with_terms(segment.text) for segment in segments], pa.string()),
            "at": pa.array([microseconds(record.at) for record in records], pa.timestamp("us", "UTC")),
            "day": pa.array([record.at.date() for record in records], pa.date32()),
            "about_first": pa.array([row.about and row.about[0] for row in rows], pa.date32()),
            "about_last": pa.array([row.about and row.about[1] for row in rows], pa.date32()),
            "labels": pa.array(labels, pa.list_(pa.string())),
            "batch": pa.array([batch] * len(rows), pa.int64()),
            "vector": pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1]),
        }
    )
