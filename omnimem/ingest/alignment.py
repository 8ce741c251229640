"""Give ids to messages that have none, by holding them against what is stored.

An id names a slot: the nth stored message of one speaker in one minute. It depends neither on the text, which may be
edited, nor on the chat's name, which is only a file's. A message takes the slot that has its file or its text, else
the likeliest of those left over, else a new one. A contact who was renamed keeps the slots of the former name.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import count

from omnimem.sources.chats.messages import Message, digest
from omnimem.storage import speakers_around
from omnimem.types import Record
from omnimem.workspace import Workspace

_NEIGHBOURS = 8
_SIGNS_OF_RENAMING = 2
_COMPARED_CHARACTERS = 200
_SAME_FILE, _SAME_TEXT, _UNKNOWN, _UNFIT = 3, 2, 0.6, -1  # the likeness of two texts is from 0 to 1
_NUMBER = re.compile(r"^\d+-")  # iOS numbers each export's files afresh

_Minute = tuple[str, str | None]


@dataclass(frozen=True)
class _Slot:
    """Without a `record`, it was forgotten."""

    id: str
    key: int | None
    record: Record | None
    texts: set[str]


def with_ids(workspace: Workspace, messages: Sequence[Message]) -> list[Message]:
    groups: defaultdict[_Minute, list[int]] = defaultdict(list)
    for position, message in enumerate(messages):
        groups[_minute(message)].append(position)
    slots = {minute: list(_slots(workspace, minute)) for minute in groups}
    slots |= _under_former_names(workspace, messages, slots)
    session = _session(workspace, messages, slots)
    edges = {_minute(message)[0] for message in (messages[0], messages[-1])}
    ids: dict[int, str] = {}
    for minute, positions in groups.items():
        free = [slot for slot in slots[minute] if slot.record is None or slot.record.session == session]
        taken = _assigned({at: messages[at] for at in positions}, free, is_whole=minute[0] not in edges)
        new = count(len(slots[minute]))
        ids |= {at: taken.get(at) or _id(minute, next(new)) for at in positions}
    return [replace(one, turn=replace(one.turn, id=ids[at], session=session)) for at, one in enumerate(messages)]


def _under_former_names(
    workspace: Workspace, messages: Sequence[Message], slots: dict[_Minute, list[_Slot]]
) -> dict[_Minute, list[_Slot]]:
    """Someone in the stored chat who is not in this export, but said the same at the same times, was renamed."""
    keys = [slot.key for found in slots.values() for slot in found if slot.key]
    around = {name for key in keys[::_NEIGHBOURS] for name in speakers_around(workspace.turns, key, _NEIGHBOURS)}
    strange = [message for message in messages if not slots[_minute(message)]]
    taken: dict[_Minute, list[_Slot]] = {}
    for former in sorted(around - {message.turn.speaker for message in messages}, key=str):
        held = {minute: list(_slots(workspace, (minute[0], former))) for minute in set(map(_minute, strange))}
        alike = Counter(
            one.turn.speaker
            for one in strange
            if one.turn.text and any(one.turn.text in slot.texts for slot in held[_minute(one)])
        )
        for name, times in alike.most_common(1):
            if times >= _SIGNS_OF_RENAMING:
                taken |= {minute: found for minute, found in held.items() if found and minute[1] == name}
    return taken


def _assigned(messages: dict[int, Message], free: list[_Slot], is_whole: bool) -> dict[int, str]:
    taken = {}
    for least in (_SAME_FILE, _SAME_TEXT, 0):
        for at, message in messages.items():
            fits = [] if at in taken else [_fit(message, slot, is_whole, is_exact=least > 0) for slot in free]
            if fits and max(fits) >= least:
                taken[at] = free.pop(fits.index(max(fits))).id
    return taken


def _fit(message: Message, slot: _Slot, is_whole: bool, is_exact: bool) -> float:
    """An export may hold only a part of its first and last minutes: there, other text is no sign of an edit."""
    text, record = message.turn.text, slot.record
    if record is None:
        return _UNKNOWN
    given = {_NUMBER.sub("", file.name) for file in message.files if file.member}
    stored = {_NUMBER.sub("", item.name) for item in record.media}
    if given and stored:
        return _SAME_FILE if given & stored else 0 if is_whole else _UNFIT
    if text and text in slot.texts:
        return _SAME_TEXT
    if message.files and (stored or not record.text):  # an export without media may lack their captions too
        return _UNKNOWN
    if is_exact or not (is_whole or "edited" in (message.turn.metadata or {}) or "edited" in record.metadata):
        return _UNFIT
    return SequenceMatcher(None, text[:_COMPARED_CHARACTERS], record.text[:_COMPARED_CHARACTERS]).ratio()


def _session(workspace: Workspace, messages: Sequence[Message], slots: dict[_Minute, list[_Slot]]) -> str:
    """The stored chat that this one overlaps, else a new one. What one person sent to two chats joins neither."""
    first, speakers = messages[0].turn, {message.turn.speaker for message in messages}
    title = (first.metadata or {}).get("chat")
    shared: defaultdict[str, set[str | None]] = defaultdict(set)
    for message in messages:
        for slot in slots[_minute(message)]:
            if not (slot.key and slot.record and slot.record.session and message.turn.text in slot.texts):
                continue
            shared[slot.record.session].add(message.turn.speaker)
            if (
                slot.record.metadata.get("chat") == title
                or len(shared[slot.record.session]) >= min(2, len(speakers))
                or (message.turn is first and speakers_around(workspace.turns, slot.key, _NEIGHBOURS) <= speakers)
            ):
                return slot.record.session
    return f"whatsapp-{digest(title, _minute(messages[0]))}"


def _slots(workspace: Workspace, minute: _Minute) -> Iterator[_Slot]:
    for number in count():
        key = workspace.turns.key_of(id := _id(minute, number))
        if key is None and not workspace.turns.is_forgotten(id):
            return
        versions = [] if key is None else workspace.turns.history(key)
        yield _Slot(id, key, versions[-1] if versions else None, {version.text for version in versions})


def _minute(message: Message) -> _Minute:
    """Android writes no seconds."""
    return str(message.turn.at)[:16], message.turn.speaker


def _id(minute: _Minute, number: int) -> str:
    return f"whatsapp-{digest(*minute, number)}"
