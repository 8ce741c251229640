"""Fuse the channels' evidence into one score for each turn, and make hits of the best.

Ranks would make the best of a thousand irrelevant notes equal to the one right photo, so scores are fused instead.
Channels that found the same segment add up. Different kinds of segment are joined by their Euclidean norm, so that weak
evidence adds little to strong.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from omnimem.base.files import TAG_MARK, match_in
from omnimem.base.storage import EncoderRole, Scope, Scored, Segment, Turns
from omnimem.base.types import Fact, Hit, Match, Record
from omnimem.base.voices import voice_prefix, with_speaker
from omnimem.ingest.segments import speaker_prefix

_MAX_MATCHES = 8
_MATCH_SHARE = 0.4  # of the best match's evidence
_BEGINNING = 1000
_MATCHES_READ = 2


@dataclass(frozen=True)
class Candidate:
    turn: int
    score: float
    segments: list[Segment]
    facts: list[Fact] = field(default_factory=list)


def fuse(results: Iterable[tuple[EncoderRole, Scored]]) -> list[Candidate]:
    """Return the turns with any evidence, best first."""
    totals: defaultdict[tuple[EncoderRole, Segment], float] = defaultdict(float)
    for role, scored in results:
        for segment, evidence in dict(scored).items():
            if evidence > 0:
                totals[role, segment] += evidence
    by_turn: defaultdict[int, list[tuple[EncoderRole, Segment]]] = defaultdict(list)
    for found in sorted(totals, key=lambda found: (-totals[found], found[1].start or 0)):
        by_turn[found[1].turn].append(found)
    candidates = []
    for turn, parts in by_turn.items():
        best = {(role, segment.file is None): totals[role, segment] for role, segment in reversed(parts)}
        strong = [segment for role, segment in parts if totals[role, segment] >= _MATCH_SHARE * totals[parts[0]]]
        candidates.append(Candidate(turn, math.hypot(*best.values()), list(dict.fromkeys(strong))[:_MAX_MATCHES]))
    return sorted(candidates, key=lambda one: (-round(one.score, 4), -one.turn))


def to_hits(turns: Turns, candidates: Sequence[Candidate], k: int, scope: Scope) -> list[Hit]:
    """Return the first `k` candidates whose turns still exist, with their records."""
    hits: list[Hit] = []
    while candidates and len(hits) < k:  # more than once only if turns were forgotten meanwhile
        page, candidates = candidates[: k - len(hits)], candidates[k - len(hits) :]
        records = {entry.key: entry.record for entry in turns.entries(one.turn for one in page)}
        hits += [_hit(one, records[one.turn], scope) for one in page if one.turn in records]
    return hits


def distinct_hits(hits: Iterable[Hit]) -> list[Hit]:
    """Return one hit for each record: the last given, in the place of the first."""
    return [*{hit.record.id: hit for hit in hits}.values()]


def words_of(hit: Hit) -> str:
    """Return the passage of a hit's own words that matched, or else their beginning."""
    return next((match.text for match in hit.matches if not match.media), hit.record.text[:_BEGINNING])


def passage(hit: Hit) -> str:
    """Return what the reranker reads of a hit: its matching words, and what matched of its media's texts."""
    in_media = [match for match in hit.matches if match.media and not match.text.startswith(TAG_MARK)]
    parts = (one.text if one.page else voice_prefix(one.speaker) + one.text[:300] for one in in_media[:_MATCHES_READ])
    text = "\n".join(dict.fromkeys(filter(None, [words_of(hit), *parts])))
    return text and speaker_prefix(hit.record) + text


def _hit(candidate: Candidate, record: Record, scope: Scope) -> Hit:
    return Hit(
        record, candidate.score, [_match(segment, record, scope) for segment in candidate.segments], candidate.facts
    )


def _match(segment: Segment, record: Record, scope: Scope) -> Match:
    if segment.file is not None:
        media = next((item for item in record.media if item.id == segment.file), None)
        return with_speaker(match_in(media, segment.start, segment.end, segment.text))
    # Where only media were asked for, a turn's words stand for the media they came with.
    asked_for = (item for item in record.media if item.modality in scope.modalities and "text" not in scope.modalities)
    return Match(next(asked_for, None), None, None, segment.text.removeprefix(speaker_prefix(record)))
