"""The ways to look for a query. Each gives segments with their evidence, best first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from omnimem.base.storage import ENCODER_ROLES, EncoderRole, Scope, Scored, Segments
from omnimem.protocols import Vectors
from omnimem.recall.calibration import Calibration, calibration
from omnimem.runtime.models import Models
from omnimem.runtime.stock import stock_queries
from omnimem.runtime.tables import Tables

_KEYWORD_WEIGHT = 1.5
_BY_EXAMPLE = Calibration(floor=0.5, scale=0.15)  # like with like: no gap between modalities
_MODALITIES = {
    "text": {"text", "image", "audio", "video"},
    "visual": {"image", "video"},
    "sound": {"audio", "video"},
}
_CROWD = 10
_TRACE = 0.01
_MOST_FROM_A_GUESS = 4.0


@dataclass(frozen=True)
class Channel:
    """`look_up` takes a scope and the number of turns wanted."""

    role: EncoderRole
    look_up: Callable[[Scope, int], Scored]
    by_keyword: bool = False


def usable_roles(models: Models, segments: Segments, scope: Scope) -> dict[EncoderRole, int]:
    """The spaces that could hold a result, with their sizes. The models of the others never load."""
    wanted = (role for role in ENCODER_ROLES if not scope.modalities or _MODALITIES[role] & {*scope.modalities})
    sizes = {role: size for role in wanted if (size := segments.size(role))}
    return {role: size for role, size in sizes.items() if role != "sound" or models.can_hear()}


def word_channels(tables: Tables, models: Models, queries: Sequence[str], scope: Scope) -> list[list[Channel]]:
    """Each query's channels. All queries share each encoder's batches."""
    channels: list[list[Channel]] = [[] for _ in queries]
    for role, size in usable_roles(models, tables.segments, scope).items() if queries else ():
        fit = calibration(tables, models, role, size)
        vectors, offsets = _centred(models, role, models.get(role).encode_queries(queries), fit)
        for found, query, vector, offset in zip(channels, queries, vectors, offsets, strict=True):
            found.append(Channel(role, partial(_nearest, tables.segments, role, vector, fit, offset)))
            if role == "text":
                found.append(keyword_channel(tables.segments, query))
    return channels


def keyword_channel(segments: Segments, query: str) -> Channel:
    return Channel("text", partial(_keyword, segments, query), by_keyword=True)


def example_channel(segments: Segments, role: EncoderRole, vector: Vectors) -> Channel:
    return Channel(role, partial(_nearest, segments, role, vector, _BY_EXAMPLE, 0.0))


def _centred(models: Models, role: EncoderRole, queries: Vectors, fit: Calibration) -> tuple[Vectors, list[float]]:
    """The vectors to search with, and what to take off each one's similarities."""
    if not (fit.hubness or fit.vagueness):
        return queries, [0.0] * len(queries)
    centre = stock_queries(models, role).mean(axis=0)
    return queries - fit.hubness * centre, (fit.vagueness * ((queries - centre) @ centre)).tolist()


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
    return scored if fit.measured or role == "text" else _restrained(scored)


def _restrained(scored: Scored) -> Scored:
    """A channel with a guessed floor may put forward its best few, but not fill the page.

    A query that is near everything has found nothing, and evidence falls with each further turn.
    """
    ranks = {turn: rank for rank, turn in enumerate(dict.fromkeys(segment.turn for segment, _ in scored), start=1)}
    crowd = max(0.0, median(evidence for _, evidence in scored)) if len(ranks) >= _CROWD else 0.0

    def restrain(evidence: float, rank: int) -> float:
        return min(evidence, max(_TRACE, min(evidence - crowd, _MOST_FROM_A_GUESS)) / rank)

    return [(segment, restrain(evidence, ranks[segment.turn])) for segment, evidence in scored]


def _keyword(segments: Segments, query: str, scope: Scope, turns: int) -> Scored:
    return [(segment, _KEYWORD_WEIGHT * share) for segment, share in segments.keyword(query, scope, turns)]
