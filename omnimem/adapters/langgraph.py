"""A LangGraph store whose items are the records of one namespace."""

import asyncio
import hashlib
import json
import operator
import threading
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count, takewhile
from typing import Any

from omnimem.base.errors import InputError
from omnimem.base.types import Attachment, Media, Record, Turn
from omnimem.memory import Memory

try:
    from langgraph.store.base import BaseStore, GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchItem, SearchOp
    from langgraph.store.base.embed import get_text_at_path
    from langgraph.store.memory import InMemoryStore
except ImportError as error:
    raise ImportError("The LangGraph store needs its extra. Run `pip install 'omnimem[langgraph]'`.") from error

_ITEM = "langgraph"
_PROSE_FIELDS = ("text", "content", "memory")
_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class OmnimemStore(BaseStore):
    """`fields` are the paths in a value to search; by default, all of it.

    A list of `Attachment`s under a value's key `media` is stored and searched too, and comes back as `Media`.
    """

    def __init__(self, memory: Memory, *, fields: Sequence[str] | None = None) -> None:
        self.memory = memory
        self._fields = fields
        self._writing = threading.Lock()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, reads come before the batch's writes, and a key's last write counts."""
        ops = list(ops)
        results = [None if isinstance(op, PutOp) else self._read(op) for op in ops]
        for put in {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}.values():
            with self._writing:
                self._write(put)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: GetOp | SearchOp | ListNamespacesOp) -> Result:
        if isinstance(op, GetOp):
            records, _ = self._find(op.namespace, op.key)
            return Item(**_fields_of(records[-1])) if records else None
        if isinstance(op, SearchOp):
            return self._search(op)
        outline = InMemoryStore()
        outline.batch(PutOp(namespace, "", {}) for namespace in {item.namespace for item in self._items()})
        return outline.batch([op])[0]

    def _search(self, op: SearchOp) -> list[SearchItem]:
        """The items that match the query, best first; then the others, without a score."""
        wanted = op.offset + op.limit
        found = self._ranked(op, wanted) if op.query and wanted > 0 else []
        if len(found) < wanted:
            ranked = {(item.namespace, item.key) for item in found}
            found += [one for one in self._items() if _is_wanted(one, op) and (one.namespace, one.key) not in ranked]
        return found[op.offset : wanted]

    def _ranked(self, op: SearchOp, wanted: int) -> list[SearchItem]:
        """The prefix applies before ranking. A filter cannot, so the search deepens until enough pass it."""
        k = wanted
        while True:
            hits = self.memory.search(op.query or "", k, where=_under(op.namespace_prefix))
            items = {hit.record.id: SearchItem(**_fields_of(hit.record), score=hit.score) for hit in hits}
            found = [item for id, item in items.items() if _is_wanted(item, op) and self._is_current(item, id)]
            if len(found) >= wanted or len(hits) < k:
                return found
            k *= 8

    def _is_current(self, item: Item, id: str) -> bool:
        records, _ = self._find(item.namespace, item.key)
        return bool(records) and records[-1].id == id

    def _items(self) -> list[SearchItem]:
        records = reversed(self.memory.list(len(self.memory) + 1000))  # with room for what is added meanwhile
        items = (SearchItem(**_fields_of(record)) for record in records if _ITEM in record.metadata)
        latest = {(item.namespace, item.key): item for item in items}
        return sorted(latest.values(), key=lambda item: (item.namespace, item.created_at))

    def _find(self, namespace: tuple[str, ...], key: str) -> tuple[list[Record], str]:
        """A key's records, and the id for its next one. It has two only if a change of its media was cut short.

        A forgotten id stays forgotten, so a key's ids are numbered, and it has the first that is not.
        """
        stem = hashlib.sha256(json.dumps([namespace, key]).encode()).hexdigest()[:32]
        marks = self.memory.workspace.tables.marks

        def is_usable(number: int) -> bool:
            return not marks.is_forgotten(f"{stem}-{number}")

        bound = next(number for number in (2**power - 1 for power in count()) if is_usable(number))
        first = bisect_left(range(bound), True, key=is_usable)
        found = takewhile(bool, (self.memory.get(f"{stem}-{number}") for number in count(first)))
        records = [record for record in found if record]
        return records, f"{stem}-{first + len(records)}"

    def _write(self, op: PutOp) -> None:
        records, free_id = self._find(op.namespace, op.key)
        if op.value is not None:
            media, now = _media_in(op.value), datetime.now(UTC)
            value = {name: part for name, part in op.value.items() if not (media and name == "media")}
            created = records[-1].metadata[_ITEM]["created"] if records else now.isoformat()
            metadata = {_ITEM: {"namespace": op.namespace, "key": op.key, "value": value, "created": created}}
            for depth in range(len(op.namespace) + 1) if op.index is not False else ():
                metadata |= _under(op.namespace[:depth])
            text, session = self._text(op, value), ".".join(op.namespace)
            if records and _are_same(media, records[-1].media):
                self.memory.update(records.pop().id, text=text, at=now, metadata=metadata)
            elif media:
                files = [
                    Attachment(one.path, one.caption, one.name) if isinstance(one, Media) else one for one in media
                ]
                self.memory.add(text, files, at=now, session=session, metadata=metadata, id=free_id)
            else:  # `add` refuses a turn with nothing to search
                self.memory.add_many([Turn(text, at=now, session=session, metadata=metadata, id=free_id)])
        for record in records:
            self.memory.forget(record.id)

    def _text(self, op: PutOp, value: dict[str, Any]) -> str:
        if op.index is False:
            return ""
        try:
            if (paths := self._fields if op.index is None else op.index) is not None:
                return "\n".join(text for path in paths for text in get_text_at_path(value, path))
            return "\n".join(_line(name, part) for name, part in value.items())
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The value of {op.key!r} must be JSON ({error}). Attachments go in a list under 'media'."
            ) from error


def _line(name: str, part: object) -> str:
    written = part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)
    return written if name in _PROSE_FIELDS else f"{name}: {written}"


def _media_in(value: Mapping[str, Any]) -> list[Attachment | Media]:
    """Strings are never taken for paths: a model may have written the value."""
    media = value.get("media")
    is_attached = isinstance(media, list | tuple) and all(isinstance(one, Attachment | Media) for one in media)
    return list(value["media"]) if is_attached else []


def _are_same(given: Sequence[Attachment | Media], stored: Sequence[Media]) -> bool:
    return [one.id if isinstance(one, Media) else None for one in given] == [one.id for one in stored]


def _under(prefix: tuple[str, ...]) -> dict[str, Any]:
    """The metadata that every searchable item below a prefix has."""
    return {f"{_ITEM}/{len(prefix)}": list(prefix)}


def _is_wanted(item: Item, op: SearchOp) -> bool:
    is_under = item.namespace[: len(op.namespace_prefix)] == tuple(op.namespace_prefix)
    return is_under and all(_satisfies(item.value.get(name), wanted) for name, wanted in (op.filter or {}).items())


def _satisfies(value: Any, wanted: Any) -> bool:
    """A mapping holds operators, or conditions on some of the value's fields. A list is matched item by item."""
    if isinstance(wanted, Mapping):
        if any(name.startswith("$") for name in wanted):
            return all(_holds(value, name, operand) for name, operand in wanted.items())
        return isinstance(value, Mapping) and all(_satisfies(value.get(name), part) for name, part in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_satisfies, value, wanted))
    return bool(value == wanted)


def _holds(value: Any, name: str, operand: Any) -> bool:
    """Numbers are ordered as numbers, and other strings, such as ISO dates, as strings. The rest has no order."""
    if name in _EQUALITIES:
        return bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERS:
        raise InputError(f"{name!r} is not an operator. Use one of {', '.join([*_EQUALITIES, *_ORDERS])}.")
    try:
        return bool(_ORDERS[name](float(value), float(operand)))
    except (TypeError, ValueError):
        return isinstance(value, str) and isinstance(operand, str) and bool(_ORDERS[name](value, operand))


def _fields_of(record: Record) -> dict[str, Any]:
    item = record.metadata[_ITEM]
    return {
        "namespace": tuple(item["namespace"]),
        "key": item["key"],
        "value": item["value"] | ({"media": record.media} if record.media else {}),
        "created_at": datetime.fromisoformat(item["created"]),
        "updated_at": record.at.astimezone(UTC),
    }
