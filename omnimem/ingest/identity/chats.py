"""Give ids to chat messages that have none, such as WhatsApp's.

First the export is aligned with the stored chat that it repeats, whose clock may differ. Each message then takes the
id of a known message of its chat, minute and speaker: the one that has its file or its text, else the likeliest of
those left over. Any other message gets a new id. A contact who was renamed keeps the messages of the former name.
"""

import json
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from difflib import SequenceMatcher
from itertools import count
from typing import TypeAlias

from omnimem.base.storage import Mark, Marks, Original, Turns
from omnimem.base.types import Record
from omnimem.ingest.identity import Identified
from omnimem.runtime.tables import Tables
from omnimem.sources.exports import SourceTurn, digest

_PREFIX = "whatsapp-"  # of every id and session that is made here; stores hold it, so it cannot change
_ZONE_STEP_MINUTES = 15  # every time zone differs from every other by a multiple of this
_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_MAX_SHIFT = 22 * _HOUR  # what is said at the same time of the next day is said again
_SIGNS_OF_RENAMING = 2
_CERTAIN_MESSAGES = 3
_TELLING_CHARACTERS = 12
_COMPARED_CHARACTERS = 200
_SAMPLE = 24
_SAME_FILE, _SAME_TEXT, _UNKNOWN, _UNFIT = 3, 2, 0.6, -1  # the likeness of two texts is from 0 to 1
_FILE_NUMBER = re.compile(r"^\d+-")  # each export may number its files afresh


@dataclass(frozen=True)
class _Known:
    """A message that is stored, or without a `key` was forgotten: its `texts` are then only those met again.

    `speaker` and `title` are digests. `order` ranks the messages of one minute: it is the key that it has, or had.
    """

    id: str
    session: str
    minute: datetime
    speaker: str
    order: float
    title: str = ""
    key: int | None = None
    texts: frozenset[str] = frozenset()
    name: str | None = None


@dataclass(frozen=True)
class _Alignment:
    """A stored chat, and what turns an export's times into its times: another zone, or day and month exchanged."""

    session: str
    shift: timedelta = timedelta(0)
    swapped: bool = False

    def stored(self, minute: datetime) -> datetime:
        return (_swapped(minute) if self.swapped else minute) + self.shift


@dataclass
class _Overlap:
    """What an export shares with the stored chats."""

    anchors: dict[int, _Alignment] = field(default_factory=dict)
    """The alignment of each message that was recognised, by its position in the export."""
    known: list[_Known] = field(default_factory=list)
    """The messages of the chats in `anchors`, but of the forgotten only those whose text was met."""
    former_names: defaultdict[str | None, dict[str, str | None]] = field(default_factory=lambda: defaultdict(dict))
    """Of each speaker who was renamed: the digests of the stored names, and those names if they are known."""
    certain: set[str] = field(default_factory=set)
    """The sessions about which there is so little doubt that other text of the same minute and speaker is an edit."""
    is_new: bool = False


_TextKey: TypeAlias = tuple[str, date, int]
"""A text, its day, and its minutes past a quarter of an hour, which are the same in every time zone."""
_Matches: TypeAlias = dict[int, list[_Known]]
"""For positions in an export, the known messages with the same text and speaker."""


def identify(tables: Tables, messages: Sequence[SourceTurn]) -> list[Identified]:
    """Return each message with its id and session. Its time is moved to the stored chat's zone, to stay in order."""
    overlap = _overlap(tables, messages)
    ids, anchored = _Ids(tables, overlap), sorted(overlap.anchors)
    groups: defaultdict[tuple[_Alignment, datetime, str | None], dict[int, SourceTurn]] = defaultdict(dict)
    for at, message in enumerate(messages):
        minute, name, place = _minute(message.at), message.speaker, bisect(anchored, at)
        near = [overlap.anchors[one] for one in anchored[max(0, place - 1) : place + 1]]
        alignment = overlap.anchors.get(at) or next((one for one in near if ids.free(one, minute, name)), near[0])
        groups[alignment, minute, name][at] = message
    edges = {_minute(messages[0].at), _minute(messages[-1].at)}
    found: dict[int, Identified] = {}
    for (alignment, minute, name), group in groups.items():
        is_whole = alignment.session in overlap.certain and minute not in edges
        taken = ids.assign(group, ids.free(alignment, minute, name), is_whole)
        new = ids.new(alignment.session, minute + alignment.shift, name)
        for at, message in group.items():
            assert isinstance(message.at, datetime)
            id, time = taken.get(at) or next(new), message.at + alignment.shift
            turn = replace(message, id=id, session=alignment.session, at=time)
            found[at] = Identified(turn, updatable=("at",) if alignment.swapped else ())
    return [found[at] for at in range(len(messages))]


