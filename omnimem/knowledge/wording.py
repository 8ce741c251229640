"""The words of a sentence that carry its content: stems, names and figures."""

import calendar
import re

_WORD = re.compile(r"[^\W_]+")
_SENTENCE_START = re.compile(r"(?:^|[.?!:]\s+)\W*")
_CALENDAR = {*calendar.day_name, *calendar.month_name}
_STEM_LETTERS, _CONTENT_LETTERS = 5, 4


def stems(text: str) -> set[str]:
    return {word[:_STEM_LETTERS] for word in _WORD.findall(text.casefold()) if len(word) >= _CONTENT_LETTERS}


def share_in(words: set[str], others: set[str]) -> float:
    return len(words & others) / max(1, len(words))


def capitalised(text: str) -> list[str]:
    """Runs of capitalised words. The capital that starts a sentence says nothing."""
    starts = {found.end() for found in _SENTENCE_START.finditer(text)}
    spans: list[list[int]] = []
    for word in _WORD.finditer(text):
        if word[0][0].isupper() and len(word[0]) > 1 and word.start() not in starts:
            if spans and text[spans[-1][1] : word.start()] in (" ", "-"):
                spans[-1][1] = word.end()
            else:
                spans.append([word.start(), word.end()])
    return [text[start:end] for start, end in spans]


def names(text: str) -> list[str]:
    return [name for name in capitalised(text) if not _CALENDAR.issuperset(name.split())]


def figures(text: str) -> set[str]:
    return {word for word in words_in(text) if any(letter.isdigit() for letter in word)}


def values(text: str) -> set[str]:
    """The names and figures, word by word."""
    return words_in(" ".join(capitalised(text))) | figures(text)


def frames(text: str) -> set[str]:
    """The two words before each value, such as "live in"."""
    words, found = _WORD.findall(text.casefold()), values(text)
    triples = zip(words, words[1:], words[2:], strict=False)
    return {f"{first} {second}" for first, second, word in triples if word in found and second not in found}


def words_in(text: str) -> set[str]:
    return {*_WORD.findall(text.casefold())}
