"""Join the channels' evidence into one score for each turn.

Ranks would make the best of a thousand irrelevant notes equal to the one right photo, so scores
are fused instead. Channels that found the same segment add up. Different kinds of segment join
as the sides of a box make its diagonal, so that weak evidence adds little to strong.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from omnimem.base.storage import EncoderRole, Scored, Segment
from omnimem.base.types import Fact

_MAX_MATCHES = 8
_MATCH_SHARE = 0.4  # of the best match's evidence


@dataclass(frozen=True)
class Candidate:
    turn: int
    score: float
    segments: list[Segment]
    facts: list[Fact] = field(default_factory=list)


def fuse(results: Iterable[tuple[EncoderRole, Scored]]) -> list[Candidate]:
    """The turns with any evidence, best first."""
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
