"""Let the keyword index find what its tokenizer drops or spells apart: emoji, and words with optional marks."""

import re
import unicodedata

TOKENIZER = "icu/split"  # has dictionaries for unspaced scripts built in

_SEPARATOR = " \x1e "
_EMOJI = re.compile(r"[\U0001f1e6-\U0001f1ff]{2}|[\u2300-\u2bff\U0001f000-\U0001f3fa\U0001f400-\U0001faff]")
_ARABIC_MARKS = [*range(0x064B, 0x0653), 0x0640, 0x0670]
_PLAIN = {**dict.fromkeys(_ARABIC_MARKS), 0x0451: 0x0435, 0x0401: 0x0415}  # Russian may write yo as ye


def with_terms(text: str) -> str:
    """A text or query, followed by a word for each emoji and by the plain spelling of each word that has one."""
    terms = [] if text.isascii() else [*map(_name, _EMOJI.findall(text)), *filter(None, map(_respelt, text.split()))]
    return text + _SEPARATOR + " ".join(terms) if terms or _SEPARATOR.strip(" ") in text else text


def without_terms(indexed: str) -> str:
    text, separator, _ = indexed.rpartition(_SEPARATOR)
    return text if separator else indexed


def _name(emoji: str) -> str:
    return "u" + "".join(f"{ord(character):d}" for character in emoji)


def _respelt(word: str) -> str:
    plain = unicodedata.normalize("NFKC", word).translate(_PLAIN)
    return plain if _letters(plain) != _letters(word) else ""


def _letters(word: str) -> list[str]:
    return re.findall(r"\w+", word)
