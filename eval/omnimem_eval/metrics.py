"""The measures: their names and pass marks, and the scores that compare words or ids without a model."""

import math
import re
import string
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from omnimem_eval.types import Result

_FILLERS = re.compile(r"\b(?:a|an|the|and)\b")
_PUNCTUATION = re.escape(string.punctuation.replace("_", "").replace(".", ""))
_SEPARATORS = re.compile(rf"[{_PUNCTUATION}]|(?<!\d)\.|\.(?!\d)")
_WORDS = re.compile(r"\d+\.\d+|[^\W_]+")
MAX_WORDS = 30
SHARES = ("right", "wrong", "abstained")
_OF_ANSWERS = ("llm_judge", "accuracy", "string_match", "f1")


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


def matches(answer: str, accepted: Iterable[str]) -> bool:
    """Whether a short answer holds one of the accepted strings."""
    said = stems(answer)
    return len(said) <= MAX_WORDS and contains_any(said, accepted)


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


@dataclass(frozen=True)
class Measure:
    """Only main measures have a `pass_mark`, and only they are broken down by type and modality."""

    name: str
    judged: bool = False
    pass_mark: float | None = None

    @property
    def title(self) -> str:
        return f"{self.name} ({'judged' if self.judged else 'no judge'})"


MEASURES = {
    "llm_judge": Measure("Judge's score", judged=True, pass_mark=1),
    "accuracy": Measure("Accuracy", judged=True, pass_mark=1),
    "mm_nugget_recall": Measure("Media nugget recall", judged=True),
    "clue_coverage": Measure("Clue Coverage", judged=True),
    "entry_relevance": Measure("Entry Relevance", judged=True),
    "string_match": Measure("String match", pass_mark=1),
    "right": Measure("Right"),
    "wrong": Measure("Wrong"),
    "abstained": Measure("Abstained"),
    "f1": Measure("F1", pass_mark=0.5),
    "clue_recall": Measure("Clue recall", pass_mark=1),
    "evidence_recall": Measure("Evidence recall", pass_mark=1),
    "turn_recall_all": Measure("All turns found", pass_mark=1),
    "turn_recall_any": Measure("Any turn found"),
    "turn_ndcg_any": Measure("Turn NDCG"),
    "session_recall_all": Measure("All sessions found"),
    "session_recall_any": Measure("Any session found"),
    "session_ndcg_any": Measure("Session NDCG"),
    "em": Measure("Exact match"),
    "bleu_1": Measure("BLEU-1"),
    "bleu_2": Measure("BLEU-2"),
    "bleu_4": Measure("BLEU-4"),
    "id_recall": Measure("Id recall"),
    "id_precision": Measure("Id precision"),
    "id_hit_rate": Measure("Id hit rate"),
}
"""From the most telling to the least."""


def measure(key: str) -> Measure:
    return MEASURES.get(key) or Measure(key)


def in_order(keys: Iterable[str]) -> list[str]:
    present = set(keys)
    return [key for key in MEASURES if key in present] + sorted(present - MEASURES.keys())


def main_measures(keys: Iterable[str]) -> list[str]:
    """F1 gives way to string match, which is the better guess at whether an answer is right."""
    main = [key for key in in_order(keys) if measure(key).pass_mark is not None]
    return [key for key in main if key != "f1" or "string_match" not in main]


def shares(scores: Mapping[str, float], answer: str | None) -> dict[str, float]:
    """Right, wrong and abstained, which add up to 1, by the most telling measure of answers that was taken.

    An abstention is right where the question has no answer.
    """
    keys = [key for key in main_measures(scores) if key in _OF_ANSWERS]
    if answer is None or not keys:
        return {}
    right = float(scores[keys[0]] >= (measure(keys[0]).pass_mark or 0)) if keys[0] == "f1" else scores[keys[0]]
    abstained = (1 - right) * is_abstention(answer)
    return {"right": right, "wrong": 1 - right - abstained, "abstained": abstained}


def lead_over_match(scores: Mapping[str, float]) -> float | None:
    """By how much the judge's score for an answer is above its string match, if it has both."""
    judged = scores.get("llm_judge", scores.get("accuracy"))
    return None if judged is None or "string_match" not in scores else judged - scores["string_match"]


def has_failed(result: Result) -> bool:
    """Return whether there was an error, a failed judgment, or a fail on the most telling measure that was taken."""
    if result.outcome.error is not None or result.unjudged:
        return True
    return any(result.scores[key] < (measure(key).pass_mark or 0) for key in main_measures(result.scores)[:1])