def tombstones(turns: Turns, keys: Sequence[int]) -> Iterator[Mark]:
    """Yield the marks that keep out those of the turns that got their ids here."""
    for one in map(_stored, turns.originals_with("key", keys, _PREFIX)):
        note = json.dumps([one.id, one.session, one.minute.isoformat(), one.speaker, one.order, one.title])
        yield _has_chat_mark(one.id), ""
        yield _minute_mark(one.session, one.minute, one.speaker), note
        yield from ((_text_mark(*_text_key(text, one.minute)), note) for text in one.texts)


class _Ids:
    """Hands out each id of the chats that an export overlaps once, and makes new ones."""

    def __init__(self, tables: Tables, overlap: _Overlap) -> None:
        self._turns, self._marks, self._overlap = tables.turns, tables.marks, overlap
        self._has_tombstones = tables.marks.has_tombstones()
        self._taken: set[str] = set()
        self._known: defaultdict[tuple[str, datetime, str], dict[str, _Known]] = defaultdict(dict)
        for one in overlap.known:
            by_id = self._known[one.session, one.minute, one.speaker]
            first = by_id.get(one.id, one)
            by_id[one.id] = replace(first, texts=first.texts | one.texts)

    def free(self, alignment: _Alignment, minute: datetime, name: str | None) -> list[_Known]:
        """Return the known messages of a minute and a speaker whose ids are not yet taken, in their order."""
        session, then, found = alignment.session, alignment.stored(minute), dict[str, _Known]()
        for speaker, spelt in {digest(name): name, **self._overlap.former_names[name]}.items():
            known = list(self._known.get((session, then, speaker), {}).values())
            if self._has_tombstones:
                known += _forgotten_at(self._marks, session, then, speaker)
                if not self._overlap.is_new:
                    known += _forgotten_in_format_2(self._turns, self._marks, then, spelt)
            for one in known:
                found.setdefault(one.id, one)
        return sorted((one for one in found.values() if one.id not in self._taken), key=lambda one: one.order)

    def assign(self, messages: dict[int, SourceTurn], free: list[_Known], is_whole: bool) -> dict[int, str]:
        """Return the id of each message that fits one of `free`. The best kinds of fit choose first."""
        entries = self._turns.entries(one.key for one in free if one.key)
        records, taken = {entry.record.id: entry.record for entry in entries}, {}
        for least in (_SAME_FILE, _SAME_TEXT, 0):
            for at, message in messages.items():
                if at in taken or (least == _SAME_FILE and not message.files):
                    continue
                fits = [_fit(message, one, records.get(one.id), is_whole, is_exact=least > 0) for one in free]
                if fits and max(fits) >= least:
                    taken[at] = free.pop(fits.index(max(fits))).id
        self._taken.update(taken.values())
        return taken

    def new(self, session: str, minute: datetime, name: str | None) -> Iterator[str]:
        for number in count():
            id = _PREFIX + digest(session, str(minute), name, number)
            if id not in self._taken and self._turns.key_of(id) is None and not self._marks.is_forgotten(id):
                self._taken.add(id)
                yield id


