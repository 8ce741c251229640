"""Tell which turn, stored or forgotten, an item of a source is.

Files, WhatsApp messages and lines of JSON have no id that can be trusted, and all are known again in the same way:

1. By content. An item's marks are made of what it says or shows, without what people ordinarily change around that.
   The turn that a mark leads to tells where the item was: in which folder, file or chat, and at which time.
2. By place. The items so recognised show how their folder, file or chat has moved. Any other item is the turn that was
   at its place before that move, and has been edited; or else it is new.

Forgetting turns an item's marks into tombstones, so both steps work alike for what was forgotten.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from omnimem.base.storage import Mark
from omnimem.sources.exports import Message


@dataclass(frozen=True)
class Identified:
    """A message with the id of its turn, the marks to give that, and the fields besides the text that it may change."""

    message: Message
    marks: Sequence[Mark] = ()
    follows: Sequence[str] = ()


def has_left(old: Path, new: Path) -> bool:
    """Whether what lies at `new` can be what lay at `old`, rather than a copy: that is gone, or leads here."""
    try:
        return os.path.samefile(old, new)  # noqa: PTH121
    except OSError:
        return not os.path.exists(old)  # noqa: PTH110 - `exists` raises where it may not look
