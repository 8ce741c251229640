"""A vector collection with Chroma's calls. Documents are encoded together, when a query first needs them."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field, validate_call

from omnimem.programs.interface import ToolError
from omnimem.protocols import Vectors

Metadata: TypeAlias = dict[str, str | bool | int | float | None]
Row: TypeAlias = tuple[str, str, Metadata | None, int]
Where: TypeAlias = dict[str, Any] | None
_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
Texts: TypeAlias = Annotated[list[str], _AS_LIST]
Metadatas: TypeAlias = Annotated[list[Metadata | None], _AS_LIST]

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    **{f"${name}": getattr(operator, name) for name in ("eq", "ne", "gt", "lt")},
    "$gte": operator.ge,
    "$lte": operator.le,
    "$in": lambda value, choices: value in choices,
    "$nin": lambda value, choices: value not in choices,
    "$contains": operator.contains,
    "$not_contains": lambda text, part: part not in text,
}


@dataclass
class _Item:
    document: str
    metadata: Metadata | None
    turn: int
    vector: Vectors | None = None


class Backing(Protocol):
    """What a collection needs of its surroundings."""

    @property
    def writing(self) -> int:
        """The key of the turn that is being written, or 0 in a read."""

    def admits(self, turn: int) -> bool:
        """Whether the query's filters leave this turn in sight."""

    def encode(self, texts: Sequence[str], are_queries: bool) -> Vectors: ...


class Collection:
    """`space` is l2, cosine or ip. A document is hidden along with the turn in whose write it was last changed."""

    def __init__(self, backing: Backing, space: str, rows: Iterable[Row] = ()) -> None:
        self.space, self._backing, self._stretch = space, backing, 2.0 if space == "l2" else 1.0
        self._items = {id: _Item(document, metadata, turn) for id, document, metadata, turn in rows}

    def rows(self) -> list[Row]:
        return [(id, one.document, one.metadata, one.turn) for id, one in self._items.items()]

    @validate_call
    def add(self, ids: Texts, documents: Texts, metadatas: Metadatas | None = None) -> None:
        for id, item in self._made(ids, documents, metadatas):
            self._items.setdefault(id, item)

    @validate_call
    def upsert(self, ids: Texts, documents: Texts, metadatas: Metadatas | None = None) -> None:
        self._items.update(self._made(ids, documents, metadatas))

    @validate_call
    def update(self, ids: Texts, documents: Texts | None = None, metadatas: Metadatas | None = None) -> None:
        for id, new in self._made(ids, documents or [""] * len(ids), metadatas):
            if old := self._items.get(id):
                metadata = {**(old.metadata or {}), **(new.metadata or {})} or None
                self._items[id] = _Item(new.document if documents else old.document, metadata, new.turn or old.turn)

    @validate_call
    def get(
        self,
        ids: Texts | None = None,
        where: Where = None,
        limit: int | None = None,
        offset: int = 0,
        where_document: Where = None,
        include: list[str] | None = None,
    ) -> dict[str, list[Any]]:
        return self._columns(self._chosen(ids, where, where_document)[offset:][:limit])

    @validate_call
    def query(
        self,
        query_texts: Annotated[Texts, Field(min_length=1, max_length=16)],
        n_results: Annotated[int, Field(ge=1)] = 10,
        where: Where = None,
        where_document: Where = None,
        include: list[str] | None = None,
    ) -> dict[str, list[Any]]:
        ids = self._chosen(None, where, where_document)
        if due := [self._items[id] for id in ids if self._items[id].vector is None]:
            for item, vector in zip(due, self._backing.encode([item.document for item in due], False), strict=True):
                item.vector = vector
        queries = self._backing.encode(query_texts, True)
        rows = np.array([self._items[id].vector for id in ids]).reshape(len(ids), queries.shape[1])
        found = []
        for distances in self._stretch * (1 - queries @ rows.T):
            best = np.argsort(distances, kind="stable")[:n_results]
            found.append({**self._columns([ids[at] for at in best]), "distances": distances[best].tolist()})
        return {name: [one[name] for one in found] for name in found[0]}

    @validate_call
    def delete(self, ids: Texts | None = None, where: Where = None, where_document: Where = None) -> None:
        for id in self._chosen(ids, where, where_document):
            del self._items[id]

    def count(self) -> int:
        return len(self._items)

    def _chosen(self, ids: list[str] | None, where: Where, where_document: Where) -> list[str]:
        items = self._items if ids is None else {id: self._items[id] for id in ids if id in self._items}
        return [
            id
            for id, item in items.items()
            if self._backing.admits(item.turn)
            if _holds(where or {}, item.metadata or {}) and _holds(where_document or {}, item.document)
        ]

    def _columns(self, ids: list[str]) -> dict[str, list[Any]]:
        items = [self._items[id] for id in ids]
        return {"ids": ids, "documents": [one.document for one in items], "metadatas": [one.metadata for one in items]}

    def _made(
        self, ids: list[str], documents: list[str], metadatas: list[Metadata | None] | None
    ) -> list[tuple[str, _Item]]:
        if not len(ids) == len(documents) == len(metadatas or ids):
            raise ToolError("ids, documents and metadatas must be equally many.")
        given = zip(ids, documents, metadatas or [None] * len(ids), strict=True)
        return [(id, _Item(document, metadata, self._backing.writing)) for id, document, metadata in given]


def _holds(condition: Any, value: Any) -> bool:
    """`value` is a document, its metadata, or one field of those."""

    def part(key: str, operand: Any) -> bool:
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(_holds(one, value) for one in operand)
        if key in _TESTS:
            return key in ("$ne", "$nin") if value is None else _TESTS[key](value, operand)
        return _holds(operand, value.get(key))

    try:
        return all(part(*pair) for pair in condition.items()) if isinstance(condition, dict) else value == condition
    except (TypeError, AttributeError) as error:
        raise ToolError(f"A filter is not valid. It may use $and, $or, {', '.join(_TESTS)}.") from error
