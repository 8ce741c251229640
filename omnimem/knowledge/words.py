"""The words of a sentence that carry its content: stems, names and figures."""

import calendar
import re

_WORD = re.compile(r"[^\W_]+")
_SENTENCE_START = re.compile(r"(?:^|[.?!:]\s+)\W*")
_CALENDAR = {*calendar.day_name, *calendar.month_name}
_CHANGE = re.compile(
    r"(?i)\b(?:now(?:adays)?|these days|instead|no longer|any ?more|quit|sold|over to|bec[ao]me|after all"
    r"|(?-i:new|New(?! [A-Z]))"
    r"|(?:I|we|I've|have|has) left|(?:gave|given|broke|broken) up|(?:took|taken) (?:up|over)|stop"
    r"|(?:mov|switch|chang|start|stopp|join|replac|dropp|cancell?|transferr|relocat|swapp|postpon|rais|increas|reduc"
    r"|retir|resign|end)(?:ed|ing))\b"
)
_ENDING = re.compile(
    r"(?i)(?:^|\b(?:I|we)(?:'ve| have)? (?:just |finally )?)(?:sold|quit|cancell?ed|(?:gave|given) (?:up|away)) "
    r"(?:(?:the|my|our) )?(?:old )?(\w+)|\b(\w+),? (?:has )?(?:died|passed away)\b"
)
_NO_THING = {"a", "an", "the", "my", "one", "some", "it", "that", "this", "i", "who", "and", "has", "have", "just"}
_OWNED = re.compile(r"(?:my|our) (?:(?:new|old|best|favou?rite|main) )?([^\W_]+)", re.IGNORECASE)
_NOT_AN_ACTOR = re.compile(r"(?i)\b(?:(?:is|are|was|were)(?! \w+ing\b)|I|me|we|us|new)\b")
_INDEFINITE = re.compile(r"An? (?!few|couple|day|week|month|year)")
_OF_THEIRS = re.compile(r"\b(?:his|her|their)\b")
_DECIDED = re.compile(r"(?<!not )(?<!n't )\b(?:decided|settled on|opted)\b", re.IGNORECASE)
_ADDITION = re.compile(r"(?i)\b(?:also|as well|another|a second)\b|\btoo\W*$")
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


def tells_of_change(text: str) -> bool:
    return bool(_CHANGE.search(text))


def ended(text: str) -> set[str]:
    """The words for what it says was sold, given up or lost for good."""
    return {(found[1] or found[2]).casefold() for found in _ENDING.finditer(text)} - _NO_THING


def tells_of_addition(text: str) -> bool:
    return bool(_ADDITION.search(text))


def tells_of_decision(text: str) -> bool:
    return bool(_DECIDED.search(text))


def is_of_a_stranger(text: str) -> bool:
    """Return True for "A colleague pays less", but not for "A month ago I moved"."""
    return bool(_INDEFINITE.match(text)) and not tells_of_change(text)


def is_of_another(text: str, other: str) -> bool:
    """Return True for "my sister lives in Glasgow" if `other` has no sister, but not for "my manager is Tom"."""
    found = _OWNED.match(text)
    if not found or _NOT_AN_ACTOR.search(_OF_THEIRS.split(text)[0]):
        return False
    return not any(word.startswith(found[1].casefold()[:_STEM_LETTERS]) for word in words_in(other))


def words_in(text: str) -> set[str]:
    return {*_WORD.findall(text.casefold())}
