"""The LanceDB tables in a namespace's folder. One is replaced by moving a whole new one in beside it."""

import re
import time
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import lancedb
from lancedb.index import FTS

from omnimem.base.disk import remove
from omnimem.base.storage import EncoderRole
from omnimem_stores import upkeep
from omnimem_stores.words import TOKENIZER

# For the index and for queries alike. LanceDB's own limit of 40 bytes drops a commit's hash.
TOKENIZING: dict[str, Any] = {"base_tokenizer": TOKENIZER, "max_token_length": 256}

_VERSIONS_CACHED = 256  # a connection caches every version that it has read, up to gigabytes, so it is renewed


class _Opened(NamedTuple):
    path: Path
    table: Any
    version: int


class Tables:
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
            # An interval of zero makes every query see what other processes have committed.
            table = lancedb.connect(self._folder, read_consistency_interval=timedelta(0)).open_table(path.stem)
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
                if rows > upkeep.MAX_EXACT_ROWS:
                    upkeep.compact(table)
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