def _fit(message: SourceTurn, known: _Known, record: Record | None, is_whole: bool, is_exact: bool) -> float:
    """Return how likely a message is the known one.

    Other text is a sign of an edit only if the minute `is_whole`: an export may cut its first and last ones short.
    """
    given = {_FILE_NUMBER.sub("", file.name) for file in message.files if file.member}
    stored = {_FILE_NUMBER.sub("", item.name) for item in record.media} if record else set()
    if given and stored:
        return _SAME_FILE if given & stored else 0 if is_whole else _UNFIT
    if message.text and message.text in known.texts:
        return _SAME_TEXT
    if record is None:
        return _UNKNOWN if is_whole or _is_edited(message) or message.files or not known.session else _UNFIT
    if message.files and (stored or not record.text):  # an export without media may lack their captions too
        return _UNKNOWN
    if is_exact or not (is_whole or _is_edited(message) or "edited" in record.metadata):
        return _UNFIT
    return SequenceMatcher(None, message.text[:_COMPARED_CHARACTERS], record.text[:_COMPARED_CHARACTERS]).ratio()


def _overlap(tables: Tables, messages: Sequence[SourceTurn]) -> _Overlap:
    """Align an export with the stored chats that it repeats, which may be several, or else with a new session."""
    overlap = _Overlap()
    chats: defaultdict[str, dict[_Alignment, _Matches]] = defaultdict(dict)
    for alignment, matches in _matches(tables, messages).items():
        chats[alignment.session][alignment] = matches
    for session in sorted(chats, key=lambda session: (-max(map(len, chats[session].values())), session)):
        _join(tables.turns, messages, chats[session], overlap)
    if not overlap.anchors:
        session = _new_session(tables.turns, tables.marks, messages[0])
        shifts = _shifts_of_forgotten_chat(tables, messages) if tables.marks.has_tombstones() else {}
        overlap.anchors = {at: _Alignment(session, shift) for at, shift in (shifts or {0: timedelta(0)}).items()}
        overlap.known, overlap.is_new = _stored_in(tables.turns, session), not shifts
    return overlap


def _matches(tables: Tables, messages: Sequence[SourceTurn]) -> dict[_Alignment, _Matches]:
    """Return every alignment under which any message has the text and the speaker of a known one."""
    keys = [_possible_text_keys(message) for message in messages]
    held: defaultdict[_TextKey, dict[tuple[str, datetime, str], list[_Known]]] = defaultdict(dict)
    for key, one in _known_by_text(tables, {key for some in keys for key in some}):
        held[key].setdefault((one.session, one.minute, one.speaker), []).append(one)
    names = {name: digest(name) for name in {message.speaker for message in messages}}
    present = set(names.values())
    pairs: defaultdict[tuple[_Alignment, str, str], _Matches] = defaultdict(dict)
    for at, message in enumerate(messages):
        minute, speaker = _minute(message.at), names[message.speaker]
        for key in keys[at]:
            for (session, then, former), found in held.get(key, {}).items():
                if former == speaker or (message.text and former not in present):
                    if abs(then - minute) <= _MAX_SHIFT:
                        pairs[_Alignment(session, then - minute), speaker, former][at] = found
                    elif then == _swapped(minute):
                        pairs[_Alignment(session, swapped=True), speaker, former][at] = found
    matches: dict[_Alignment, _Matches] = defaultdict(dict)
    for (alignment, speaker, former), agreeing in pairs.items():
        if speaker == former or len(agreeing) >= _SIGNS_OF_RENAMING:
            matches[alignment] |= agreeing
    return matches


