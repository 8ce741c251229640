"""The candidate turns for one question, the signals that speak for each, and the signals' weights."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from omnimem.base.storage import EncoderRole, Scored, Segment, TurnContext, Turns
from omnimem.base.types import Fact
from omnimem.recall.channels import Channel
from omnimem.recall.hits import Candidate, fuse
from omnimem.recall.query import View

OWN = {
    "meaning": 1.3,
    "meaning of a part": 2.6,
    "keywords": 1.1,
    "keywords of a part": 0.4,
    "meaning in media": 0.8,
    "meaning in media of a part": 0.7,
    "keywords in media": 0.2,
    "perception": 0.9,
    "perception of a part": 1.0,
    "in the period": 0.5,
    "read": 2.5,
    "read as related": 1.5,
}
"""What each signal adds to a turn's log-odds, for those that need no other turn. `scripts/fit_recall.py` fits all."""
WEIGHTS = OWN | {
    "follows": 1.6,
    "precedes": 1.2,
    "follows by two": 1.4,
    "precedes by two": 0.6,
    "replies": 1.8,
    "conversation": 1.9,
    "speaker": 2.1,
    "in or soon after it": 0.9,
    "shares a name": 3.9,
    "shares words": 2.4,
}
"""Fitted for the default models, which others are calibrated to. Sound takes the weights of pictures, unmeasured."""


@dataclass
class Pool:
    """The candidates for a question. A signal is 0 for a turn that it says nothing about.

    `speakers` are those whom the question names, and `channels` those of the whole question.
    """

    question: str
    speakers: Collection[str]
    view: View
    channels: Sequence[Channel] = ()
    facts: dict[int, list[Fact]] = field(default_factory=dict)
    signals: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    _found: dict[EncoderRole, Scored] = field(default_factory=lambda: defaultdict(list))
    _turns: dict[int, None] = field(default_factory=dict)
    _adjusted: list[str] = field(default_factory=list)
    _contexts: dict[int, TurnContext] = field(default_factory=dict)

    @property
    def turns(self) -> Collection[int]:
        return self._turns.keys()

    def admit(self, role: EncoderRole, found: Scored) -> None:
        """Add the turns of these rows, which a channel found within the view's scope: no signal can bypass a filter."""
        self._found[role] += found
        self._turns |= dict.fromkeys(segment.turn for segment, _ in found)

    def contexts(self, turns: Turns) -> Mapping[int, TurnContext]:
        """Return the context of each turn. None is read twice."""
        self._contexts |= turns.contexts(self._turns.keys() - self._contexts.keys())
        return self._contexts

    def note(self, signal: str, values: Iterable[tuple[int, float]]) -> None:
        """Record a signal's values by turn. Of several values for a turn, the highest stays."""
        noted = self.signals[signal]
        for turn, value in values:
            noted[turn] = max(value, noted.get(turn, 0.0))

    def adjust(self, signal: str, odds: Mapping[int, float]) -> None:
        """Add to turns' log-odds directly. Of several values for a turn, the last stays."""
        self.signals[signal] |= odds
        self._adjusted.append(signal)

    def shares(self, weights: Mapping[str, float] = WEIGHTS) -> dict[int, float]:
        """Return each turn's odds against the best, by these weights. Best first; later turns win ties."""
        scores = dict.fromkeys(self._turns, 0.0)
        for signal, weight in {**weights, **dict.fromkeys(self._adjusted, 1.0)}.items():
            for turn, value in self.signals[signal].items():
                if turn in scores:
                    scores[turn] += weight * value
        order = sorted(scores, key=lambda turn: (-round(scores[turn], 3), -turn))
        return {turn: math.exp(min(0.0, scores[turn] - scores[order[0]])) for turn in order}

    def segments(self, turns: Collection[int]) -> dict[int, list[Segment]]:
        """Return the segments by which these turns were found, the strongest first."""
        rows = [
            (role, sorted((one for one in found if one[0].turn in turns), key=lambda one: one[1]))
            for role, found in self._found.items()
        ]
        return {one.turn: one.segments for one in fuse(rows)}

    def candidates(self, turns: Collection[int]) -> list[Candidate]:
        """Return these turns, best first, each with its segments."""
        segments = self.segments(turns)
        return [
            Candidate(turn, share, segments.get(turn, []), self.facts.get(turn, []))
            for turn, share in self.shares().items()
            if turn in turns
        ]


def admit_turns(pool: Pool, turns: Iterable[int]) -> None:
    """Bring in those of the turns that the view allows."""
    if strangers := sorted({*turns}.difference(pool.turns)):
        for channel in pool.channels:
            if not channel.by_keyword:
                pool.admit(channel.role, channel.look_up(replace(pool.view.scope, turns=strangers), len(strangers)))
