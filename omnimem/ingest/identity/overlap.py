"""Find the stored chat that a WhatsApp export repeats, and how far its clock has moved since."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import groupby

from omnimem.base.storage import Marks, Turns
from omnimem.ingest.identity import slots
from omnimem.ingest.identity.slots import PREFIX, ZONE_STEP_MINUTES, Slot, minute_of
from omnimem.runtime.tables import Tables
from omnimem.sources.exports import Message, digest

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_MAX_SHIFT = 22 * _HOUR  # what is said at the same time of the next day is said again
_SIGNS_OF_RENAMING = 2
_CERTAIN_MESSAGES = 3
_TELLING_CHARACTERS = 12
_SAMPLE = 24


@dataclass(frozen=True, order=True)
class Frame:
    """A stored chat, and what turns an export's times into its times: another zone, or day and month exchanged."""

    session: str
    shift: timedelta = timedelta(0)
    swapped: bool = False

    def stored(self, minute: datetime) -> datetime:
        return (_swapped(minute) if self.swapped else minute) + self.shift


@dataclass
class Overlap:
    """`anchors` has the frame of each message that was recognised, by its position in the export."""

    anchors: dict[int, Frame] = field(default_factory=dict)
    slots: list[Slot] = field(default_factory=list)
    """Those of the chats in `anchors`, but of the forgotten only the ones whose text was met."""
    former_names: defaultdict[str | None, dict[str, str | None]] = field(default_factory=lambda: defaultdict(dict))
    """Of each speaker who was renamed: the digests of the stored names, and those names if they are known."""
    certain: set[str] = field(default_factory=set)
    """The sessions about which there is so little doubt that other text in a slot is an edit."""
    is_new: bool = False


_Matches = dict[Frame, dict[int, list[Slot]]]


def overlap_of(tables: Tables, messages: Sequence[Message]) -> Overlap:
    """An export may bridge several stored chats. One that repeats none is anchored to a session of its own."""
    overlap = Overlap()
    sessions = [
        dict(frames) for _, frames in groupby(sorted(_matches(tables, messages).items(), key=_session), _session)
    ]
    for frames in sorted(sessions, key=lambda frames: -max(map(len, frames.values()))):
        _join(tables.turns, messages, frames, overlap)
    if not overlap.anchors:
        session = _new_session(tables.turns, tables.marks, messages[0])
        shifts = _forgotten_chat(tables, messages) if tables.marks.has_tombstones() else {}
        overlap.anchors = {at: Frame(session, shift) for at, shift in (shifts or {0: timedelta(0)}).items()}
        overlap.slots, overlap.is_new = slots.stored_in(tables.turns, session), not shifts
    return overlap


def _matches(tables: Tables, messages: Sequence[Message]) -> _Matches:
    """For each frame, the slots that would have the text and the speaker of a message."""
    asked = [list(_readings(message)) for message in messages]
    held: defaultdict[tuple[str, date, int], dict[tuple[str, datetime, str], list[Slot]]] = defaultdict(dict)
    for said, slot in slots.saying(tables, (said for readings in asked for said in readings)):
        held[said].setdefault((slot.session, slot.minute, slot.speaker), []).append(slot)
    names = {name: digest(name) for name in {message.turn.speaker for message in messages}}
    present = set(names.values())
    pairs: defaultdict[tuple[Frame, str, str], dict[int, list[Slot]]] = defaultdict(dict)
    for at, message in enumerate(messages):
        minute, speaker = minute_of(message.turn.at), names[message.turn.speaker]
        for said in asked[at]:
            for (session, then, former), found in held.get(said, {}).items():
                if former == speaker or (message.turn.text and former not in present):
                    if abs(then - minute) <= _MAX_SHIFT:
                        pairs[Frame(session, then - minute), speaker, former][at] = found
                    elif then == _swapped(minute):
                        pairs[Frame(session, swapped=True), speaker, former][at] = found
    matches: _Matches = defaultdict(dict)
    for (frame, speaker, former), agreeing in pairs.items():
        if speaker == former or len(agreeing) >= _SIGNS_OF_RENAMING:
            matches[frame] |= agreeing
    return matches


def _readings(message: Message) -> Iterator[tuple[str, date, int]]:
    minute = minute_of(message.turn.at)
    for day in {(minute - _DAY).date(), minute.date(), (minute + _DAY).date(), _swapped(minute).date()}:
        yield message.turn.text, day, minute.minute % ZONE_STEP_MINUTES


def _join(turns: Turns, messages: Sequence[Message], frames: _Matches, overlap: Overlap) -> None:
    """Add one stored chat to the overlap, unless what it shares with the export is chance, or was sent to both."""
    left = {frame: {at: found[at] for at in found.keys() - overlap.anchors.keys()} for frame, found in frames.items()}
    best, *others = sorted(left, key=lambda frame: (-len(left[frame]), frame.swapped, abs(frame.shift)))
    title = digest((messages[0].turn.metadata or {}).get("chat"))
    has_title = any(slot.title == title for found in left[best].values() for slot in found)
    if not left[best] or not ((has_title and not best.shift) or _is_passage(messages, left[best], best)):
        return
    anchors = _anchors(messages, [(frame, left[frame]) for frame in (best, *others)])
    met = [slot for at, frame in anchors.items() for slot in left[frame][at]]
    stored = slots.stored_in(turns, best.session)
    everyone, speakers = (
        {digest(messages[at].turn.speaker) for at in some} for some in (range(len(messages)), anchors)
    )
    is_between_the_same = (
        has_title
        or len(speakers) >= min(2, len(everyone))
        or (0 in anchors and bool(stored) and {slot.speaker for slot in stored} <= everyone)
    )
    first, last = (edge(best.stored(minute_of(one.turn.at)) for one in messages) for edge in (min, max))
    lacking = {slot.id for slot in stored if first < slot.minute < last} - {slot.id for slot in met}
    if not is_between_the_same or len(lacking) > len(anchors) + sum(map(is_edited, messages)):
        return
    overlap.anchors |= anchors
    overlap.slots += [*stored, *(slot for slot in met if slot.key is None)]
    if has_title or len(anchors) >= _CERTAIN_MESSAGES:
        overlap.certain.add(best.session)
    for at, frame in anchors.items():
        for slot in left[frame][at]:
            if slot.speaker not in everyone and not overlap.former_names[messages[at].turn.speaker].get(slot.speaker):
                overlap.former_names[messages[at].turn.speaker][slot.speaker] = slot.name


