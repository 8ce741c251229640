"""WhatsApp messages as the store has them: each fills a slot, which is a chat, a minute and a speaker."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import count

from omnimem.base.storage import Mark, Marks, Original, Turns
from omnimem.runtime.tables import Tables
from omnimem.sources.exports import digest

PREFIX = "whatsapp-"
ZONE_STEP_MINUTES = 15
"""Every time zone differs from every other by a multiple of this."""


@dataclass(frozen=True)
class Slot:
    """`speaker` and `title` are digests. Without a `key` it was forgotten, and `texts` has only those met again."""

    id: str
    session: str
    minute: datetime
    speaker: str
    order: float
    """Among the slots of its minute: the key that its turn has, or had."""
    title: str = ""
    key: int | None = None
    texts: frozenset[str] = frozenset()
    name: str | None = None


def minute_of(at: object) -> datetime:
    """A time as the phone showed it. Android writes no seconds."""
    assert isinstance(at, datetime)
    return at.replace(second=0, microsecond=0, tzinfo=None)


def saying(tables: Tables, said: Iterable[tuple[str, date, int]]) -> Iterator[tuple[tuple[str, date, int], Slot]]:
    """The slots of any chat that hold a text, on a day, at so many minutes past a quarter of an hour."""
    wanted = set(said)
    for slot in map(_stored, tables.turns.once_having("text", {text for text, _, _ in wanted}, PREFIX)):
        for text in slot.texts:
            if (one := (text, slot.minute.date(), slot.minute.minute % ZONE_STEP_MINUTES)) in wanted:
                yield one, slot
    if tables.marks.has_tombstones():
        marks = {_said(*one): one for one in wanted}
        for mark, notes in tables.marks.notes(marks).items():
            yield from ((marks[mark], _forgotten(note, marks[mark][0])) for note in notes if note)


def stored_in(turns: Turns, session: str) -> list[Slot]:
    return [_stored(one) for one in turns.once_having("session", [session], PREFIX) if one.session == session]


def forgotten_at(marks: Marks, session: str, minute: datetime, speaker: str) -> list[Slot]:
    mark = _place(session, minute, speaker)
    return [_forgotten(note) for note in marks.notes([mark]).get(mark, ()) if note]


def chatless_tombstones(turns: Turns, marks: Marks, minute: datetime, name: str | None) -> Iterator[Slot]:
    """What was forgotten in format 2, whose ids were made of a minute and a speaker and tell of no chat."""
    before: int | None = None
    for number in count():
        id = PREFIX + digest(f"{minute:%Y-%m-%d %H:%M}", name, number)
        if marks.is_forgotten(id):
            if not marks.is_forgotten(_placed(id)):
                yield Slot(id, "", minute, digest(name), (before or 0) + 0.5)
        elif (before := turns.key_of(id)) is None:
            return


def marks_of(turns: Turns, keys: Sequence[int]) -> Iterator[Mark]:
    """The tombstones that keep out those of the turns that are WhatsApp messages."""
    for slot in map(_stored, turns.once_having("key", keys, PREFIX)):
        note = json.dumps([slot.id, slot.session, slot.minute.isoformat(), slot.speaker, slot.order, slot.title])
        yield _placed(slot.id), ""
        yield _place(slot.session, slot.minute, slot.speaker), note
        yield from (
            (_said(text, slot.minute.date(), slot.minute.minute % ZONE_STEP_MINUTES), note) for text in slot.texts
        )


def _stored(turn: Original) -> Slot:
    speaker, title = digest(turn.speaker), digest(turn.metadata.get("chat"))
    texts = frozenset(turn.texts)
    return Slot(
        turn.id, turn.session or "", minute_of(turn.at), speaker, turn.key, title, turn.key, texts, turn.speaker
    )


def _forgotten(note: str, *texts: str) -> Slot:
    id, session, minute, speaker, order, title = json.loads(note)
    return Slot(id, session, datetime.fromisoformat(minute), speaker, order, title, texts=frozenset(texts))


def _said(text: str, day: date, minutes: int) -> str:
    return f"\0said {digest(text)} {day} {minutes}"


def _place(session: str, minute: datetime, speaker: str) -> str:
    return f"\0slot {session} {minute} {speaker}"


def _placed(id: str) -> str:
    return f"\0placed {id}"
