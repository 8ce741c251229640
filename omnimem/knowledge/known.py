"""A namespace's facts, held in memory, and when each was true."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import TypeAlias

import numpy as np

from omnimem.knowledge.lens import gists, space_of
from omnimem.knowledge.storage import Digest, Statement, Verdict
from omnimem.knowledge.wording import names, values
from omnimem.protocols import Vectors
from omnimem.workspace import Workspace

SURE, SAME = 0.5, 0.8
"""The chances at which one fact is taken to replace another, and to repeat it."""

Visible: TypeAlias = Callable[[int], bool]

_RIVAL = 0.8


def anything(fact: int) -> bool:
    return True


class Known:
    """Facts go by their place in `statements`, which is in order of event time."""

    def __init__(self, statements: Iterable[Statement], verdicts: Iterable[Verdict], digests: Sequence[Digest]) -> None:
        self.statements = sorted(statements, key=lambda one: (one.claim.since, one.turn))
        self.digests = digests
        self.places = {one.id: place for place, one in enumerate(self.statements)}
        self.of_turn: dict[int, list[int]] = {}
        for place, one in enumerate(self.statements):
            self.of_turn.setdefault(one.turn, []).append(place)
        self.verdicts = {
            (self.places[one.earlier], self.places[one.later]): one
            for one in verdicts
            if one.earlier in self.places and one.later in self.places  # or it was settled between the two reads
        }
        self._replacers: defaultdict[int, list[int]] = defaultdict(list)
        self._twins: defaultdict[int, list[int]] = defaultdict(list)
        self._linked: defaultdict[int, list[int]] = defaultdict(list)
        self._suspects: defaultdict[int, list[int]] = defaultdict(list)
        for later, pairs in groupby(sorted(self.verdicts, key=lambda pair: pair[::-1]), key=lambda pair: pair[1]):
            self._link(later, {earlier: self.verdicts[earlier, later] for earlier, _ in pairs})

    def _link(self, later: int, verdicts: Mapping[int, Verdict]) -> None:
        """A change is of one thing. If that had changed already, it is of the version that stood by then too."""
        least = max(SURE, _RIVAL * max(one.replaces for one in verdicts.values()))
        replaced = {earlier for earlier, one in verdicts.items() if one.replaces >= least}
        successors = {one for earlier in replaced for one in self._replacers.get(earlier, ())}
        replaced |= {one for one in successors if self._differ(one, later)}
        for earlier in sorted({*verdicts, *replaced}):
            if earlier in replaced:
                self._replacers[earlier].append(later)
            elif verdicts[earlier].repeats >= SAME:
                self._twins[earlier].append(later)
                self._twins[later].append(earlier)
            else:
                self._suspects[earlier].append(later)
                continue
            self._linked[earlier].append(later)
            self._linked[later].append(earlier)

    def _differ(self, fact: int, other: int) -> bool:
        """Whether they are of two turns, and give values of which none is shared."""
        first, second = self.statements[fact], self.statements[other]
        old, new = values(first.claim.words), values(second.claim.words)
        return first.turn != second.turn and bool(old and new) and old.isdisjoint(new)

    @cached_property
    def gists(self) -> Vectors:
        """A row for each fact; zeros for one that awaits encoding."""
        return stacked([one.vector for one in self.statements])

    @cached_property
    def _authors(self) -> set[str]:
        return {one.claim.speaker for one in self.statements if one.claim.passed_on and one.claim.speaker}

    def authors_in(self, question: str) -> set[str]:
        """Of those whose words were passed on, the ones that it names. "The Guardian" is not named by "the"."""
        named = {word for name in names(question) for word in name.split()}
        whole = {one for one in self._authors if one in question}
        whole = {one for one in whole if re.search(rf"(?<!\w){re.escape(one)}(?!\w)", question)}
        return whole | {one for one in self._authors if one.split()[0] in named}

    def since(self, fact: int) -> datetime:
        return self.statements[fact].claim.since

    def closer(self, fact: int, visible: Visible = anything) -> int | None:
        """The first later fact that replaces this one, or one that says the same."""
        same = [fact, *filter(visible, self.twins(fact))]
        found = (one for twin in same for one in self._replacers.get(twin, ()) if one > fact and one not in same)
        return min(filter(visible, found), default=None)

    def replaces(self, later: int, earlier: int) -> bool:
        return later in self._replacers.get(earlier, ())

    def suspects(self, fact: int) -> list[int]:
        """The later facts that were not quite taken to replace it, the likeliest first."""
        return sorted(self._suspects.get(fact, ()), key=lambda later: -self.verdicts[fact, later].replaces)

    def twins(self, fact: int) -> list[int]:
        return self._twins.get(fact, [])

    def chain(self, fact: int) -> list[int]:
        """Every version and repetition of a fact, oldest first."""
        found, waiting = {fact}, [fact]
        while waiting:
            waiting += (new := {*self._linked.get(waiting.pop(), ())} - found)
            found |= new
        return sorted(found)

    def closed(self) -> set[str]:
        return {self.statements[fact].id for fact in self._linked if self.closer(fact) is not None}


def known_in(workspace: Workspace) -> Known:
    """Read again whenever the catalogue's have changed."""
    if (stamp := workspace.knowledge.stamp()) is None:
        workspace.memo.pop("known", None)
        return Known([], [], [])
    kept: tuple[object, Known] | None = workspace.memo.get("known")
    if kept is None or kept[0] != stamp:
        store, space = workspace.knowledge, space_of(workspace)
        workspace.memo["known"] = kept = stamp, Known(store.statements(space), store.verdicts(), store.digests(space))
    return kept[1]


def stacked(views: Sequence[Vectors | None]) -> Vectors:
    rows = [None if view is None or not view.size else gists(view) for view in views]
    blank = np.zeros(max((len(row) for row in rows if row is not None), default=0), dtype=np.float32)
    return np.array([blank if row is None else row for row in rows], dtype=np.float32).reshape(len(rows), len(blank))
