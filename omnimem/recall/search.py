"""One pass over every channel, filtered before ranking."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from omnimem.base.captions import TAG_MARK
from omnimem.base.periods import periods
from omnimem.base.storage import Scope, Scored, Segment, Segments, Turns
from omnimem.base.types import Attachment, Hit, Match, Record
from omnimem.ingest.segments import speaker_prefix
from omnimem.knowledge.ageing import LOWERED
from omnimem.recall.calibration import NO_RELATION, beyond_chance
from omnimem.recall.channels import Channel, word_channels
from omnimem.recall.examples import borrowed, from_example
from omnimem.recall.fusion import Candidate, fuse
from omnimem.recall.query import View
from omnimem.runtime.config import Config
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

MIN_DEPTH = 50
_PERIOD_LIFT = 0.5
_BEGINNING = 1000
_MATCHES_READ = 2
_JUDGED_HITS = 5
_SURE_BY_KEYWORD, _SURE_BY_MEANING = 1.1, 1.25


def search(tables: Tables, models: Models, queries: Sequence[str], k: int, view: View) -> list[list[Hit]]:
    """A query without words finds nothing, and nor does one for something that is not there."""
    worded = iter(word_channels(tables, models, [query for query in queries if query.strip()], view.scope))
    return [_search(tables, models, next(worded), query, k, view) if query.strip() else [] for query in queries]


def search_by_example(
    tables: Tables, models: Models, decoder: DecodePool, query: str, examples: Sequence[Attachment], k: int, view: View
) -> list[Hit]:
    perceived = []
    for example in examples:
        with borrowed(tables.store, decoder, example) as file:
            perceived.append(from_example(tables.segments, models, decoder, file, view.scope))
    words = [text for text in (query, *(said for _, said in perceived)) if text.strip()]
    groups = [*(found for found, _ in perceived), *word_channels(tables, models, words, view.scope)]
    return rank(tables, models.config, [channel for group in groups for channel in group], query, k, view)


def to_hits(turns: Turns, candidates: Sequence[Candidate], k: int, scope: Scope) -> list[Hit]:
    hits: list[Hit] = []
    while candidates and len(hits) < k:  # more than once only if turns were forgotten meanwhile
        page, candidates = candidates[: k - len(hits)], candidates[k - len(hits) :]
        records = {entry.key: entry.record for entry in turns.entries(one.turn for one in page)}
        hits += [_hit(one, records[one.turn], scope) for one in page if one.turn in records]
    return hits


def words_of(hit: Hit) -> str:
    """The passage of a hit's own words that matched, or else their beginning."""
    return next((match.text for match in hit.matches if not match.media), hit.record.text[:_BEGINNING])


def passage(hit: Hit) -> str:
    """A hit's words, or the passage of them that matched, and what matched of its media's texts."""
    in_media = [match.text for match in hit.matches if match.media and not match.text.startswith(TAG_MARK)]
    text = "\n".join(dict.fromkeys(filter(None, [words_of(hit), *(one[:300] for one in in_media[:_MATCHES_READ])])))
    return text and speaker_prefix(hit.record) + text


def rank(tables: Tables, config: Config, channels: Sequence[Channel], query: str, k: int, view: View) -> list[Hit]:
    return _best(tables, config, [*_look_up(channels, query, k, view)], k, view)


def _search(tables: Tables, models: Models, channels: Sequence[Channel], query: str, k: int, view: View) -> list[Hit]:
    """Something is always nearest. Unless a channel is sure of it, the reranker must find one of the best related."""
    results = [*_look_up(channels, query, k, view)]
    is_sure = any(
        found and max(value for _, value in found) > _sure_from(tables.segments, one) for one, found in results
    )
    if is_sure or any(periods(query, view.today)) or not models.enabled("reranker"):
        return _best(tables, models.config, results, k, view)
    hits = _best(tables, models.config, results, max(k, _JUDGED_HITS), view)
    texts = [text for hit in hits[:_JUDGED_HITS] if (text := passage(hit))]
    if any(all(word in text.casefold() for word in query.casefold().split()) for text in texts):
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
    """A query that says "last week" also looks in that week alone, and favours what it finds there."""
    scope, depth = view.scope, max(k, MIN_DEPTH)
    period = next(periods(query, view.today), None)
    for channel in channels:
        found = channel.look_up(scope, depth)
        if period:
            within = replace(scope, during=(period.first, period.last))
            found += [(segment, evidence + _PERIOD_LIFT) for segment, evidence in channel.look_up(within, depth)]
        yield channel, found


def _hit(candidate: Candidate, record: Record, scope: Scope) -> Hit:
    return Hit(
        record, candidate.score, [_match(segment, record, scope) for segment in candidate.segments], candidate.facts
    )


def _match(segment: Segment, record: Record, scope: Scope) -> Match:
    if segment.file is not None:
        media = next((item for item in record.media if item.id == segment.file), None)
        return Match(media, segment.start, segment.end, segment.text)
    # Where only media were asked for, a turn's words stand for the media they came with.
    asked_for = (item for item in record.media if item.modality in scope.modalities and "text" not in scope.modalities)
    return Match(next(asked_for, None), None, None, segment.text.removeprefix(speaker_prefix(record)))
