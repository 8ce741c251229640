"""What flows through a run: cases in, outcomes out, and their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from omnimem import Turn
from omnimem.base.types import When


@dataclass(frozen=True)
class Question:
    """A system is shown `text` alone, and only the oracle `clues`. The rest is for scoring.

    `clues` are ids of the case's turns. `source` is the question as the benchmark's file has it.
    """

    id: str
    text: str
    type: str
    answer: str
    clues: Sequence[str] = ()
    modality: str | None = None
    source: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_evidence(self) -> bool:
        """Whether there are clues to find. Questions that must be declined have none, whatever they cite."""
        return bool(self.clues) and self.type not in ("adversarial", "REF")


@dataclass(frozen=True)
class Case:
    """One history and its questions. Turns and sessions are named by position, so that no id tells.

    `names` maps those ids to the benchmark's own, and is for results only.
    """

    benchmark: str
    id: str
    tier: str | None
    namespace: str
    turns: Sequence[Turn]
    questions: Sequence[Question]
    now: When | None
    names: Mapping[str, str]
    persona: str = ""


@dataclass(frozen=True)
class Outcome:
    """What one system made of one question. `answer` is None if none was asked for, or on an `error`.

    `retrieved` holds turn ids, best first, and is None for a system that does not retrieve.
    """

    system: str
    question: str
    retrieved: list[str] | None
    retrieved_texts: list[str]
    answer: str | None = None
    error: str | None = None
    evidence_tokens: int | None = None
    recall_seconds: float = 0.0
    answer_seconds: float = 0.0


@dataclass(frozen=True)
class Result:
    """An outcome with its scores, by measure. A measure that excludes the question is absent.

    `unjudged` gives the reason for each judged measure that failed. `unparsable` counts the judge's replies that were
    no verdict, whether or not a later one was.
    """

    case: Case
    question: Question
    outcome: Outcome
    scores: Mapping[str, float]
    unjudged: Mapping[str, str] = field(default_factory=dict)
    unparsable: int = 0


@dataclass(frozen=True)
class Official:
    """How a benchmark's published results are made: its judge, its number of questions by tier, and its K."""

    judge: str | None = None
    questions: Mapping[str | None, int] = field(default_factory=dict)
    k: int | None = None