def _join(turns: Turns, messages: Sequence[SourceTurn], chat: dict[_Alignment, _Matches], overlap: _Overlap) -> None:
    """Add one stored chat to the overlap, unless what it shares with the export is chance, or was sent to both."""
    left = {one: {at: found[at] for at in found.keys() - overlap.anchors.keys()} for one, found in chat.items()}
    best, *others = sorted(left, key=lambda one: (-len(left[one]), one.swapped, abs(one.shift)))
    title = digest(_title(messages[0]))
    has_title = any(one.title == title for found in left[best].values() for one in found)
    if not left[best] or not ((has_title and not best.shift) or _is_passage(messages, left[best], best)):
        return
    anchors = _anchors(messages, {one: left[one] for one in (best, *others)})
    met = [(messages[at].speaker, one) for at, alignment in anchors.items() for one in left[alignment][at]]
    stored = _stored_in(turns, best.session)
    everyone = {digest(message.speaker) for message in messages}
    is_between_the_same = (
        has_title
        or len({messages[at].speaker for at in anchors}) >= min(2, len(everyone))
        or (0 in anchors and bool(stored) and {one.speaker for one in stored} <= everyone)
    )
    minutes = [best.stored(_minute(message.at)) for message in messages]
    first, last = min(minutes), max(minutes)
    lacking = {one.id for one in stored if first < one.minute < last} - {one.id for _, one in met}
    if not is_between_the_same or len(lacking) > len(anchors) + sum(map(_is_edited, messages)):
        return
    overlap.anchors |= anchors
    overlap.known += [*stored, *(one for _, one in met if one.key is None)]
    if has_title or len(anchors) >= _CERTAIN_MESSAGES:
        overlap.certain.add(best.session)
    for name, one in met:
        if one.speaker not in everyone and not overlap.former_names[name].get(one.speaker):
            overlap.former_names[name][one.speaker] = one.name


def _is_passage(messages: Sequence[SourceTurn], matches: _Matches, alignment: _Alignment) -> bool:
    """Whether the matches follow each other, as those that arise by chance in long chats do not."""
    kept_names = any(known[0].speaker == digest(messages[at].speaker) for at, known in matches.items())
    if len(matches) == 1:
        return not alignment.shift or len(messages[min(matches)].text) >= _TELLING_CHARACTERS
    return _is_dense(matches) and (kept_names or len(matches) > _CERTAIN_MESSAGES)


def _is_dense(positions: Collection[int]) -> bool:
    return 2 * sum(any(at + step in positions for step in (-2, -1, 1, 2)) for at in positions) > len(positions)


def _anchors(messages: Sequence[SourceTurn], best_first: dict[_Alignment, _Matches]) -> dict[int, _Alignment]:
    """Return the alignment of each message that matches.

    Two zones differ by other hours in summer, so further alignments take what is left, if it stays in order.
    """
    anchors: dict[int, _Alignment] = {}
    claimed: set[str] = set()

    def time(at: int, alignment: _Alignment) -> datetime:
        return _minute(messages[at].at) + alignment.shift

    order: list[int] = []
    for alignment, matches in best_first.items():
        new = {}
        for at in matches.keys() - anchors.keys():
            place, now = bisect(order, at), time(at, alignment)
            follows = all(time(one, anchors[one]) <= now for one in order[max(0, place - 1) : place])
            precedes = all(now <= time(one, anchors[one]) for one in order[place : place + 1])
            if follows and precedes and not claimed.issuperset(one.id for one in matches[at]):
                new[at] = alignment
        if new:
            anchors |= new
            claimed.update(one.id for at in new for one in matches[at])
            order = sorted(anchors)
    return anchors


def _new_session(turns: Turns, marks: Marks, first: SourceTurn) -> str:
    """Name a chat after its title and first message. It joins one of that name only if that text may have changed."""
    minute = _minute(first.at)
    session = _PREFIX + digest(_title(first), (f"{minute:%Y-%m-%d %H:%M}", first.speaker))
    while not (_is_edited(first) or first.files) and (
        _stored_in(turns, session) or _forgotten_at(marks, session, minute, digest(first.speaker))
    ):
        session = _PREFIX + digest(session)
    return session


def _shifts_of_forgotten_chat(tables: Tables, messages: Sequence[SourceTurn]) -> dict[int, timedelta]:
    """Return the shift of each message of a chat forgotten whole in format 2, which left only minutes and speakers."""
    firsts: dict[tuple[datetime, str | None], int] = {}
    for at, message in enumerate(messages):
        firsts.setdefault((_minute(message.at), message.speaker), at)
    turns = list(firsts)

    def hits(shift: timedelta, among: Iterable[int]) -> set[int]:
        moved = ((at, turns[at][0] + shift, turns[at][1]) for at in among)
        return {at for at, then, name in moved if any(_forgotten_in_format_2(tables.turns, tables.marks, then, name))}

    everything, step = range(len(turns)), timedelta(minutes=_ZONE_STEP_MINUTES)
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


