"""The ways to look for a query, by meaning, keywords, pictures or sound, all scored on one scale.

That scale is called evidence. It is 0 at a model's relevance floor, and about 1 where the best unrelated item of a few
hundred ends.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

import numpy as np

from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Scope, Scored, Segments
from omnimem.base.types import Hit
from omnimem.protocols import Vectors
from omnimem.recall.calibration import Calibration, calibration, centred
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_KEYWORD_WEIGHT = 1.5
_MODALITIES = {
    "text": {"text", "image", "audio", "video", "document"},
    "visual": {"image", "video", "document"},
    "sound": {"audio", "video"},
}
_CROWD = 10
_TRACE = 0.01
_MOST_FROM_A_GUESS = 4.0
NO_RELATION = -10.0
"""The reranker's log-odds below which a passage has nothing to do with a query."""


@dataclass(frozen=True)
class Channel:
    """One way to look for one query.

    `look_up` takes a scope and a number of turns, and returns segments, best first.
    """

    role: EncoderRole
    look_up: Callable[[Scope, int], Scored]
    by_keyword: bool = False
    trust: float = 1.0


_BY_EXAMPLE = Calibration(floor=0.5, scale=0.15)  # like with like: no gap between modalities


def usable_roles(models: Models, segments: Segments, scope: Scope) -> dict[EncoderRole, int]:
    """Return the spaces that could hold a result, with their sizes. The models of the others never load."""
    wanted = (role for role in ENCODER_ROLES if not scope.modalities or _MODALITIES[role] & {*scope.modalities})
    sizes = {role: size for role in wanted if (size := segments.size(role))}
    return {role: size for role, size in sizes.items() if role != "sound" or models.can_hear()}


def word_channels(tables: Tables, models: Models, queries: Sequence[str], scope: Scope) -> list[list[Channel]]:
    """Return each query's channels. All queries share each encoder's batches."""
    channels: list[list[Channel]] = [[] for _ in queries]
    for role, size in usable_roles(models, tables.segments, scope).items() if queries else ():
        fit = calibration(tables, models, role, size)
        vectors, offsets = centred(models, role, models.get(role).encode_queries(queries), fit)
        for found, query, vector, offset in zip(channels, queries, vectors, offsets, strict=True):
            found.append(Channel(role, partial(_nearest, tables.segments, role, vector, fit, offset), trust=fit.trust))
            if role == "text":
                found.append(keyword_channel(tables.segments, query))
    return channels


def keyword_channel(segments: Segments, query: str) -> Channel:
    return Channel("text", partial(_keyword, segments, query), by_keyword=True)


def example_channel(segments: Segments, role: EncoderRole, vector: Vectors) -> Channel:
    return Channel(role, partial(_nearest, segments, role, vector, _BY_EXAMPLE, 0.0))


def beyond_chance(rows: int) -> float:
    """Return the evidence that the best of so many unrelated pictures or sounds seldom reaches."""
    return min(0.8, max(0.1, 0.2 * math.log(max(1, rows) / 30)))


def affinity(tables: Tables, models: Models, spans: Sequence[str], hits: Sequence[Hit]) -> tuple[Vectors, Vectors]:
    """Return how well each span matches each hit, as two matrices: by texts, and by pictures and sound."""
    keys = (tables.turns.key_of(hit.record.id) for hit in hits)
    columns = {key: column for column, key in enumerate(keys) if key is not None}
    written, perceived = np.zeros((2, len(spans), len(hits)), dtype=np.float32)
    scope = Scope(turns=sorted(columns))
    for row, channels in enumerate(word_channels(tables, models, spans, scope) if columns else ()):
        for channel in channels:
            best = {segment.turn: evidence for segment, evidence in reversed(channel.look_up(scope, len(columns)))}
            for turn, evidence in best.items():
                (written if channel.role == "text" else perceived)[row, columns[turn]] += max(0.0, evidence)
    return written.round(3), perceived.round(3)


def _nearest(
    segments: Segments,
    role: EncoderRole,
    vector: Vectors,
    fit: Calibration,
    offset: float,
    scope: Scope,
    turns: int,
) -> Scored:
    found = segments.nearest(role, vector, scope, turns)
    scored = [(segment, (similarity - offset - fit.floor) / fit.scale) for segment, similarity in found]
    return scored if not fit.is_guess or role == "text" else _damped(scored)


def _damped(scored: Scored) -> Scored:
    """Lower the evidence of a channel with a guessed floor, so that it offers its best few but cannot fill the page.

    A query that is near everything has found nothing, and evidence falls with each further turn.
    """
    ranks = {turn: rank for rank, turn in enumerate(dict.fromkeys(segment.turn for segment, _ in scored), start=1)}
    crowd = max(0.0, median(evidence for _, evidence in scored)) if len(ranks) >= _CROWD else 0.0

    def damp(evidence: float, rank: int) -> float:
        return min(evidence, max(_TRACE, min(evidence - crowd, _MOST_FROM_A_GUESS)) / rank)

    return [(segment, damp(evidence, ranks[segment.turn])) for segment, evidence in scored]


def _keyword(segments: Segments, query: str, scope: Scope, turns: int) -> Scored:
    return [(segment, _KEYWORD_WEIGHT * share) for segment, share in segments.keyword(query, scope, turns)]
