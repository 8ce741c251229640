"""Store the turns of a series, such as a repeating event, of which copies and changes may arrive in any order."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from omnimem.base.errors import InputError
from omnimem.base.storage import Mark
from omnimem.base.types import Failure, Report
from omnimem.ingest.catalogue import insert, record_of, revise
from omnimem.runtime.tables import Tables
from omnimem.sources.calendars import cancelled, is_cancelled
from omnimem.sources.exports import Revision, Series, SourceTurn, digest


class _Seen(NamedTuple):
    """The latest revision that was stored of a series or a turn, and a digest of what it said."""

    revision: Revision = (-1, "", 0.0)
    content: str = ""


def store_series(tables: Tables, series: Series, report: Report) -> tuple[list[int], list[int]]:
    """Return the keys of its turns, and of those that it no longer has. Call it in a transaction."""
    session = series.session
    if series.mail and tables.marks.is_forgotten(series.mail):
        return [], []
    if series.mail and (mail := tables.turns.key_of(series.mail)):
        tables.marks.add([(_invitation_mark(series.mail), session)], mail)
    stored, turns = _stored(tables, session), series.turns
    if series.is_cancelled and stored:
        turns = [SourceTurn(metadata={"status": "cancelled"}, id=id, revision=series.revision) for id in stored]
    given = {str(turn.id): turn for turn in turns}
    notes = tables.marks.notes(map(_mark, [session, *given, *stored]))
    before, changes_before = _latest(notes, session), report.added + report.updated
    if series.revision < before.revision:
        report.unchanged += len(stored)
        report.ids += stored
        return [*stored.values()], []
    keys = [key for id, turn in given.items() if (key := _store(tables, turn, _latest(notes, id), report))]
    if not series.is_whole:
        return keys, []
    gone = [key for id, key in stored.items() if id not in given and _latest(notes, id).revision <= series.revision]
    report.updated += len(gone)
    if report.added + report.updated > changes_before or series.revision[0] > before.revision[0]:
        tables.marks.add([_noted(session, _Seen(series.revision))], next(iter(keys), None))
    return keys, gone


def invited_to(tables: Tables, mail: str) -> list[int]:
    """Return the keys of the events that a mail invites to, unless a calendar has them too."""
    sessions = tables.marks.notes([mark := _invitation_mark(mail)]).get(mark, ())
    unlisted = (one for one in sessions if not tables.marks.notes([_listing_mark(one)]))
    return [key for session in unlisted for key in _stored(tables, session).values()]


def note_listed(tables: Tables, series: Series, keys: Sequence[int]) -> None:
    """Record that a calendar has these turns of a series, if it does."""
    if series.is_listed and keys:
        tables.marks.add([(_listing_mark(series.session), "")], keys[-1])


def cancel_unlisted(tables: Tables, path: Path, listed: Mapping[str, Revision], report: Report) -> list[int]:
    """Cancel the coming events that a calendar had and now lacks, and return their keys. Call it in a transaction.

    `listed` has its series by session. Past events stay, since many calendars drop those. A file that shares no series
    with the one that lay there before is another calendar.
    """
    mark, keys = f"\0calendar {digest(str(path))}", []
    before = set(tables.marks.notes([mark]).get(mark, ()))
    changed, saved = max(one[1] for one in listed.values()), max(one[2] for one in listed.values())
    since = changed or f"{datetime.fromtimestamp(saved, UTC):%Y%m%d}"
    for session in before - listed.keys() if before & listed.keys() else ():
        stored = _stored(tables, session)
        notes = tables.marks.notes(map(_mark, stored))
        for entry in tables.turns.entries(stored.values()):
            record, (number, then, _) = entry.record, _latest(notes, entry.record.id).revision
            if f"{record.at:%Y%m%dT%H%M%S}" >= since and then <= changed and not is_cancelled(record):
                keys.append(revise(tables, record.id, cancelled(record)))
                tables.marks.add([_noted(record.id, _Seen((number, then, saved), "cancelled"))], entry.key)
    for session in listed.keys() - before:
        if stored := _stored(tables, session):
            tables.marks.add([(mark, session)], max(stored.values()))
    report.updated += len(keys)
    return keys


def _stored(tables: Tables, session: str) -> dict[str, int]:
    return {one.id: one.key for one in tables.turns.originals_with("session", [session], session)}


def _store(tables: Tables, turn: SourceTurn, before: _Seen, report: Report) -> int | None:
    """Add or revise a turn, and return its key. What the user corrected stays until the source itself changes."""
    try:
        [record] = turn.versions(tables.store.zone)
    except InputError as error:
        report.failed.append(Failure(turn.place, str(error)))
        return None
    if tables.marks.is_forgotten(record.id):
        report.forgotten += 1
        return None
    fields = {"text": record.text, "at": record.at, "metadata": record.metadata}
    seen = _Seen(
        turn.revision, "cancelled" if is_cancelled(turn) else digest(record.text, str(record.at), turn.metadata)
    )
    is_news = seen.revision >= before.revision and seen.content != before.content
    if (key := tables.turns.key_of(record.id)) is None:
        key, is_news = insert(tables.turns, [record], []), True
        report.added += 1
    else:
        versions = tables.turns.versions([key])
        if is_news:
            revise(tables, record.id, cancelled(record_of(tables, record.id)) if is_cancelled(turn) else fields)
        is_revised = tables.turns.versions([key]) != versions
        report.updated += is_revised
        report.unchanged += not is_revised
    if is_news:
        tables.marks.add([_noted(record.id, seen)], key)
    report.ids.append(record.id)
    return key


def _latest(notes: Mapping[str, Sequence[str]], name: str) -> _Seen:
    """Of equal revisions, such as a copy whose repeats were carried further, either may be returned."""
    found = (json.loads(note) for note in notes.get(_mark(name), ()))
    return max((_Seen(tuple(revision), content) for revision, content in found), default=_Seen())


def _noted(name: str, seen: _Seen) -> Mark:
    return _mark(name), json.dumps(seen)


def _invitation_mark(mail: str) -> str:
    return f"\0invitation {mail}"


def _listing_mark(session: str) -> str:
    return f"\0listed {session}"


def _mark(name: str) -> str:
    return f"\0revision {name}"
