"""A namespace's facts, held in memory, and when each was true."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import TypeAlias

import numpy as np

from omnimem.knowledge.lens import gists, space_of
from omnimem.knowledge.storage import Digest, Statement, Verdict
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
        best: defaultdict[int, float] = defaultdict(float)
        for (_, later), verdict in self.verdicts.items():
            best[later] = max(best[later], verdict.replaces)
        self._replacers: defaultdict[int, list[int]] = defaultdict(list)
        self._twins: defaultdict[int, list[int]] = defaultdict(list)
        self._linked: defaultdict[int, list[int]] = defaultdict(list)
        for (earlier, later), verdict in self.verdicts.items():
            if verdict.replaces >= max(SURE, _RIVAL * best[later]):  # a change is of one thing
                self._replacers[earlier].append(later)
            elif verdict.repeats >= SAME:
                self._twins[earlier].append(later)
                self._twins[later].append(earlier)
            else:
                continue
            self._linked[earlier].append(later)
            self._linked[later].append(earlier)

    @cached_property
    def gists(self) -> Vectors:
        """A row for each fact; zeros for one that awaits encoding."""
        return stacked([one.vector for one in self.statements])

    def since(self, fact: int) -> datetime:
        return self.statements[fact].claim.since

    def closer(self, fact: int, visible: Visible = anything) -> int | None:
        """The first later fact that replaces this one, or one that says the same."""
        same = [fact, *filter(visible, self.twins(fact))]
        found = (one for twin in same for one in self._replacers.get(twin, ()) if one > fact and one not in same)
        return min(filter(visible, found), default=None)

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
