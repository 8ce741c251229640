"""Give ids to WhatsApp's messages, which have none.

A message takes the slot of its chat, minute and speaker that has its file or its text, else the likeliest of those
left over, else a new one. A contact who was renamed keeps the slots of the former name.
"""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from difflib import SequenceMatcher
from itertools import count

from omnimem.base.types import Record
from omnimem.ingest.identity import Identified, slots
from omnimem.ingest.identity.overlap import Frame, Overlap, is_edited, overlap_of
from omnimem.ingest.identity.slots import PREFIX, Slot, minute_of
from omnimem.runtime.tables import Tables
from omnimem.sources.exports import Message, digest

_COMPARED_CHARACTERS = 200
_SAME_FILE, _SAME_TEXT, _UNKNOWN, _UNFIT = 3, 2, 0.6, -1  # the likeness of two texts is from 0 to 1
_NUMBER = re.compile(r"^\d+-")  # iOS numbers each export's files afresh


def identified(tables: Tables, messages: Sequence[Message]) -> list[Identified]:
    """New messages get the times that they would have had in the stored chat's zone, so that it stays in order."""
    overlap = overlap_of(tables, messages)
    chats, anchored = _Chats(tables, overlap), sorted(overlap.anchors)
    groups: defaultdict[tuple[Frame, datetime, str | None], dict[int, Message]] = defaultdict(dict)
    for at, message in enumerate(messages):
        minute, name, place = minute_of(message.turn.at), message.turn.speaker, bisect(anchored, at)
        near = [overlap.anchors[one] for one in anchored[max(0, place - 1) : place + 1]]
        frame = overlap.anchors.get(at) or next((one for one in near if chats.slots(one, minute, name)), near[0])
        groups[frame, minute, name][at] = message
    edges = {minute_of(message.turn.at) for message in (messages[0], messages[-1])}
    found: dict[int, Identified] = {}
    for (frame, minute, name), group in groups.items():
        taken = chats.assigned(group, frame, is_whole=frame.session in overlap.certain and minute not in edges)
        new = chats.new_ids(frame.session, minute + frame.shift, name)
        for at, message in group.items():
            assert isinstance(message.turn.at, datetime)
            id, time = taken.get(at) or next(new), message.turn.at + frame.shift
            turn = replace(message.turn, id=id, session=frame.session, at=time)
            found[at] = Identified(replace(message, turn=turn), follows=("at",) if frame.swapped else ())
    return [found[at] for at in range(len(messages))]


class _Chats:
    """The slots of the chats that an export overlaps. Each is handed out once."""

    def __init__(self, tables: Tables, overlap: Overlap) -> None:
        self._tables = tables
        self._overlap = overlap
        self._has_tombstones = tables.marks.has_tombstones()
        self._taken: set[str] = set()
        self._slots: defaultdict[tuple[str, datetime, str], dict[str, Slot]] = defaultdict(dict)
        for slot in overlap.slots:
            known = self._slots[slot.session, slot.minute, slot.speaker]
            first = known.get(slot.id, slot)
            known[slot.id] = replace(first, texts=first.texts | slot.texts)

    def slots(self, frame: Frame, minute: datetime, name: str | None) -> list[Slot]:
        session, then, found = frame.session, frame.stored(minute), dict[str, Slot]()
        for speaker, spelt in {digest(name): name, **self._overlap.former_names[name]}.items():
            known = list(self._slots.get((session, then, speaker), {}).values())
            if self._has_tombstones:
                known += slots.forgotten_at(self._tables.marks, session, then, speaker)
                known += (
                    ()
                    if self._overlap.is_new
                    else slots.chatless_tombstones(self._tables.turns, self._tables.marks, then, spelt)
                )
            for slot in known:
                found.setdefault(slot.id, slot)
        return sorted((slot for slot in found.values() if slot.id not in self._taken), key=lambda slot: slot.order)

    def assigned(self, messages: dict[int, Message], frame: Frame, is_whole: bool) -> dict[int, str]:
        """The ids of those messages of one speaker and minute that have a slot."""
        turn = next(iter(messages.values())).turn
        free = self.slots(frame, minute_of(turn.at), turn.speaker)
        entries = self._tables.turns.entries(slot.key for slot in free if slot.key)
        records, taken = {entry.record.id: entry.record for entry in entries}, {}
        for least in (_SAME_FILE, _SAME_TEXT, 0):
            for at, message in messages.items():
                if at in taken or (least == _SAME_FILE and not message.files):
                    continue
                fits = [_fit(message, slot, records.get(slot.id), is_whole, is_exact=least > 0) for slot in free]
                if fits and max(fits) >= least:
                    taken[at] = free.pop(fits.index(max(fits))).id
        self._taken.update(taken.values())
        return taken

    def new_ids(self, session: str, minute: datetime, name: str | None) -> Iterator[str]:
        turns, marks = self._tables.turns, self._tables.marks
        for number in count():
            id = PREFIX + digest(session, str(minute), name, number)
            if id not in self._taken and turns.key_of(id) is None and not marks.is_forgotten(id):
                self._taken.add(id)
                yield id


def _fit(message: Message, slot: Slot, record: Record | None, is_whole: bool, is_exact: bool) -> float:
    """An export may hold only a part of its first and last minutes: there, other text is no sign of an edit."""
    text = message.turn.text
    given = {_NUMBER.sub("", file.name) for file in message.files if file.member}
    stored = {_NUMBER.sub("", item.name) for item in record.media} if record else set()
    if given and stored:
        return _SAME_FILE if given & stored else 0 if is_whole else _UNFIT
    if text and text in slot.texts:
        return _SAME_TEXT
    if record is None:
        return _UNKNOWN if is_whole or is_edited(message) or message.files or not slot.session else _UNFIT
    if message.files and (stored or not record.text):  # an export without media may lack their captions too
        return _UNKNOWN
    if is_exact or not (is_whole or is_edited(message) or "edited" in record.metadata):
        return _UNFIT
    return SequenceMatcher(None, text[:_COMPARED_CHARACTERS], record.text[:_COMPARED_CHARACTERS]).ratio()
