"""The searchable rows of one namespace: a LanceDB table for each vector space."""

import math
import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import FTS
from lancedb.query import MatchQuery

from omnimem.errors import StoreError
from omnimem.protocols import Vectors
from omnimem.storage import ENCODER_ROLES, EncoderRole, Row, Scope, Scored, Segment
from omnimem_stores import predicates, upkeep
from omnimem_stores.database import microseconds

_TOKENIZER = "icu/split"  # has dictionaries for unspaced scripts built in
_SEGMENT = ["turn", "file", "start", "end", "text"]
_UNINDEXED_ROWS = 128  # keyword search reads such rows one by one


class LanceSegments:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tables: dict[str, Any] = {}
        self._unindexed: Counter[EncoderRole] = Counter()

    def size(self, role: EncoderRole) -> int:
        with self._translated():
            return self._table(role).count_rows() if self._has(role) else 0

    def replace(self, rows: Mapping[EncoderRole, Sequence[Row]], outdated: Sequence[int]) -> None:
        batch = secrets.randbits(62)
        with self._translated():
            for role in ENCODER_ROLES:
                existed, new = self._has(role), rows.get(role)
                if not existed and new:
                    self._create(role, _to_arrow(new, batch))
                if not existed or not (new or outdated):
                    continue
                table = self._table(role)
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
        def query() -> Any:
            return upkeep.thorough(self._table(role).search(vector).distance_type("dot"))

        with self._translated():
            return [(segment, 1 - distance) for segment, distance in _widening(query, "_distance", scope, turns)]

    def keyword(self, text: str, scope: Scope, turns: int) -> Scored:
        with self._translated():
            table = self._table("text")
            terms = len(list(lancedb.tokenize(text, base_tokenizer=_TOKENIZER)))
            if not terms:
                return []
            rarest = math.log(1 + (max(1, table.count_rows()) - 0.5) / 1.5)
            found = _widening(lambda: table.search(MatchQuery(text, "text")), "_score", scope, turns)
        return [(segment, score / (terms * rarest)) for segment, score in found]

    def _compact(self, role: EncoderRole) -> None:
        upkeep.compact(self._table(role))
        del self._unindexed[role]

    def _has(self, role: EncoderRole) -> bool:
        return (self._folder / f"{role}.lance").is_dir()

    def _table(self, role: EncoderRole) -> Any:
        if role not in self._tables:
            # An interval of zero makes every query see what other processes have committed.
            database = lancedb.connect(self._folder, read_consistency_interval=timedelta(0))
            self._tables[role] = database.open_table(role)
        return self._tables[role]

    def _create(self, role: EncoderRole, data: Any) -> None:
        """Build aside and move into place, so that no reader meets a table without its index."""
        aside = self._folder / "new"
        if aside.exists():
            shutil.rmtree(aside)
        table = lancedb.connect(aside).create_table(role, data)
        if role == "text":
            table.create_index("text", config=FTS(base_tokenizer=_TOKENIZER))
        if len(data) > upkeep.MAX_EXACT_ROWS:
            upkeep.compact(table)
        (aside / f"{role}.lance").rename(self._folder / f"{role}.lance")
        shutil.rmtree(aside)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError) as error:
            raise StoreError(
                f"LanceDB failed in {self._folder}: {error}. Check that the disk has room. If the tables are "
                f"damaged, delete {self._folder.parent.parent}; `omnimem index` rebuilds each namespace's."
            ) from error


def _widening(query: Callable[[], Any], score: str, scope: Scope, turns: int) -> Scored:
    """Ask for more rows until they cover enough turns: one long recording can own thousands."""
    predicate, limit = predicates.in_scope(scope), 2 * turns
    while True:
        search = query().select([*_SEGMENT, score]).limit(limit)
        rows = (search.where(predicate, prefilter=True) if predicate else search).to_arrow().to_pylist()
        if len(rows) < limit or len({row["turn"] for row in rows}) >= turns:
            return [(Segment(*(row[column] for column in _SEGMENT)), row[score]) for row in rows]
        limit *= 4


def _to_arrow(rows: Sequence[Row], batch: int) -> Any:
    vectors = np.stack([row.vector for row in rows]).astype(np.float32)
    segments, records = [row.segment for row in rows], [row.record for row in rows]
    labels = [
        predicates.labels(row.record.speaker, row.record.session, row.record.metadata, row.modalities) for row in rows
    ]
    return pa.table(
        {
            "turn": pa.array([segment.turn for segment in segments], pa.int64()),
            "file": pa.array([segment.file for segment in segments], pa.string()),
            "start": pa.array([segment.start for segment in segments], pa.float64()),
            "end": pa.array([segment.end for segment in segments], pa.float64()),
            "text": pa.array([segment.text for segment in segments], pa.string()),
            "at": pa.array([microseconds(record.at) for record in records], pa.timestamp("us", "UTC")),
            "day": pa.array([record.at.date() for record in records], pa.date32()),
            "about_first": pa.array([row.about and row.about[0] for row in rows], pa.date32()),
            "about_last": pa.array([row.about and row.about[1] for row in rows], pa.date32()),
            "labels": pa.array(labels, pa.list_(pa.string())),
            "batch": pa.array([batch] * len(rows), pa.int64()),
            "vector": pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1]),
        }
    )
