"""Scores that compare words or ids, and need no model."""

import math
import re
import string
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

_FILLERS = re.compile(r"\b(?:a|an|the|and)\b")
_PUNCTUATION = re.escape(string.punctuation.replace("_", "").replace(".", ""))
_SEPARATORS = re.compile(rf"[{_PUNCTUATION}]|(?<!\d)\.|\.(?!\d)")
_WORDS = re.compile(r"\d+\.\d+|[^\W_]+")


def omnimembench_words(text: str) -> list[str]:
    """Punctuation parts words, except for underscores and decimal points."""
    return _SEPARATORS.sub(" ", _FILLERS.sub(" ", text.lower())).split()


def locomo_words(text: str) -> list[str]:
    """Punctuation is deleted, so `half-way` is one word."""
    return _FILLERS.sub(" ", text.lower().translate(str.maketrans("", "", string.punctuation))).split()


def f1(said: Sequence[str], reference: Sequence[str]) -> float:
    """The overlap of two multisets of words, after stemming."""
    shared = (Counter(map(_stem, said)) & Counter(map(_stem, reference))).total()
    return 2 * shared / (len(said) + len(reference)) if shared else 0.0


def bleu(said: Sequence[str], reference: Sequence[str], order: int) -> float:
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    if not said or not reference:
        return 0.0
    return float(sentence_bleu([reference], said, (1 / order,) * order, SmoothingFunction().method1))


def stems(text: str) -> list[str]:
    """The stems of a text's runs of letters and digits. A decimal stays whole."""
    return [_stem(word) for word in _WORDS.findall(text.lower())]


def contains_any(said: Sequence[str], phrases: Iterable[str]) -> bool:
    """Whether the stems `said` hold one of the phrases, as whole words."""
    spaced = f" {' '.join(said)} "
    return any(f" {' '.join(wanted)} " in spaced for wanted in map(stems, phrases) if wanted)


def is_abstention(answer: str) -> bool:
    return stems(answer)[:2] == stems("Not mentioned")


def recall(found: Collection[str], wanted: Collection[str]) -> float:
    return len(set(found) & set(wanted)) / len(set(wanted)) if wanted else 0.0


def ndcg(ranked: Sequence[str], wanted: Collection[str], k: int) -> float:
    """As LongMemEval has it: neither of the first two ranks is discounted."""
    gains = [1 / math.log2(max(rank, 2)) for rank in range(1, k + 1)]
    gained = sum(gain for gain, name in zip(gains, ranked, strict=False) if name in wanted)
    return gained / sum(gains[: len(wanted)])


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    return str(_stemmer().stem(word))


@cache
def _stemmer() -> Any:
    from nltk.stem import PorterStemmer

    return PorterStemmer()
