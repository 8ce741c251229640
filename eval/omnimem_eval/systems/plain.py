"""Baselines that rank turns by one score."""

from collections.abc import Sequence

from omnimem.base.types import Hit
from omnimem_eval.systems.history import History
from omnimem_eval.systems.scoring import Scorer


class Window:
    """The latest turns, whatever the question."""

    def __init__(self, history: History) -> None:
        self._newest_first = [record.id for record in reversed(history.records)]

    def recall(self, questions: Sequence[str], k: int) -> list[list[str]]:
        return [self._newest_first[:k] for _ in questions]


class Bm25:
    """Keyword search over words, captions, transcripts and OCR text."""

    def __init__(self, history: History) -> None:
        self._scorer = Scorer(history)

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [self._scorer.best(self._scorer.keyword(question), k) for question in questions]


class NaiveRag:
    """The text encoder's cosine over the same texts."""

    def __init__(self, history: History) -> None:
        self._scorer = Scorer(history)

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [self._scorer.best(scores, k) for scores in self._scorer.dense(questions)]


class MultimodalRag:
    """One score for a turn's text and media together."""

    note = "The encoders have separate spaces, so a turn scores the sum of its standardised cosines."

    def __init__(self, history: History) -> None:
        self._scorer = Scorer(history)

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [self._scorer.best(scores, k) for scores in self._scorer.multimodal(questions)]
