"""Match patterns that are written with plain spaces against text with other spaces and invisible marks in it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

LEFT_TO_RIGHT = "\u200e"
MARKS = (
    "\xad\u034f\u061c\u180e\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2061\u2062\u2063\u2064\u2066\u2067\u2068\u2069\ufeff"
)

_GAP = re.compile(rf"(?:[^\S\n]|[{MARKS}])+")
_ODD = re.compile(rf"[^\S \n]|  |[{MARKS}]")
_STRAY_MARK = re.compile(rf"(?!(?<=\S)[\u200c\u200d]\S)[{MARKS}]")  # within a word, joiners shape letters and emoji


@dataclass(frozen=True)
class Found:
    """A `match` in a plain reading of a text, and for each place in that reading the place in the text."""

    match: re.Match[str]
    places: Sequence[int]

    def span(self, group: int = 0) -> slice:
        """Return where a group lies in the text."""
        return slice(*(self.places[place] for place in self.match.span(group)))


def find_all(pattern: re.Pattern[str], text: str) -> list[Found]:
    """Return the matches in the first plain reading of the text that has any."""
    for plain, places in _readings(text):
        if found := [Found(match, places) for match in pattern.finditer(plain)]:
            return found
    return []


def without(text: str, found: Sequence[Found]) -> str:
    """Return the text with these matches cut out."""
    ends = [0, *(one.span().stop for one in found)]
    starts = [*(one.span().start for one in found), len(text)]
    return "".join(text[end:start] for end, start in zip(ends, starts, strict=True))


def unmarked(text: str) -> str:
    """Return the text without its invisible marks, and without spaces at its ends."""
    return trimmed(_STRAY_MARK.sub("", text))


def trimmed(text: str) -> str:
    """Return the text without spaces and invisible marks at its ends."""
    blank = "".join(one for one in set(text) if one.isspace() or one in MARKS)
    return text.strip(blank)


def _readings(text: str) -> Iterator[tuple[str, Sequence[int]]]:
    """Each gap is one space. Marks are left out but for left-to-right ones, then all left out, then read as spaces."""
    if not _ODD.search(text):
        yield text, range(len(text) + 1)
        return
    gaps = list(_GAP.finditer(text))
    has_marks = any(mark in text for mark in MARKS)
    for kept, least in ((LEFT_TO_RIGHT, ""), ("", ""), ("", " ")) if has_marks else (("", ""),):
        pieces: list[str] = []
        places: list[int] = []
        end = 0
        for gap in gaps:
            plain = (" " if gap[0].strip(MARKS) else least) + (kept if kept in gap[0] else "")
            pieces += [text[end : gap.start()], plain]
            places += [*range(end, gap.start()), *[gap.start()] * len(plain)]
            end = gap.end()
        yield "".join([*pieces, text[end:]]), [*places, *range(end, len(text) + 1)]
