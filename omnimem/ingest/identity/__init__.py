"""Tell whether a turn from a source is one that is stored, one that was forgotten, or new.

Files, `chats` without ids and `lines` with ids of their own file are all recognised in the same two steps:

1. By content. An item's marks are hashes of what it says or shows, without what people ordinarily change around that.
   The turn that has the same mark tells where the item was: in which folder, file or chat, and at which time.
2. By place. The items so recognised show how their folder, file or chat has moved. Any other item is the turn that was
   at its place before that move, and has been edited; or else it is new.

Forgetting keeps a turn's marks as tombstones, so both steps work alike for what was forgotten. Ids and marks are
stored data: if one came out otherwise, importing again would add duplicates and bring back what was forgotten.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from omnimem.base.storage import Mark
from omnimem.sources.exports import SourceTurn


@dataclass(frozen=True)
class Identified:
    """A turn with its final id, the marks to store with it, and the fields besides the text that it may update."""

    turn: SourceTurn
    marks: Sequence[Mark] = ()
    updatable: Sequence[str] = ()


def has_left(old: Path, new: Path) -> bool:
    """Whether what lies at `new` can be what lay at `old`, rather than a copy: that is gone, or leads here."""
    try:
        return os.path.samefile(old, new)  # noqa: PTH121
    except OSError:
        return not os.path.exists(old)  # noqa: PTH110 - `exists` raises where it may not look
