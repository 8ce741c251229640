"""Hold a reader's reply against its source: give it back what it lost in being copied, and tell what it made up."""

import re
from decimal import Decimal

from omnimem.base.periods import NUMBERS

NUMBER = re.compile(rf"(?ai)(?<![\w.:/-])(?:\d+(?:,\d{{3}})*(?:\.\d+)?|{'|'.join(NUMBERS)})(?![\w:/]|-\d)")

_AROUND_WORDS = ".,;:!?\"'()"
_STEM_LETTERS = 4
_PLACING = re.compile(r"(?:near|by|in|on|at|off|next to|close to|outside) ")


def as_written(reply: str, source: str) -> str:
    """The words of the source that a reply was copied from, with the characters that its vocabulary lacks."""
    wanted = [skeleton for skeleton in map(_skeleton, reply.split()) if skeleton]
    if not wanted or re.search(rf"(?<!\w){re.escape(reply)}(?!\w)", source, re.IGNORECASE):
        return reply
    words = [word for word in re.finditer(r"\S+", source) if _skeleton(word[0])]
    skeletons = [_skeleton(word[0]) for word in words]
    for first in range(len(words)):
        if skeletons[first : first + len(wanted)] == wanted:
            return source[words[first].start() : words[first + len(wanted) - 1].end()].strip(_AROUND_WORDS)
    return reply


def with_its_name(reply: str, source: str) -> str:
    """A small reader takes "near the harbour" from "in Bristol, near the harbour"."""
    found = re.search(rf"(?<=[a-z] )(?:[A-Z]\w+ )*[A-Z]\w+, {re.escape(reply)}", source)
    return found[0] if found and _PLACING.match(reply) else reply


def is_invented(reply: str, source: str) -> bool:
    """Asked for a name that its source lacks, a small reader makes one up. Nor can it be trusted to count."""
    written = {*numbers_in(source), *map(Decimal, re.findall(r"\d+(?:\.\d+)?", source))}
    if not written.issuperset(numbers_in(reply)):
        return True
    words = re.findall(r"\w+", reply)
    is_name = bool(words) and all(word.istitle() and word not in ("Yes", "No") for word in words)
    return is_name and not any(word[:_STEM_LETTERS].casefold() in source.casefold() for word in words)


def numbers_in(text: str) -> list[Decimal]:
    """In digits or as words, but not those of a time or a code."""
    found = (one.casefold().replace(",", "") for one in NUMBER.findall(text))
    return [Decimal(NUMBERS.index(one) + 1 if one in NUMBERS else one) for one in found]


def overlap(one: str, other: str) -> bool:
    """Whether one reply is within the other. Unlike numbers never are."""
    mine, theirs = ({*numbers_in(text)} for text in (one, other))
    is_within = one.casefold() in other.casefold() or other.casefold() in one.casefold()
    return is_within and (mine <= theirs or theirs <= mine)


def _skeleton(word: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", word).lower()
