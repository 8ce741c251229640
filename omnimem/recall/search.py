"""One pass over every channel, filtered before ranking."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from omnimem.ingest.rows import signature
from omnimem.knowledge.ageing import LOWERED
from omnimem.periods import periods
from omnimem.recall.channels import Channel, word_channels
from omnimem.recall.examples import from_example
from omnimem.recall.fusion import Candidate, fuse
from omnimem.recall.query import View
from omnimem.storage import EncoderRole, Scope, Scored, Segment
from omnimem.types import Attachment, Hit, Match, Record
from omnimem.workspace import Workspace

MIN_DEPTH = 50
_PERIOD_LIFT = 0.5
_BEGINNING = 1000


def search(workspace: Workspace, queries: Sequence[str], k: int, view: View) -> list[list[Hit]]:
    """A query without words finds nothing."""
    worded = iter(word_channels(workspace, [query for query in queries if query.strip()], view.scope))
    return [_rank(workspace, next(worded), query, k, view) if query.strip() else [] for query in queries]


def search_by_example(
    workspace: Workspace, query: str, examples: Sequence[Attachment], k: int, view: View
) -> list[Hit]:
    perceived = [from_example(workspace, example, view.scope) for example in examples]
    words = [text for text in (query, *(said for _, said in perceived)) if text.strip()]
    groups = [*(found for found, _ in perceived), *word_channels(workspace, words, view.scope)]
    return _rank(workspace, [channel for group in groups for channel in group], query, k, view)


def to_hits(workspace: Workspace, candidates: Sequence[Candidate], k: int, scope: Scope) -> list[Hit]:
    hits: list[Hit] = []
    while candidates and len(hits) < k:  # more than once only if turns were forgotten meanwhile
        page, candidates = candidates[: k - len(hits)], candidates[k - len(hits) :]
        records = {entry.key: entry.record for entry in workspace.turns.entries(one.turn for one in page)}
        hits += [_hit(one, records[one.turn], scope) for one in page if one.turn in records]
    return hits


def words_of(hit: Hit) -> str:
    """The passage of a hit's own words that matched, or else their beginning."""
    return next((match.text for match in hit.matches if not match.media), hit.record.text[:_BEGINNING])


def _rank(workspace: Workspace, channels: Sequence[Channel], query: str, k: int, view: View) -> list[Hit]:
    found = fuse(_look_up(channels, query, max(k, MIN_DEPTH), view))
    if workspace.config.knowledge.ageing and (tiers := workspace.usage.tiers(one.turn for one in found)):
        aged = (replace(one, score=one.score * (1 - LOWERED[tiers.get(one.turn, "short")] / 3)) for one in found)
        found = sorted(aged, key=lambda one: -round(one.score, 4))
    return to_hits(workspace, found, k, view.scope)


def _look_up(channels: Sequence[Channel], query: str, depth: int, view: View) -> Iterator[tuple[EncoderRole, Scored]]:
    """A query that says "last week" also looks in that week alone, and favours what it finds there."""
    scope = view.scope
    period = next(periods(query, view.today), None)
    for channel in channels:
        found = channel.look_up(scope, depth)
        if period:
            within = replace(scope, during=(period.first, period.last))
            found += [(segment, evidence + _PERIOD_LIFT) for segment, evidence in channel.look_up(within, depth)]
        yield channel.role, found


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
    return Match(next(asked_for, None), None, None, segment.text.removeprefix(signature(record)))
