"""Remove turns, and leave the tombstones that keep their sources out."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

from omnimem.ingest.checks import checked_text
from omnimem.ingest.identity import files, slots
from omnimem.ingest.operations import key_of
from omnimem.ingest.publish import remove_rows
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.tables import Tables


def forget(tables: Tables, decoder: DecodePool, id: str) -> None:
    if tables.turns.key_of(checked_text(id, "id")) is not None or not tables.marks.is_forgotten(id):
        _remove(tables, decoder, [key_of(tables, id)], keep_out=True)


def forget_all(tables: Tables, decoder: DecodePool, allow_reimport: bool) -> int:
    note_wipe(tables)
    keys = tables.turns.keys()
    _remove(tables, decoder, keys, keep_out=not allow_reimport)
    return len(keys)


def _remove(tables: Tables, decoder: DecodePool, keys: Sequence[int], keep_out: bool) -> None:
    """Without `keep_out`, the namespace loses its tombstones too."""
    marks = [*files.marks_of(tables, decoder, keys), *slots.marks_of(tables.turns, keys)] if keep_out else []
    with tables.store.locked():
        with tables.store.transaction():
            if keep_out:
                tables.marks.add(marks)
                tables.marks.entomb(keys)
            else:
                tables.marks.clear()
            tables.turns.delete(keys)
            tables.store.note_forgetting(tables.namespace)
        remove_rows(tables, keys)


def note_wipe(tables: Tables) -> None:
    with tables.store.transaction():
        tables.store.set_setting(_setting(tables), datetime.now(UTC).isoformat(timespec="milliseconds"))


def last_wipe(tables: Tables) -> str | None:
    """Return the time in ISO 8601, or None if there has been none."""
    noted: str | None = tables.store.setting(_setting(tables))
    return noted


def _setting(tables: Tables) -> str:
    """The namespace's name may itself be private."""
    return f"wiped {hashlib.sha256(tables.namespace.encode()).hexdigest()}"