def _is_passage(messages: Sequence[Message], found: dict[int, list[Slot]], frame: Frame) -> bool:
    """Whether the matches follow each other, as those that arise by chance in long chats do not."""
    kept_names = any(one[0].speaker == digest(messages[at].turn.speaker) for at, one in found.items())
    if len(found) == 1:
        return not frame.shift or len(messages[min(found)].turn.text) >= _TELLING_CHARACTERS
    return _is_dense(found) and (kept_names or len(found) > _CERTAIN_MESSAGES)


def _is_dense(positions: Collection[int]) -> bool:
    return 2 * sum(any(at + step in positions for step in (-2, -1, 1, 2)) for at in positions) > len(positions)


def _anchors(messages: Sequence[Message], frames: Iterable[tuple[Frame, dict[int, list[Slot]]]]) -> dict[int, Frame]:
    """Two zones differ by other hours in summer, so further frames take what is left, if it stays in order."""
    anchors: dict[int, Frame] = {}
    claimed: set[str] = set()
    order: list[int] = []

    def time(at: int, frame: Frame) -> datetime:
        return minute_of(messages[at].turn.at) + frame.shift

    for frame, found in frames:
        new = {}
        for at in found.keys() - anchors.keys():
            place = bisect(order, at)
            is_in_order = all(
                time(one, anchors[one]) <= time(at, frame) for one in order[max(0, place - 1) : place]
            ) and all(time(at, frame) <= time(one, anchors[one]) for one in order[place : place + 1])
            if is_in_order and not claimed.issuperset(slot.id for slot in found[at]):
                new[at] = frame
        if new:
            anchors |= new
            claimed.update(slot.id for at in new for slot in found[at])
            order = sorted(anchors)
    return anchors


def _new_session(turns: Turns, marks: Marks, first: Message) -> str:
    """Named after the title and the first message. Only one whose text may have changed joins a chat of that name."""
    minute, speaker = minute_of(first.turn.at), first.turn.speaker
    session = PREFIX + digest((first.turn.metadata or {}).get("chat"), (f"{minute:%Y-%m-%d %H:%M}", speaker))
    while not (is_edited(first) or first.files) and (
        slots.stored_in(turns, session) or slots.forgotten_at(marks, session, minute, digest(speaker))
    ):
        session = PREFIX + digest(session)
    return session


def _forgotten_chat(tables: Tables, messages: Sequence[Message]) -> dict[int, timedelta]:
    """The shift of each message of a chat forgotten whole in format 2, which left only minutes and speakers."""
    firsts: dict[tuple[datetime, str | None], int] = {}
    for at, message in enumerate(messages):
        firsts.setdefault((minute_of(message.turn.at), message.turn.speaker), at)
    turns = list(firsts)

    def hits(shift: timedelta, among: Iterable[int]) -> set[int]:
        return {
            at
            for at in among
            if any(slots.chatless_tombstones(tables.turns, tables.marks, turns[at][0] + shift, turns[at][1]))
        }

    everything, step = range(len(turns)), timedelta(minutes=ZONE_STEP_MINUTES)
    sample = {*everything[:_SAMPLE], *everything[:: len(turns) // _SAMPLE + 1]}
    shifts = sorted((step * n for n in range(-(_MAX_SHIFT // step), _MAX_SHIFT // step + 1)), key=abs)
    best = max(shifts, key=lambda shift: len(hits(shift, sample)))
    found = hits(best, everything)
    is_talk = len({turns[at][1] for at in found}) > 1 or (0 in found and (not best or len(found) >= _CERTAIN_MESSAGES))
    if not (is_talk and (_is_dense(found) or (found == {0} and not _is_of_another_chat(tables.turns, messages[0])))):
        return {}
    seasons = {at: shift for shift in (best - _HOUR, best + _HOUR) for at in hits(shift, set(everything) - found)}
    moved = seasons if _is_dense(seasons) else {}
    return {firsts[turns[at]]: shift for at, shift in (moved | dict.fromkeys(found, best)).items()}


def _is_of_another_chat(turns: Turns, message: Message) -> bool:
    """Whether a lone tombstone in a message's minute is explained by a stored chat of that day."""
    day = minute_of(message.turn.at).date()
    around = turns.once_having("key", turns.keys(after=[day - _DAY], before=[day + _DAY]), PREFIX)
    return bool(around) and all(one.metadata.get("chat") != (message.turn.metadata or {}).get("chat") for one in around)


def is_edited(message: Message) -> bool:
    return "edited" in (message.turn.metadata or {})


def _session(match: tuple[Frame, object]) -> str:
    return match[0].session


def _swapped(minute: datetime) -> datetime:
    return minute.replace(month=minute.day, day=minute.month) if minute.day <= 12 else minute
