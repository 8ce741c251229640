"""The searchable rows of one namespace: a LanceDB table for each vector space.

`at` is the event time and `day` its date where it happened; `about_first` and `about_last` span the dates that the
words speak of. `labels` has digests of speaker, session, modality and metadata. `batch` tells new rows from those they
replace.
"""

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
from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Row, Scope, Scored
from omnimem.protocols import Vectors
from omnimem_stores.rows import in_scope, superseded, to_arrow, to_segment, with_terms
from omnimem_stores.tables import TOKENIZING, LanceTables, compact, is_due, rows_of

_SEGMENT = ["turn", "file", "start", "end", "text"]
_UNINDEXED_ROWS = 128  # keyword search reads such rows one by one
_READ_ATTEMPTS = 4
_CROWDING_ROWS = 64

T = TypeVar("T")


class LanceSegments:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tables = LanceTables(folder)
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
                        self._tables.create(role, to_arrow(new, batch))
                    continue
                before = table.version
                if new:
                    table.add(to_arrow(new, batch))
                    self._unindexed[role] += len(new)
                if outdated:
                    table.delete(superseded(outdated, batch))
                if is_due(before, table.version):
                    self._compact(role)

    def settle(self) -> None:
        with self._translated():
            for role in [role for role, rows in self._unindexed.items() if rows >= _UNINDEXED_ROWS]:
                self._compact(role)

    def nearest(self, role: EncoderRole, vector: Vectors, scope: Scope, turns: int) -> Scored:
        def look_up(table: Any) -> Scored:
            # Probing only the nearest partitions misses rows under a filter, and for words that ask for a picture.
            # So the short codes of every partition are scanned, and the best are ranked by their full vectors.
            def query() -> Any:
                return table.search(vector).distance_type("dot").nprobes(2**16).refine_factor(1)

            return _widening(query, "_distance", scope, turns)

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

    def turns_in(self, scope: Scope) -> set[int]:
        def look_up(table: Any) -> set[int]:
            query = table.search().where(where) if (where := in_scope(scope)) else table.search()
            return {*query.select(["turn"]).limit(None).to_arrow()["turn"].to_pylist()}

        return {turn for role in ENCODER_ROLES for turn in self._read(role, look_up, set[int]())}

    def rows_by_turn(self, role: EncoderRole) -> dict[int, list[int]]:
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
                    self._tables.create(role, rows_of(table, kept))
            self._tables.remove_others(ENCODER_ROLES)

    def drop(self) -> None:
        with self._translated():
            remove(self._folder)

    def _compact(self, role: EncoderRole) -> None:
        if (table := self._tables.get(role)) is not None:
            compact(table)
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
    """Ask for more rows until they cover enough turns.

    A long recording or document can own thousands, so a turn that has given many is left out of the next round.
    """
    limit, kept = 2 * turns, list[dict[str, Any]]()
    while True:
        crowding = {row["turn"] for row in kept}
        others = f"turn NOT IN ({', '.join(map(str, crowding))})" if crowding else None
        predicate = " AND ".join(f"({one})" for one in (in_scope(scope), others) if one)
        search = query().select([*_SEGMENT, score]).limit(limit)
        rows = (search.where(predicate, prefilter=True) if predicate else search).to_arrow().to_pylist()
        counts = Counter(row["turn"] for row in rows)
        if len(rows) < limit or len(counts) + len(crowding) >= turns:
            best = sorted([*kept, *rows], key=lambda row: row[score], reverse=score == "_score")
            return [(to_segment(row), row[score]) for row in best]
        kept += [row for row in rows if counts[row["turn"]] >= _CROWDING_ROWS]
        limit = min(4 * limit, max(limit, 2 * _CROWDING_ROWS * len(counts)))
