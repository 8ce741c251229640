"""Tell where each of WhatsApp's messages and notices begins. A message may have stamped lines of its own."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from omnimem.base.errors import InputError
from omnimem.sources.exports import DATE_ORDERS
from omnimem.sources.parsing import INVISIBLE
from omnimem.sources.whatsapp.spacing import LEFT_TO_RIGHT, trimmed, visible
from omnimem.sources.whatsapp.timestamps import Timestamp, likeliest_orders, may_follow, split_timestamp

_COLON = re.compile(rf":(?:[{INVISIBLE}]*(?:\s|$)|(?=[{INVISIBLE}]))|\uff1a ?")
_QUOTE = re.compile('["“”„«»]')
_NAME_CHARACTERS = 1000
_MOST_PASTED = 50  # more lines than this that go back in time are the chat itself, after its clock was set back
_LATE, _LONG_AGO = timedelta(minutes=70), timedelta(days=1)  # summer time ends by repeating an hour
_SIGNS_OF_PASTING = 2


@dataclass
class ChatEntry:
    """A message, or without a `speaker` a notice."""

    stamp: Timestamp
    speaker: str | None
    lines: list[str]

    @property
    def body(self) -> str:
        return "\n".join(self.lines)

    @property
    def is_from_the_app(self) -> bool:
        """Whether it has the mark of iOS's notices, which have a speaker too. Only iOS puts stamps in brackets."""
        return self.stamp.style[0] and self.lines[0].startswith(LEFT_TO_RIGHT)


def entries_of(text: str, date_order: str | None, place: object) -> list[ChatEntry]:
    """Return the entries. A line continues the one before if it has no stamp, or was pasted with its stamp."""
    lines = text.split("\n")
    lines = lines[next((number for number, line in enumerate(lines) if trimmed(line)), 0) :]
    starts = {number: entry for number, line in enumerate(lines) if (entry := _entry(line))}
    if 0 not in starts:
        raise InputError(f"{place}: cannot read the date in {lines[0]!r:.40}. Export it with the Gregorian calendar.")
    starts = {number: entry for number, entry in starts.items() if entry.stamp.style == starts[0].stamp.style}
    _find_speakers_without_spaces(starts)
    spoken = {number: entry for number, entry in starts.items() if entry.speaker is not None}
    orders = likeliest_orders([entry.stamp for entry in spoken.values()], date_order)
    pasted = set.intersection(*[_pasted(lines, spoken, order) for order in orders] or [set()])
    stamps = [entry.stamp for number, entry in spoken.items() if number not in pasted]
    entries: list[ChatEntry] = []
    said = 0
    for number, line in enumerate(lines):
        entry = None if number in pasted else starts.get(number)
        if entry and entry.speaker is None and said:
            runs_on = number + 1 not in starts and any(map(trimmed, lines[number + 1 : number + 2]))
            is_notice = not runs_on and may_follow(stamps[said - 1], entry.stamp, *stamps[said : said + 1])
            entry = entry if is_notice or entries[-1].speaker is None else None
        if entry:
            entries.append(entry)
            said += entry.speaker is not None
        else:
            entries[-1].lines.append(line)
    return entries


def split_speaker(rest: str) -> tuple[str, str] | None:
    """Return the speaker and the words of what follows a stamp, or None for a notice.

    A notice has a colon only within quotation marks, as in `Ana changed the subject to "Plan: go"`.
    """
    for colon in _COLON.finditer(rest):
        if colon.start() > _NAME_CHARACTERS:
            break
        name, words = rest[: colon.start()], rest[colon.end() :]
        quotes = [found.start() for found in _QUOTE.finditer(name)]
        is_open = len(quotes) % 2 and not name[: quotes[-1]][-1:].isalnum()
        if not (is_open and len(_QUOTE.findall(words)) % 2):
            return _plain_name(name), words
    return None


def _entry(line: str) -> ChatEntry | None:
    found = split_timestamp(line)
    if not (found and any(map(found[0].day, DATE_ORDERS))):
        return None
    speaker, words = split_speaker(found[1]) or (None, found[1])
    return ChatEntry(found[0], speaker, [words])


def _plain_name(name: str) -> str:
    return " ".join(visible(name).removeprefix("~").split())


def _find_speakers_without_spaces(starts: dict[int, ChatEntry]) -> None:
    """Take `Ana:hello` for a message if Ana speaks elsewhere."""
    speakers = {entry.speaker for entry in starts.values()}
    for entry in starts.values():
        name, colon, words = entry.lines[0].partition(":")
        if entry.speaker is None and colon and _plain_name(name) in speakers:
            entry.speaker, entry.lines = _plain_name(name), [words]


def _pasted(lines: Sequence[str], spoken: dict[int, ChatEntry], order: str) -> set[int]:
    """Return the numbers of the lines that were copied into a message. They go back in time, but so do late ones."""
    timed = [(number, at) for number, entry in spoken.items() if (at := entry.stamp.moment(order))]
    turns = Counter(entry.speaker for entry in spoken.values())
    pasted: set[int] = set()
    seen: set[str] = set()
    before = host = datetime.min
    place = 0
    while place < len(timed):
        end = place
        while end < len(timed) and end - place <= _MOST_PASTED and timed[end][1] < host:
            end += 1
        number, at = timed[place]
        if run := [one for one, _ in timed[place:end]]:
            is_host_misdated = end == len(timed) and datetime.min < before <= at
            signs = [
                trimmed(lines[number - 1] or lines[number - 2]).endswith(":"),
                any(turns[name] == count for name, count in Counter(spoken[one].speaker for one in run).items()),
                host - at > _LATE,
                host - at > _LONG_AGO and not is_host_misdated,
                _SIGNS_OF_PASTING * (lines[number] in seen),
            ]
            if len(run) <= _MOST_PASTED and sum(signs) >= _SIGNS_OF_PASTING:
                pasted.update(run)
                place = end
                continue
        if not spoken[number].is_from_the_app:
            before, host = host, at
        seen.add(lines[number])
        place += 1
    return pasted