def _is_of_another_chat(turns: Turns, message: SourceTurn) -> bool:
    """Whether a lone tombstone in a message's minute is explained by a stored chat of that day."""
    day = _minute(message.at).date()
    around = turns.originals_with("key", turns.keys(after=[day - _DAY], before=[day + _DAY]), _PREFIX)
    return bool(around) and all(_title(one) != _title(message) for one in around)


def _known_by_text(tables: Tables, keys: set[_TextKey]) -> Iterator[tuple[_TextKey, _Known]]:
    """Yield the known messages of any chat that have one of these keys."""
    for one in map(_stored, tables.turns.originals_with("text", {text for text, _, _ in keys}, _PREFIX)):
        yield from ((key, one) for text in one.texts if (key := _text_key(text, one.minute)) in keys)
    if tables.marks.has_tombstones():
        marks = {_text_mark(*key): key for key in keys}
        for mark, notes in tables.marks.notes(marks).items():
            yield from ((marks[mark], _forgotten(note, marks[mark][0])) for note in notes if note)


def _stored_in(turns: Turns, session: str) -> list[_Known]:
    return [_stored(one) for one in turns.originals_with("session", [session], _PREFIX) if one.session == session]


def _forgotten_at(marks: Marks, session: str, minute: datetime, speaker: str) -> list[_Known]:
    mark = _minute_mark(session, minute, speaker)
    return [_forgotten(note) for note in marks.notes([mark]).get(mark, ()) if note]


def _forgotten_in_format_2(turns: Turns, marks: Marks, minute: datetime, name: str | None) -> Iterator[_Known]:
    """Yield those of a minute and a speaker. Their ids were made of these two alone, and tell of no chat."""
    before: int | None = None
    for number in count():
        id = _PREFIX + digest(f"{minute:%Y-%m-%d %H:%M}", name, number)
        if marks.is_forgotten(id):
            if not marks.is_forgotten(_has_chat_mark(id)):
                yield _Known(id, "", minute, digest(name), (before or 0) + 0.5)
        elif (before := turns.key_of(id)) is None:
            return


def _stored(turn: Original) -> _Known:
    speaker, title, texts = digest(turn.speaker), digest(_title(turn)), frozenset(turn.texts)
    session, minute = turn.session or "", _minute(turn.at)
    return _Known(turn.id, session, minute, speaker, turn.key, title, turn.key, texts, turn.speaker)


def _forgotten(note: str, *texts: str) -> _Known:
    id, session, minute, speaker, order, title = json.loads(note)
    return _Known(id, session, datetime.fromisoformat(minute), speaker, order, title, texts=frozenset(texts))


def _text_key(text: str, minute: datetime) -> _TextKey:
    return text, minute.date(), minute.minute % _ZONE_STEP_MINUTES


def _possible_text_keys(message: SourceTurn) -> set[_TextKey]:
    minute = _minute(message.at)
    return {_text_key(message.text, one) for one in (minute - _DAY, minute, minute + _DAY, _swapped(minute))}


def _text_mark(text: str, day: date, minutes: int) -> str:
    return f"\0said {digest(text)} {day} {minutes}"


def _minute_mark(session: str, minute: datetime, speaker: str) -> str:
    return f"\0slot {session} {minute} {speaker}"


def _has_chat_mark(id: str) -> str:
    return f"\0placed {id}"


def _minute(at: object) -> datetime:
    """Return a time as the phone showed it. Some write no seconds."""
    assert isinstance(at, datetime)
    return at.replace(second=0, microsecond=0, tzinfo=None)


def _swapped(minute: datetime) -> datetime:
    return minute.replace(month=minute.day, day=minute.month) if minute.day <= 12 else minute


def _title(message: SourceTurn | Original) -> object:
    return (message.metadata or {}).get("chat")


def _is_edited(message: SourceTurn) -> bool:
    return "edited" in (message.metadata or {})
