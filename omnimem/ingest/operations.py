"""The ways to write to a namespace."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from omnimem.base.errors import ConfigError, ConflictError, InputError, MediaError, ModelError, NotFoundError
from omnimem.base.storage import Turns
from omnimem.base.types import Describe, OnProgress, Record, Report, Turn
from omnimem.ingest.acquire import unreadable
from omnimem.ingest.checks import checked_text, to_record
from omnimem.ingest.indexer import Indexer, check_describe
from omnimem.ingest.intake import Intake
from omnimem.ingest.publish import each_entry, publish, withdraw
from omnimem.ingest.recovery import mend
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_UPDATABLE = ("text", "at", "speaker", "session", "metadata")


def quietly(stage: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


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
    return _get(tables, report.ids[0])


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
        mend(tables, models, tables.writes.interrupted())
    return report


def update(tables: Tables, models: Models, id: str, changes: Mapping[str, Any]) -> Record:
    key = revise(tables, id, changes)
    with _stored_already():
        publish(tables, models, [key])
    return _get(tables, id)


def revise(tables: Tables, id: str, changes: Mapping[str, Any]) -> int:
    """Change a turn in the catalogue, leaving its rows to be published."""
    if unknown := changes.keys() - set(_UPDATABLE):
        raise InputError(f"update cannot change {', '.join(sorted(unknown))}; it takes {', '.join(_UPDATABLE)}.")
    if changes.get("at", "") is None:
        raise InputError("A record cannot lose its time. Give `at` a date, or leave it out.")
    with tables.store.transaction():
        key = key_of(tables, id)
        old = tables.turns.entries([key])[0].record
        given = to_record(Turn(**changes), tables.store.zone)
        new = replace(old, **{name: getattr(given, name) for name in changes})
        if new != old:
            tables.turns.revise(key, new)
    return key


def key_of(tables: Tables, id: str) -> int:
    key = tables.turns.key_of(checked_text(id, "id"))
    if key is None:
        raise _not_found(tables, id)
    return key


def find(turns: Turns, id: str) -> Record | None:
    key = turns.key_of(checked_text(id, "id"))
    return next((entry.record for entry in turns.entries([] if key is None else [key])), None)


def _get(tables: Tables, id: str) -> Record:
    if record := find(tables.turns, id):
        return record
    raise _not_found(tables, id)


def _not_found(tables: Tables, id: str) -> NotFoundError:
    return NotFoundError(f"The namespace {tables.namespace!r} has no record {id!r}. A search shows ids.")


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
