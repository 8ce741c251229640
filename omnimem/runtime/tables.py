"""One namespace's part of a store."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from omnimem.base.errors import StoreError
from omnimem.base.knowledge_storage import Knowledge, Usage
from omnimem.base.storage import BIN, Marks, Segments, Store, Turns, Writes
from omnimem.base.voices import Voices


@dataclass(frozen=True)
class Tables:
    """The tables of a namespace. Each re-embedding makes a new `edition` of the segments."""

    store: Store
    namespace: str
    edition: int
    text_space: Callable[[], str]
    """Returns the key of the text encoder, whose vectors facts and episodes have."""
    memo: dict[Any, Any] = field(default_factory=dict)
    """What is worth computing only once for these rows."""

    def of(self, namespace: str) -> Self:
        """Return the tables of another namespace."""
        return replace(self, namespace=namespace, memo={})

    @cached_property
    def turns(self) -> Turns:
        return self.store.turns(self.namespace)

    @cached_property
    def bin(self) -> Turns:
        """The turns whose files were deleted from a followed folder."""
        return self.store.turns(BIN + self.namespace)

    @cached_property
    def marks(self) -> Marks:
        return self.store.marks(self.namespace)

    @cached_property
    def segments(self) -> Segments:
        return self.store.segments(self.namespace, self.edition)

    @cached_property
    def knowledge(self) -> Knowledge:
        return self.store.knowledge(self.namespace, self.text_space)

    @cached_property
    def voices(self) -> Voices:
        return self.store.voices(self.namespace)

    @cached_property
    def usage(self) -> Usage:
        return self.store.usage(self.namespace)

    @cached_property
    def writes(self) -> Writes:
        return self.store.writes(self.namespace)

    @property
    def has_segments(self) -> bool:
        return self.store.has_segments(self.namespace, self.edition)

    @property
    def is_current(self) -> bool:
        """False once the store has been re-embedded."""
        return bool(self.edition >= self.store.setting("edition"))

    def check_edition(self) -> None:
        """Stop a writer whose encoders were replaced while it worked."""
        if not self.is_current:
            raise StoreError("The store was re-embedded meanwhile. The turns are stored; run `omnimem index`.")
