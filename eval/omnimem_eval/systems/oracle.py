"""What the answerer makes of perfect recall."""

from collections.abc import Sequence

import numpy as np

from omnimem.base.types import Hit
from omnimem_eval.systems.history import History
from omnimem_eval.systems.scoring import Scorer, Scores


class Oracle:
    """The only system that is handed the clues. They come in no useful order, so it ranks them."""

    note = "Is handed the clues, and ranks them as multimodal-rag would."

    def __init__(self, history: History) -> None:
        self._scorer = Scorer(history)
        self._positions = {record.id: position for position, record in enumerate(history.records)}

    def rank(self, questions: Sequence[str], clues: Sequence[Sequence[str]], k: int) -> list[list[Hit]]:
        return [
            self._scorer.best(
                Scores(np.nan_to_num(scores.values), scores.segments),
                k,
                among={self._positions[id] for id in ids if id in self._positions},
            )
            for scores, ids in zip(self._scorer.multimodal(questions), clues, strict=True)
        ]
