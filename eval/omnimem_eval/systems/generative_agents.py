"""The retrieval score of Generative Agents (Park et al., 2023), without reflection."""

import re
from collections.abc import Sequence

import numpy as np

from omnimem.base.types import Hit, Record
from omnimem.protocols import ChatModel, Prompt
from omnimem_eval.systems.history import History, text_of
from omnimem_eval.systems.scoring import Scorer, Scores, Values, rescaled

_DECAY_PER_TURN = 0.995
_RECENCY, _SIMILARITY, _IMPORTANCE = 0.5, 3.0, 2.0  # as in the authors' code; the paper weighs them equally
_RATE = (
    "You are shown one exchange from a person's conversations. Rate how much it matters in their life, from 1 for "
    "everyday routine to 10 for an event that changes it. Reply with the number alone."
)
_UNRATED = 5.0
_RATED_AT_ONCE = 64


class GenerativeAgents:
    def __init__(self, history: History) -> None:
        models, records = history.workspace.models, history.records
        self._scorer = Scorer(history)
        self._standing = _RECENCY * rescaled(_DECAY_PER_TURN ** np.arange(len(records), dtype=np.float64)[::-1])
        if models.enabled("chat"):
            self._standing += _IMPORTANCE * rescaled(_importance(models.chat, records))
            self.note = "Importance is rated by the chat model."
        else:
            self.note = "Importance is constant: there is no [chat] model to rate it."

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [
            self._scorer.best(Scores(_SIMILARITY * rescaled(scores.values) + self._standing, scores.segments), k)
            for scores in self._scorer.dense(questions)
        ]


def _importance(chat: ChatModel, records: Sequence[Record]) -> Values:
    """A reply without a number from 1 to 10 counts as the middle of the scale."""
    ratings = []
    for start in range(0, len(records), _RATED_AT_ONCE):
        prompts = [Prompt([text_of(record)], _RATE, 8) for record in records[start : start + _RATED_AT_ONCE]]
        numbers = (re.search(r"\b(10|[1-9])\b", reply.text) for reply in chat.complete(prompts))
        ratings += [float(number[1]) if number else _UNRATED for number in numbers]
    return np.array(ratings)
