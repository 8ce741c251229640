"""Search in one pass over every channel: by words, by example media or by period. Filters come before ranking."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

import numpy as np

from omnimem.base.errors import MediaError
from omnimem.base.files import Piece
from omnimem.base.periods import periods
from omnimem.base.storage import EncoderRole, Scope, Scored, Segments, Store
from omnimem.base.types import Attachment, Hit
from omnimem.ingest import perceive
from omnimem.ingest.acquire import acquire, shown, unreadable
from omnimem.ingest.perceive import mean_direction
from omnimem.knowledge.ageing import LOWERED
from omnimem.recall.channels import NO_RELATION, Channel, beyond_chance, example_channel, usable_roles, word_channels
from omnimem.recall.hits import fuse, passage, to_hits
from omnimem.recall.query import View
from omnimem.runtime.config import Config
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.engines import File, Perceived
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

MIN_DEPTH = 50
_PERIOD_LIFT = 0.5
_JUDGED_HITS = 5
_SURE_BY_KEYWORD, _SURE_BY_MEANING = 1.1, 1.25
_EXAMPLE_CHARACTERS = 1000
_MOST_LISTED = 40
_LEAST_LISTED = 0.01


def search(tables: Tables, models: Models, queries: Sequence[str], k: int, view: View) -> list[list[Hit]]:
    """Return each query's hits. An empty query has none, nor has one that nothing stored is related to."""
    worded = iter(word_channels(tables, models, [query for query in queries if query.strip()], view.scope))
    return [_search(tables, models, next(worded), query, k, view) if query.strip() else [] for query in queries]


def search_by_example(
    tables: Tables, models: Models, decoder: DecodePool, query: str, examples: Sequence[Attachment], k: int, view: View
) -> list[Hit]:
    """Return the hits that look or sound like the examples, or match the query or what is said in them."""
    perceived = []
    for example in examples:
        with example_file(tables.store, decoder, example) as file:
            perceived.append(from_example(tables.segments, models, decoder, file, view.scope))
    words = [text for text in (query, *(said for _, said in perceived)) if text.strip()]
    groups = [*(found for found, _ in perceived), *word_channels(tables, models, words, view.scope)]
    return rank(tables, models.config, [channel for group in groups for channel in group], query, k, view)


def rank(tables: Tables, config: Config, channels: Sequence[Channel], query: str, k: int, view: View) -> list[Hit]:
    """Return the best hits of these channels, however weak."""
    return _best(tables, config, [*_look_up(channels, query, k, view)], k, view)


def list_period(tables: Tables, models: Models, question: str, view: View, first: date, last: date) -> list[Hit]:
    """Return what was said in or about a period, the nearest to the question first, however unrelated."""
    scope = replace(view.scope, during=(first, last))
    [channels] = word_channels(tables, models, [question], scope)
    found = ((one.role, one.look_up(scope, _MOST_LISTED)) for one in channels)
    candidates = fuse((role, [(row, max(_LEAST_LISTED, evidence)) for row, evidence in rows]) for role, rows in found)
    return to_hits(tables.turns, candidates, _MOST_LISTED, scope)


@contextmanager
def example_file(store: Store, decoder: DecodePool, example: Attachment) -> Iterator[File]:
    """Yield an example as a local file, without storing it. A `MediaError` is raised again with its name."""
    with store.files.staging() as staging:
        [acquired] = acquire(store, decoder, [replace(example, copy=False)], staging)
        try:
            if isinstance(acquired, MediaError):
                raise acquired
            yield File(acquired.info, acquired.path)
        except MediaError as error:
            raise unreadable(shown(example), error) from error


def from_example(
    segments: Segments, models: Models, decoder: DecodePool, file: File, scope: Scope
) -> tuple[list[Channel], str]:
    """Return the channels for what an example looks and sounds like, and the words of a recording or document."""
    is_audio = file.info.modality == "audio"
    role: EncoderRole = "sound" if is_audio else "visual"
    sense = perceive.embed_sound if is_audio else perceive.embed_pictures
    sensed = _only_result(sense(models, decoder, [file])) if role in usable_roles(models, segments, scope) else []
    vectors = [piece.vector for piece in sensed if piece.vector is not None]
    said = _only_result(perceive.transcribe(models, decoder, [file])) if is_audio and models.enabled("speech") else []
    if file.info.modality == "document":
        said = _only_result(perceive.read_documents(models, decoder, [file]))
    channels = [example_channel(segments, role, mean_direction(np.stack(vectors)))] if vectors else []
    return channels, " ".join(piece.text for piece in said)[: None if is_audio else _EXAMPLE_CHARACTERS]


def _search(tables: Tables, models: Models, channels: Sequence[Channel], query: str, k: int, view: View) -> list[Hit]:
    """Return the best hits, or none if no channel is sure of one and the reranker finds none of them related."""
    results = [*_look_up(channels, query, k, view)]
    is_sure = any(
        found and max(value for _, value in found) > _sure_from(tables.segments, one) for one, found in results
    )
    if is_sure or any(periods(query, view.today)) or not models.enabled("reranker"):
        return _best(tables, models.config, results, k, view)
    hits = _best(tables, models.config, results, max(k, _JUDGED_HITS), view)
    texts = [text for hit in hits[:_JUDGED_HITS] if (text := passage(hit))]
    names = [one.text for hit in hits[:_JUDGED_HITS] for one in hit.matches if not one.media]
    if any(all(word in text.casefold() for word in query.casefold().split()) for text in [*texts, *names]):
        return hits[:k]
    odds = models.reranker.score([(query, text) for text in texts]) if texts else []
    return hits[:k] if any(one > NO_RELATION for one in odds) else []


def _sure_from(segments: Segments, channel: Channel) -> float:
    if channel.role == "text":
        return _SURE_BY_KEYWORD if channel.by_keyword else _SURE_BY_MEANING
    return beyond_chance(segments.size(channel.role))


def _best(tables: Tables, config: Config, results: Sequence[tuple[Channel, Scored]], k: int, view: View) -> list[Hit]:
    found = fuse((channel.role, scored) for channel, scored in results)
    if config.knowledge.ageing and (tiers := tables.usage.tiers(one.turn for one in found)):
        aged = (replace(one, score=one.score * (1 - LOWERED[tiers.get(one.turn, "short")] / 3)) for one in found)
        found = sorted(aged, key=lambda one: -round(one.score, 4))
    return to_hits(tables.turns, found, k, view.scope)


def _look_up(channels: Sequence[Channel], query: str, k: int, view: View) -> Iterator[tuple[Channel, Scored]]:
    """Yield each channel's results. A query that says "last week" also looks in that week, and favours it."""
    scope, depth = view.scope, max(k, MIN_DEPTH)
    period = next(periods(query, view.today), None)
    for channel in channels:
        found = channel.look_up(scope, depth)
        if period:
            within = replace(scope, during=(period.first, period.last))
            found += [(segment, evidence + _PERIOD_LIFT) for segment, evidence in channel.look_up(within, depth)]
        yield channel, found


def _only_result(found: Perceived) -> Sequence[Piece]:
    [(_, result)] = found
    if isinstance(result, MediaError):
        raise result
    return result
