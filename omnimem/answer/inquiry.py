"""One question, with all that the embedded answerer knows before it asks a model, and a reply that it may give."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from omnimem.base.question_forms import Form
from omnimem.base.types import Hit, Match
from omnimem.context.relevance import Relevance


@dataclass(frozen=True)
class Inquiry:
    """`topic` is the question with what it goes on from. `outdated` has what the best hit is known to replace."""

    question: str
    topic: str
    today: date
    hits: Sequence[Hit]
    form: Form
    relevance: Relevance
    outdated: Sequence[Hit] = ()
    search: Callable[[str], Sequence[Hit]] | None = None

    def reworded(self, question: str) -> "Inquiry":
        return replace(self, question=question, topic=self.topic.removesuffix(self.question) + question)

    def share(self, hit: Hit) -> float:
        """A hit's score against the best one's."""
        return min(1.0, max(hit.score, 1e-9) / max(self.hits[0].score, 1e-9))

    @property
    def in_words(self) -> float:
        """From -1 to 1, how much the best hits' words bear on the question."""
        return min(1.0, max(-1.0, self.relevance.odds / 8))

    def in_media(self, hit: Hit) -> float:
        """From 0 to 1.5, how well the question describes a hit's pictures or sound."""
        return min(3.0, self.relevance.perceived.get(hit.record.id, 0.0)) / 2


@dataclass(frozen=True)
class Proposal:
    """A reply, the hits that it rests on with the parts that gave it, and the signs that `confidence.py` weighs.

    There are no signs for a chat model's reply that could not be checked. One with a `fault` has been refuted.
    """

    text: str
    sources: Sequence[tuple[Hit, Sequence[Match]]]
    signs: Mapping[str, float] | None
    fault: str = ""

    def with_signs(self, more: Mapping[str, float]) -> "Proposal":
        return replace(self, signs={**(self.signs or {}), **more})
