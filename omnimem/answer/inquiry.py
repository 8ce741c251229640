"""One question, with all that the embedded answerer knows before it asks a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from omnimem.answer.bearing import Bearing
from omnimem.answer.intents import Intent
from omnimem.types import Hit


@dataclass(frozen=True)
class Inquiry:
    question: str
    hits: Sequence[Hit]
    intent: Intent
    bearings: Mapping[str, Bearing]

    def share(self, index: int) -> float:
        """A hit's score against the best one's."""
        return self.hits[index].score / max(self.hits[0].score, 1e-9)

    @property
    def has_relevant_hit(self) -> bool:
        return not all(self.bearing(at).is_slight for at in range(len(self.hits[:3])))

    @property
    def has_current_fact(self) -> bool:
        """Recall has found that the best hit says how things stand at the time asked about."""
        return any(fact.valid_to is None for fact in self.hits[0].facts)

    def bearing(self, index: int) -> Bearing:
        return self.bearings[self.hits[index].record.id]
