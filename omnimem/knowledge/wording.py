"""The words of a sentence that carry its content: stems, names and figures."""

import calendar
import re

_WORD = re.compile(r"[^\W_]+")
_SENTENCE_START = re.compile(r"(?:^|[.?!:]\s+)\W*")
_CALENDAR = {*calendar.day_name, *calendar.month_name}
_OWNED = re.compile(r"(?:my|our) (?:(?:new|old|best|favou?rite|main) )?([^\W_]+)", re.IGNORECASE)
_CHANGE = re.compile(
    r"\b(?:new|now(?:adays)?|these days|instead|again|no longer|any ?more|quit|left|gave up|took (?:up|over)|bec[ao]me"
    r"|(?:mov|switch|chang|start|stopp|join|replac|dropp|cancell?|transferr|relocat|swapp)(?:ed|ing))\b",
    re.IGNORECASE,
)
_DECIDED = re.compile(r"(?<!not )(?<!n't )\b(?:decided|settled on|opted)\b", re.IGNORECASE)
_NOT_AN_ACTOR = re.compile(r"\b(?:is|are|was|were|I|me|we|us|new)\b", re.IGNORECASE)
_ADDITION = re.compile(r"\b(?:also|too|as well|another|still)\b", re.IGNORECASE)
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


def tells_of_change(text: str) -> bool:
    return bool(_CHANGE.search(text)) and not _ADDITION.search(text)


def tells_of_decision(text: str) -> bool:
    return bool(_DECIDED.search(text))


def is_of_another(text: str, other: str) -> bool:
    """Whether it opens with someone or something, as in "my sister", that the other text does not mention."""
    found = _OWNED.match(text)
    return bool(found and not any(word.startswith(found[1].casefold()[:_STEM_LETTERS]) for word in words_in(other)))


def has_other_actor(text: str, other: str) -> bool:
    """As in "my sister lives in Glasgow", where the speaker has no part; but not "my manager is Tom"."""
    return is_of_another(text, other) and not _NOT_AN_ACTOR.search(text)


def same_but_for_values(text: str, other: str) -> float:
    first, second = words_in(text) - values(text), words_in(other) - values(other)
    return len(first & second) / max(1, len(first | second))


def words_in(text: str) -> set[str]:
    return {*_WORD.findall(text.casefold())}
