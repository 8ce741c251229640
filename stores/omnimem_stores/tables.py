"""The LanceDB tables in a namespace's folder, and their upkeep.

A table is replaced by moving a whole new one in beside it. Compaction keeps it quick: few fragments, every row
indexed, and a vector index once a scan is slow.

The tables are `segments/<edition>/<namespace digest>/<role>-<n>`, of which the highest n counts.
"""

import math
import re
import time
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import lancedb
import pyarrow as pa
import pyarrow.compute as pc
from lancedb.index import FTS, IvfRq

from omnimem.base.disk import remove
from omnimem.base.storage import EncoderRole
from omnimem.runtime import heap

# For the index and for queries alike. ICU has dictionaries for unspaced scripts built in.
# LanceDB's own limit of 40 bytes drops a commit's hash.
TOKENIZING: dict[str, Any] = {"base_tokenizer": "icu/split", "max_token_length": 256}

_VERSIONS_CACHED = 256  # a connection caches every index that it has read, up to gigabytes, so it is renewed
_METADATA_CACHE_BYTES = 8 << 20  # each write adds 0.2 MB, and only the latest version's is of use
WRITES_BETWEEN_COMPACTIONS = 48
READERS_GRACE = timedelta(seconds=60)  # how long a query in flight may still read an old version
MAX_EXACT_ROWS = 4096  # a scan of so many takes as long as a search of the index
_MIN_FRAGMENT_ROWS = 512
_MAX_FRAGMENT_ROWS = 32_768  # rewriting a fragment holds it in memory
_INDEX, _BITS = "vector_idx", 5
_WIDTH_MULTIPLE = 8  # IVF_RQ takes no other widths, so those are always searched exactly
_PARTITION_ROWS = 2**20  # all are scanned anyway, and splitting small ones takes most of a growing table's time


class _Opened(NamedTuple):
    path: Path
    table: Any
    version: int


class LanceTables:
    """Of several tables for a role, the one with the highest number counts. No name is used twice."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._aside = folder / "new"
        self._open: dict[EncoderRole, _Opened] = {}

    def get(self, role: EncoderRole) -> Any:
        """The table, or None."""
        paths = self._paths(role)
        if not paths:
            return None
        path, opened = paths[max(paths)], self._open.get(role)
        if opened is None or opened.path != path or opened.table.version > opened.version + _VERSIONS_CACHED:
            session = lancedb.Session(metadata_cache_size_bytes=_METADATA_CACHE_BYTES)
            # An interval of zero makes every query see what other processes have committed.
            connection = lancedb.connect(self._folder, read_consistency_interval=timedelta(0), session=session)
            table = connection.open_table(path.stem)
            opened = self._open[role] = _Opened(path, table, table.version)
        return opened.table

    def create(self, role: EncoderRole, data: Any) -> None:
        """Build aside, so that no reader meets a table without its index. Without rows there is no table."""
        remove(self._aside)
        earlier = self._paths(role)
        name = f"{role}-{max(time.time_ns(), max(earlier, default=0) + 1)}"
        try:
            table = lancedb.connect(self._aside).create_table(name, data)
            if rows := table.count_rows():
                if role == "text":
                    table.create_index("text", config=FTS(**TOKENIZING))
                if rows > MAX_EXACT_ROWS:
                    compact(table)
                (self._aside / f"{name}.lance").rename(self._folder / f"{name}.lance")
            for _, path in sorted(earlier.items()):
                path.rename(self._aside / path.name)  # gone at once, rather than file by file
        finally:
            remove(self._aside)

    def remove_others(self, roles: tuple[EncoderRole, ...]) -> None:
        """Remove whatever in the folder is not a table of these roles."""
        for path in {*self._folder.iterdir()} - {path for role in roles for path in self._paths(role).values()}:
            remove(path)

    def _paths(self, role: EncoderRole) -> dict[int, Path]:
        try:
            children = list(self._folder.iterdir())
        except FileNotFoundError:
            return {}
        named = ((re.fullmatch(rf"{role}(?:-(\d+))?\.lance", path.name), path) for path in children)
        return {int(found[1] or 0): path for found, path in named if found}


def is_due(before: int, after: int) -> bool:
    """Whether the writes between two versions of a table call for a compaction."""
    return before // WRITES_BETWEEN_COMPACTIONS != after // WRITES_BETWEEN_COMPACTIONS


@heap.giving_back()
def compact(table: Any) -> None:
    """Merge small fragments, index new rows and drop old versions. Large fragments are left alone."""
    rows = table.count_rows()
    pieces = table.index_stats(_INDEX).num_indices if _INDEX in [one.name for one in table.list_indices()] else 0
    # Each compaction adds a piece to the vector index, and fragments of different pieces are never merged.
    # Building it afresh takes time in proportion to the rows, so a larger table puts up with more pieces.
    if pieces > math.sqrt(rows) / 10:
        table.drop_index(_INDEX)
        pieces = 0
    size = min(_MAX_FRAGMENT_ROWS, max(_MIN_FRAGMENT_ROWS, rows // 16))
    options = {"target_rows_per_fragment": size, "num_threads": 1, "index_remap_mode": "compact"}  # for less memory
    table.optimize(cleanup_older_than=READERS_GRACE, compaction_options=options)
    if rows > MAX_EXACT_ROWS and not pieces and table.schema.field("vector").type.list_size % _WIDTH_MULTIPLE == 0:
        index = IvfRq(distance_type="dot", num_bits=_BITS, target_partition_size=_PARTITION_ROWS)
        table.create_index("vector", config=index, name=_INDEX)


def rows_of(table: Any, turns: Any) -> Any:
    """A stream of the rows of these turns. Compaction would pass over fragments with few deleted rows."""
    batches = table.search().limit(None).to_batches()
    kept = (rows.filter(pc.is_in(rows["turn"], turns)) for rows in batches)
    return pa.RecordBatchReader.from_batches(batches.schema, kept)
