"""Match patterns that are written with plain spaces against text with other spaces and invisible marks in it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from omnimem.sources.parsing import INVISIBLE

LEFT_TO_RIGHT = "\u200e"

_GAP = re.compile(rf"(?:[^\S\n]|[{INVISIBLE}])+")
_ODD = re.compile(rf"[^\S \n]|  |[{INVISIBLE}]")
_STRAY_MARK = re.compile(rf"(?!(?<=\S)[\u200c\u200d]\S)[{INVISIBLE}]")  # within a word, joiners shape letters and emoji


@dataclass(frozen=True)
class SpacedMatch:
    """A `match` in a plain reading of a text, and for each place in that reading the place in the text."""

    match: re.Match[str]
    places: Sequence[int]

    def span(self, group: int = 0) -> slice:
        """Return where a group lies in the text."""
        return slice(*(self.places[place] for place in self.match.span(group)))


def find_all(pattern: re.Pattern[str], text: str) -> list[SpacedMatch]:
    """Return the matches in the first plain reading of the text that has any."""
    for plain, places in _readings(text):
        if found := [SpacedMatch(match, places) for match in pattern.finditer(plain)]:
            return found
    return []


def without(text: str, found: Sequence[SpacedMatch]) -> str:
    """Return the text with these matches cut out."""
    ends = [0, *(one.span().stop for one in found)]
    starts = [*(one.span().start for one in found), len(text)]
    return "".join(text[end:start] for end, start in zip(ends, starts, strict=True))


def visible(text: str) -> str:
    """Return the text without its invisible marks, and without spaces at its ends."""
    return trimmed(_STRAY_MARK.sub("", text))


def trimmed(text: str) -> str:
    """Return the text without spaces and invisible marks at its ends."""
    blank = "".join(one for one in set(text) if one.isspace() or one in INVISIBLE)
    return text.strip(blank)


def _readings(text: str) -> Iterator[tuple[str, Sequence[int]]]:
    """Each gap is one space. Marks are left out but for left-to-right ones, then all left out, then read as spaces."""
    if not _ODD.search(text):
        yield text, range(len(text) + 1)
        return
    gaps = list(_GAP.finditer(text))
    has_marks = any(mark in text for mark in INVISIBLE)
    for kept, least in ((LEFT_TO_RIGHT, ""), ("", ""), ("", " ")) if has_marks else (("", ""),):
        pieces: list[str] = []
        places: list[int] = []
        end = 0
        for gap in gaps:
            plain = (" " if gap[0].strip(INVISIBLE) else least) + (kept if kept in gap[0] else "")
            pieces += [text[end : gap.start()], plain]
            places += [*range(end, gap.start()), *[gap.start()] * len(plain)]
            end = gap.end()
        yield "".join([*pieces, text[end:]]), [*places, *range(end, len(text) + 1)]
