"""omnimem itself."""

from collections.abc import Sequence

from omnimem.base.types import Hit
from omnimem_eval.systems.history import History


class Omnimem:
    def __init__(self, history: History) -> None:
        self._history = history

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return self._history.memory.recall_many(questions, k, now=self._history.now or self._history.today)
