"""Some facts with all their versions, and when each was true."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import TypeAlias

from omnimem.base.knowledge_storage import Knowledge, Outline, StoredFact, Verdict
from omnimem.base.types import Fact
from omnimem.knowledge.words import values

Visible: TypeAlias = Callable[[int], bool]


def anything(fact: int) -> bool:
    return True


class FactVersions:
    """Which facts replace or repeat which. Methods take and return places in `facts`, which is oldest first."""

    def __init__(self, facts: Iterable[StoredFact], verdicts: Iterable[Verdict]) -> None:
        self.facts = sorted(facts, key=in_time)
        self.places = {one.id: place for place, one in enumerate(self.facts)}
        self.of_turn: dict[int, list[int]] = {}
        for place, one in enumerate(self.facts):
            self.of_turn.setdefault(one.turn, []).append(place)
        self.verdicts = list(verdicts)
        self._replacers: defaultdict[int, list[int]] = defaultdict(list)
        self._repetitions: defaultdict[int, list[int]] = defaultdict(list)
        self._linked: defaultdict[int, list[int]] = defaultdict(list)
        for later, earlier, replaces in sorted(
            (self.places[one.later], self.places[one.earlier], one.replaces) for one in self.verdicts
        ):
            self._link(earlier, later, replaces)

    def _link(self, earlier: int, later: int, replaces: bool) -> None:
        """What replaces a fact also replaces any earlier replacement of it that gives another value."""
        successors = [one for one in self._replacers.get(earlier, ()) if replaces and self._differ(one, later)]
        for one in (earlier, *successors):
            (self._replacers if replaces else self._repetitions)[one].append(later)
            self._linked[one].append(later)
            self._linked[later].append(one)
        if not replaces:
            self._repetitions[later].append(earlier)

    def _differ(self, fact: int, other: int) -> bool:
        """Whether they are of two turns, and give values of which none is shared."""
        first, second = self.facts[fact], self.facts[other]
        old, new = values(first.content.words), values(second.content.words)
        return first.turn != second.turn and bool(old and new) and old.isdisjoint(new)

    def since(self, fact: int) -> datetime:
        return self.facts[fact].content.since

    def replaced_by(self, fact: int, visible: Visible = anything) -> int | None:
        """Return the first later fact that replaces this one or a repetition of it, or None if it still holds."""
        same = [fact, *filter(visible, self.repetitions(fact))]
        found = (one for twin in same for one in self._replacers.get(twin, ()) if one > fact and one not in same)
        return min(filter(visible, found), default=None)

    def latest(self, fact: int, visible: Visible = anything) -> int:
        while (replaced_by := self.replaced_by(fact, visible)) is not None:
            fact = replaced_by
        return fact

    def repetitions(self, fact: int) -> list[int]:
        return self._repetitions.get(fact, [])

    def chain(self, fact: int) -> list[int]:
        """Return every version and repetition of a fact, oldest first."""
        found, waiting = {fact}, [fact]
        while waiting:
            waiting += (new := {*self._linked.get(waiting.pop(), ())} - found)
            found |= new
        return sorted(found)

    def holds(self, fact: int, moment: datetime, visible: Visible = anything) -> bool:
        replaced_by = self.replaced_by(fact, visible)
        return self.since(fact) <= moment and (replaced_by is None or moment < self.since(replaced_by))

    def closed(self) -> set[str]:
        return {self.facts[fact].id for fact in self._linked if self.replaced_by(fact) is not None}


def in_time(fact: StoredFact) -> tuple[datetime, int]:
    return fact.content.since, fact.turn


def versions_of(knowledge: Knowledge, ids: Iterable[str]) -> FactVersions:
    """Load these facts with all their versions."""
    return FactVersions(*knowledge.versions(ids))


def versions_in(knowledge: Knowledge, turns: Iterable[int]) -> FactVersions:
    """Load the facts of these turns with all their versions."""
    return versions_of(knowledge, [one.id for one in knowledge.facts(turns)])


def to_facts(
    knowledge: Knowledge, known: FactVersions, facts: Iterable[int], visible: Visible = anything
) -> dict[int, Fact]:
    """Return the public `Fact` for each place, in order. One whose turns have just been forgotten is left out."""
    closers = {fact: known.replaced_by(fact, visible) for fact in facts}
    involved = {fact: [known.facts[one] for one in (fact, by) if one is not None] for fact, by in closers.items()}
    keys = {fact: {key for one in both for key in (one.turn, one.context) if key} for fact, both in involved.items()}
    outlines = knowledge.outlines(set().union(*keys.values()))
    return {fact: _fact(known, fact, by, outlines) for fact, by in closers.items() if keys[fact] <= outlines.keys()}


def _fact(known: FactVersions, fact: int, replaced_by: int | None, outlines: Mapping[int, Outline]) -> Fact:
    stored, content = known.facts[fact], known.facts[fact].content
    learned, changed = (
        outlines[stored.turn].learned,
        None if replaced_by is None else outlines[known.facts[replaced_by].turn],
    )
    return Fact(
        stored.id,
        content.text,
        content.kind,
        content.speaker,
        valid_from=content.since,
        valid_to=None if replaced_by is None else known.since(replaced_by),
        learned_at=learned,
        turns=[outlines[key].id for key in (stored.turn, stored.context) if key],
        media=content.file,
        start=content.start,
        end=content.end,
        closed_by=changed.id if changed else None,
        closed_at=max(learned, changed.learned) if changed else None,
        undated=_is_undated(stored, outlines),
        undated_end=replaced_by is not None and _is_undated(known.facts[replaced_by], outlines),
    )


def _is_undated(fact: StoredFact, outlines: Mapping[int, Outline]) -> bool:
    return fact.content.undated and fact.content.since == outlines[fact.turn].at
