"""The ways to write to a namespace."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from omnimem.base.checks import checked_text
from omnimem.base.errors import ConfigError, ConflictError, MediaError, ModelError
from omnimem.base.types import Describe, OnProgress, Record, Report, Turn, quietly
from omnimem.ingest.acquire import unreadable
from omnimem.ingest.catalogue import Intake, key_of, record_of, revise
from omnimem.ingest.identity import files, slots
from omnimem.ingest.indexer import Indexer, check_describe
from omnimem.ingest.publish import each_entry, publish, remove_rows, withdraw
from omnimem.ingest.recovery import finish_interrupted
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables


def add(tables: Tables, models: Models, decoder: DecodePool, turn: Turn) -> Record:
    """Store one turn whole, or nothing of it."""
    report = Report()
    intake = Intake(tables, decoder, report, strict=True)
    intake.take([turn], quietly)
    if report.forgotten:
        raise ConflictError(f"The id {turn.id!r} was forgotten, and stays so. Use another id.")
    indexer = Indexer(tables, models, decoder, intake.keys, report, quietly)
    with _stored_already():
        indexer.perceive()
    for failure in report.failed:
        if report.added:
            withdraw(tables, intake.keys)
        raise unreadable(failure.source, MediaError(failure.reason))
    indexer.describe(None)
    return record_of(tables, report.ids[0])


def add_many(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    turns: Iterable[Turn | Mapping[str, Any]],
    describe: Describe | None,
    progress: OnProgress,
    report: Report,
) -> Report:
    check_describe(describe)
    intake = Intake(tables, decoder, report)
    with _timed(report):
        try:
            intake.take(turns, progress)
        except Exception:
            _index(tables, models, decoder, intake.keys, "off", progress, report)  # what came before is searchable
            raise
        _index(tables, models, decoder, intake.keys, describe, progress, report)
    return report


def resume(
    tables: Tables, models: Models, decoder: DecodePool, describe: Describe | None, progress: OnProgress
) -> Report:
    """Finish all that is unfinished in the namespace."""
    check_describe(describe)
    keys = tables.turns.keys()
    with _timed(report := Report(unchanged=len(keys))):
        Intake(tables, decoder, report).retry_pending(each_entry(tables.turns, keys))
        _index(tables, models, decoder, keys, describe, progress, report)
        finish_interrupted(tables, models, tables.writes.interrupted())
    return report


def update(tables: Tables, models: Models, id: str, changes: Mapping[str, Any]) -> Record:
    key = revise(tables, id, changes)
    with _stored_already():
        publish(tables, models, [key])
    return record_of(tables, id)


def _index(
    tables: Tables,
    models: Models,
    decoder: DecodePool,
    keys: list[int],
    describe: Describe | None,
    progress: OnProgress,
    report: Report,
) -> None:
    indexer = Indexer(tables, models, decoder, keys, report, progress)
    with _stored_already():
        indexer.perceive()
    indexer.describe(describe)


@contextmanager
def _stored_already() -> Iterator[None]:
    try:
        yield
    except (ModelError, ConfigError) as error:
        raise type(error)(
            f"{error} What you gave is stored: do not add it again, "
            "but run `omnimem index`, if need be with another --config."
        ) from error


@contextmanager
def _timed(report: Report) -> Iterator[None]:
    began = time.monotonic()
    yield
    report.seconds += time.monotonic() - began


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
