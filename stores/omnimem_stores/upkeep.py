"""Keep a LanceDB table quick: few fragments, every row indexed, and a vector index once a scan is slow."""

import math
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from lancedb.index import IvfRq

WRITES_BETWEEN_COMPACTIONS = 48
READERS_GRACE = timedelta(seconds=60)  # how long a query in flight may still read an old version
MAX_EXACT_ROWS = 4096  # a scan of so many takes as long as a search of the index

_MIN_FRAGMENT_ROWS = 512
_MAX_FRAGMENT_ROWS = 32_768  # rewriting a fragment holds it in memory
_INDEX, _BITS = "vector_idx", 5
_WIDTH_MULTIPLE = 8  # IVF_RQ takes no other widths, so those are always searched exactly
_PARTITION_ROWS = 2**20  # all are scanned anyway, and splitting small ones takes most of a growing table's time


def is_due(before: int, after: int) -> bool:
    """Whether the writes between two versions of a table call for a compaction."""
    return before // WRITES_BETWEEN_COMPACTIONS != after // WRITES_BETWEEN_COMPACTIONS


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
    table.optimize(cleanup_older_than=READERS_GRACE, compaction_options={"target_rows_per_fragment": size})
    if rows > MAX_EXACT_ROWS and not pieces and table.schema.field("vector").type.list_size % _WIDTH_MULTIPLE == 0:
        index = IvfRq(distance_type="dot", num_bits=_BITS, target_partition_size=_PARTITION_ROWS)
        table.create_index("vector", config=index, name=_INDEX)


def rows_of(table: Any, turns: Any) -> Any:
    """A stream of the rows of these turns. Compaction would pass over fragments with few deleted rows."""
    batches = table.search().limit(None).to_batches()
    kept = (rows.filter(pc.is_in(rows["turn"], turns)) for rows in batches)
    return pa.RecordBatchReader.from_batches(batches.schema, kept)


def thorough(query: Any) -> Any:
    """Scan the short codes of every partition, and rank the best by their full vectors.

    Probing only the nearest partitions misses rows under a filter, and for words that ask for a picture.
    """
    return query.nprobes(2**16).refine_factor(1)
