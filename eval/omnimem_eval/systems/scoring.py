"""Scores and vectors for whole turns, read from the store so that nothing is encoded twice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from omnimem import Hit, Match, Record
from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Scope, Scored, Segment
from omnimem.protocols import Vectors
from omnimem_eval.systems.base import History

Values: TypeAlias = NDArray[np.float64]
"""One for each turn, oldest first. NaN marks a turn that was not found."""


@dataclass(frozen=True)
class Scores:
    """How well each turn fits one question, and by position the segments that fit best."""

    values: Values
    segments: dict[int, list[Segment]]


class Scorer:
    """What the baselines build on. A turn scores as its best passage, picture, shot or stretch of sound."""

    def __init__(self, history: History) -> None:
        self._tables, self._models = history.workspace.tables, history.workspace.models
        self._records = history.records
        self._positions = {entry.key: position for position, entry in enumerate(history.entries)}

    def keyword(self, question: str) -> Scores:
        segments = self._tables.segments
        return self._by_turn(segments.keyword(question, Scope(), len(self._records)) if segments.size("text") else [])

    def dense(self, questions: Sequence[str], role: EncoderRole = "text") -> list[Scores]:
        if not self._has(role):
            return [self._by_turn([]) for _ in questions]
        vectors = self._models.get(role).encode_queries(questions)
        return [self._by_turn(self._nearest(role, vector)) for vector in vectors]

    def multimodal(self, questions: Sequence[str]) -> list[Scores]:
        """Return the sum of each space's standardised cosines. A turn counts as average in a space it lacks."""
        spaces = [self.dense(questions, role) for role in ENCODER_ROLES]
        return [_summed(scores) for scores in zip(*spaces, strict=True)]

    def turn_vectors(self) -> Vectors:
        """Return the mean direction of each turn's passages; zero for a turn without text."""
        dimension, producer = self._models.text.space.dimension, self._models.producer("text")
        sums, anywhere = np.zeros((len(self._records), dimension), np.float32), np.ones(dimension, np.float32)
        segments = [segment for segment, _ in self._nearest("text", anywhere)] if self._has("text") else []
        vectors = self._tables.turns.text_vectors({segment.text for segment in segments}, producer)
        for segment in segments:
            sums[self._positions[segment.turn]] += vectors.get(segment.text, 0)  # a path has none
        units: Vectors = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), np.float32(1e-9))
        return units

    def best(self, scores: Scores, k: int, among: Iterable[int] | None = None) -> list[Hit]:
        """Return the best turns, or the best of those at some positions. Of equals, the later comes first."""
        values = scores.values.round(6)
        found = [at for at in (range(len(values)) if among is None else among) if not np.isnan(values[at])]
        return [
            Hit(self._records[at], rank_score(rank), [_match(one, self._records[at]) for one in scores.segments[at]])
            for rank, at in enumerate(sorted(found, key=lambda at: (values[at], at), reverse=True)[:k])
        ]

    def _has(self, role: EncoderRole) -> bool:
        return bool(self._tables.segments.size(role)) and (role != "sound" or self._models.can_hear())

    def _nearest(self, role: EncoderRole, vector: Vectors) -> Scored:
        """Return every row: asking for more turns than there are leaves none out."""
        return self._tables.segments.nearest(role, vector, Scope(), len(self._records) + 1)

    def _by_turn(self, found: Scored) -> Scores:
        values = np.full(len(self._records), np.nan)
        segments: dict[int, list[Segment]] = {}
        for segment, score in found:
            if (position := self._positions[segment.turn]) not in segments:
                values[position], segments[position] = score, [segment]
        return Scores(values, segments)


def rank_score(rank: int) -> float:
    """The score of a baseline's hit, whose own scale would mean nothing to the answerer. The best has rank 0."""
    return 2 / (2 + rank)


def rescaled(values: Values) -> Values:
    """From 0 for the least to 1 for the greatest; all 0 if they are equal."""
    known = values[~np.isnan(values)]
    return (values - known.min()) / (np.ptp(known) or 1.0) if known.size else values


def _standardised(values: Values) -> Values:
    known = values[~np.isnan(values)]
    return (values - known.mean()) / max(known.std(), 1e-6) if known.size else values


def _summed(spaces: Sequence[Scores]) -> Scores:
    standard = np.stack([_standardised(scores.values) for scores in spaces])
    values = np.where(np.isnan(standard).all(axis=0), np.nan, np.nansum(standard, axis=0))
    order = np.argsort(-standard, axis=0, kind="stable")
    segments = {
        at: [segment for space in order[:, at] for segment in spaces[space].segments.get(at, ())]
        for at in range(len(values))
    }
    return Scores(values, segments)


def _match(segment: Segment, record: Record) -> Match:
    media = next((item for item in record.media if item.id == segment.file), None)
    text = segment.text.removeprefix(f"{record.speaker}: ") if record.speaker else segment.text
    return Match(media, segment.start, segment.end, text)
