"""Make one transcript of what was heard in a file's tracks and channels."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from omnimem.base.files import Piece

_REPEATED_SHARE = 0.75
_SHORTEST_MATCH = 3  # characters; any two texts share shorter runs
_MARGIN_SECONDS = 0.5

Heard = tuple[tuple[int, int], Piece]
"""A phrase, after the track and channel that it was heard in."""


def merged(heard: Sequence[Heard]) -> list[Piece]:
    """The phrases in order of time. What several sources heard at once is kept once, in its fullest form."""
    if len({source for source, _ in heard}) > 1:
        kept: list[Heard] = []
        for source, phrase in sorted(heard, key=lambda pair: -len(pair[1].text)):
            beside = [other for its, other in kept if its != source and _overlap(phrase, other)]
            if not _repeats(phrase.text, " ".join(other.text for other in _in_order(beside))):
                kept.append((source, phrase))
        heard = kept
    return _in_order([phrase for _, phrase in heard])


def _in_order(phrases: Sequence[Piece]) -> list[Piece]:
    return sorted(phrases, key=lambda phrase: phrase.start or 0.0)


def _overlap(one: Any, other: Any) -> bool:
    return bool(one.start < other.end + _MARGIN_SECONDS and other.start < one.end + _MARGIN_SECONDS)


def _repeats(text: str, other: str) -> bool:
    letters, others = (re.sub(r"\W+", "", one.casefold()) for one in (text, other))
    if not others or letters in others:
        return bool(others)
    runs = SequenceMatcher(None, letters, others, autojunk=False).get_matching_blocks()
    return sum(run.size for run in runs if run.size >= _SHORTEST_MATCH) >= _REPEATED_SHARE * len(letters)
