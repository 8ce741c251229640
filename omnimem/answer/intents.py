"""What a question asks for, as judged by a linear classifier on its vector and its words.

The classifier is fitted to a few stock examples of each kind when first needed, so it suits any text encoder.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omnimem import stock
from omnimem.protocols import Vectors
from omnimem.recall.parts import clauses
from omnimem.workspace import Workspace

WORKED_OUT = ("date", "difference", "elapsed", "conflict", "confirm", "summary")
"""The kinds of question that are not simply looked up."""

_KINDS = ("fact", "person", "list", "first", "latest", *WORKED_OUT)
_SURE = 0.35
_SURE_OF = {"date": 0.3, **dict.fromkeys(("conflict", "confirm", "summary", "list"), 0.45)}  # by what a mistake costs
_HANDICAP = 0.15  # facts have by far the most examples
_OPENING_WORDS = 4
_EMPHASIS = (1.0, 0.5, 1.0)  # on the question's vector, those of its openings, and its words
_RIDGE = 0.3


@dataclass(frozen=True)
class Intent:
    """A score for each kind of question: about 1 for a clear case, and 0 for none."""

    scores: dict[str, float]

    @property
    def kind(self) -> str:
        sure = [kind for kind, score in self.scores.items() if score > _SURE_OF.get(kind, _SURE)]
        return max(sure, key=lambda kind: self.scores[kind] - _HANDICAP * (kind == "fact"), default="fact")


def intents(workspace: Workspace, questions: Sequence[str]) -> list[Intent]:
    encoder = workspace.models.get("text")
    if "intents" not in workspace.models.memo:
        examples = {text: kind for kind in _KINDS for text in stock.texts(f"intents/{kind}")}
        workspace.models.memo["intents"] = _Classifier(examples, stock.vectors(encoder, _views([*examples])))
    scores = workspace.models.memo["intents"].scores(questions, encoder.encode_queries(_views(questions)))
    return [Intent(dict(zip(_KINDS, row.clip(0, 1).tolist(), strict=True))) for row in scores]


class _Classifier:
    """Ridge regression. `vectors` are those of the texts' views."""

    def __init__(self, examples: dict[str, str], vectors: Vectors) -> None:
        counts = Counter(term for text in examples for term in stock.terms(text))
        self._rarity = {term: np.log(len(examples) / n) ** 0.5 for term, n in sorted(counts.items()) if n > 1}
        blocks = self._blocks([*examples], vectors)
        self._centres = [block.mean(axis=0) for block in blocks]
        self._spreads = [block.var(axis=0).sum() ** 0.5 + 1e-6 for block in blocks]
        features = self._features(blocks)
        targets = np.array([[kind == one for one in _KINDS] for kind in examples.values()], dtype=np.float32)
        self._prior = targets.mean(axis=0)
        likeness = features @ features.T
        ridge = _RIDGE * likeness.diagonal().mean() * np.eye(len(examples))
        self._weights = features.T @ np.linalg.solve(likeness + ridge, targets - self._prior)

    def scores(self, texts: Sequence[str], vectors: Vectors) -> Vectors:
        """A text that shares no word with the examples gives no sign of any kind."""
        blocks = self._blocks(texts, vectors)
        scores: Vectors = self._features(blocks) @ self._weights + self._prior
        scores[~blocks[-1].any(axis=1)] = 0
        return scores

    def _blocks(self, texts: Sequence[str], vectors: Vectors) -> list[Vectors]:
        whole, first, last = vectors.reshape(len(texts), 3, -1).transpose(1, 0, 2)
        words = np.array(
            [[rarity * (t in terms) for t, rarity in self._rarity.items()] for terms in map(stock.terms, texts)]
        )
        return [whole, (first + last) / 2, words / (np.linalg.norm(words, axis=1, keepdims=True) + 1e-9)]

    def _features(self, blocks: Sequence[Vectors]) -> Vectors:
        scaled = zip(blocks, self._centres, self._spreads, _EMPHASIS, strict=True)
        return np.hstack([(block - centre) * emphasis / spread for block, centre, spread, emphasis in scaled])


def _views(texts: Sequence[str]) -> list[str]:
    """A text's vector mostly tells its topic. The openings of its first and last clause tell more of what it asks."""
    return [
        view
        for text in texts
        for view in (text, *(" ".join(clauses(text)[end].split()[:_OPENING_WORDS]) for end in (0, -1)))
    ]
