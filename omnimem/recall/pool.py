"""The turns that might bear on one question, and the signals that speak for each."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from omnimem.base.storage import EncoderRole, Scored
from omnimem.base.types import Fact
from omnimem.recall.channels import Channel
from omnimem.recall.fusion import Candidate, fuse
from omnimem.recall.query import View
from omnimem.recall.weights import WEIGHTS


@dataclass
class Pool:
    """Every signal depends on the question, and is 0 for a turn that it says nothing about.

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

    @property
    def turns(self) -> Collection[int]:
        return self._turns.keys()

    def admit(self, role: EncoderRole, found: Scored) -> None:
        """Only rows that a channel found within the view's scope come in, so no signal can bypass a filter."""
        self._found[role] += found
        self._turns |= dict.fromkeys(segment.turn for segment, _ in found)

    def note(self, signal: str, values: Iterable[tuple[int, float]]) -> None:
        """Of several values for a turn, the highest stays."""
        noted = self.signals[signal]
        for turn, value in values:
            noted[turn] = max(value, noted.get(turn, 0.0))

    def adjust(self, signal: str, odds: Mapping[int, float]) -> None:
        """Add to turns' log-odds directly. Of several values for a turn, the last stays."""
        self.signals[signal] |= odds
        self._adjusted.append(signal)

    def shares(self, weights: Mapping[str, float] = WEIGHTS) -> dict[int, float]:
        """The odds of each turn against the best, by these signals or by all. Best first; later turns win ties."""
        scores = dict.fromkeys(self._turns, 0.0)
        for signal, weight in {**weights, **dict.fromkeys(self._adjusted, 1.0)}.items():
            for turn, value in self.signals[signal].items():
                if turn in scores:
                    scores[turn] += weight * value
        order = sorted(scores, key=lambda turn: (-round(scores[turn], 3), -turn))
        return {turn: math.exp(min(0.0, scores[turn] - scores[order[0]])) for turn in order}

    def candidates(self, turns: Collection[int]) -> list[Candidate]:
        """These turns, best first, each with the segments by which it was found."""
        rows = [
            (role, sorted((one for one in found if one[0].turn in turns), key=lambda one: one[1]))
            for role, found in self._found.items()
        ]
        segments = {one.turn: one.segments for one in fuse(rows)}
        return [
            Candidate(turn, share, segments.get(turn, []), self.facts.get(turn, []))
            for turn, share in self.shares().items()
            if turn in turns
        ]
