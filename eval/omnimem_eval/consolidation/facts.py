"""Consolidation on model-labelled sets: facts that change, reversals, and standing facts for the profile."""

import random
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import groupby, pairwise
from pathlib import Path
from typing import Literal, TypeVar

from more_itertools import map_reduce
from pydantic import BaseModel

from omnimem import Memory, Turn
from omnimem.sources import jsonl
from omnimem_eval.benchmarks.parsing import checked
from omnimem_eval.calls import digest
from omnimem_eval.consolidation.trial import K, Score, Trial

Row = TypeVar("Row")

CHANGES, REVERSALS, PROFILES = (
    Path(__file__).with_name(f"{one}.jsonl") for one in ("changes", "reversals", "profiles")
)

_IN_THE_PROFILE = {
    "standing": "Standing facts in the profile",
    "passing": "Passing remarks in the profile",
    "none": "Other words in the profile",
}


class Topic(BaseModel):
    """Each turn is a date, a kind, the accepted answers and a text."""

    person: str
    question: str
    turns: list[tuple[date, Literal["states", "repeats", "decoy"], list[str], str]]

    @property
    def versions(self) -> list[tuple[date, list[str], str]]:
        return [(day, answers, text) for day, kind, answers, text in self.turns if kind == "states"]

    def asked_days(self) -> Iterator[tuple[date | None, list[str]]]:
        """Yield the day on which each version is asked for, with its answers: its last day, or None for today."""
        for (_, answers, _), (changed, _, _) in pairwise(self.versions):
            yield changed - timedelta(days=1), answers
        yield None, self.versions[-1][1]

    def is_right(self, reply: str, accepted: Sequence[str]) -> bool:
        """Return whether a reply has an accepted value, and no other of the topic's."""
        said = {one for _, answers, _ in self.versions for one in answers if one.casefold() in reply.casefold()}
        return bool(said) and said <= {*accepted}


class Reversal(BaseModel):
    earlier: str
    later: str
    changed: bool


class Message(BaseModel):
    """An "idle" one is not stored, but asked."""

    person: str
    kind: Literal["standing", "passing", "none", "idle"]
    text: str
    at: date | None = None
    speaker: str | None = None
    requests: list[str] = []

    @property
    def id(self) -> str:
        return _turn_id(self.at, self.text)


def changes(trial: Trial, path: Path | None, answers: bool) -> Iterator[Score]:
    """Then-and-now questions on facts that change, and unchanged facts that must stay open.

    For a third of the changed topics, the last version arrives and is consolidated before the earlier ones.
    """
    for person, topics in map_reduce(_rows(path or CHANGES, Topic), lambda topic: topic.person).items():
        changed = [topic for topic in topics if len(topic.versions) > 1]
        shuffled = random.Random(person).sample(changed, round(len(changed) / 3))
        late = {text for topic in shuffled for _, _, text in topic.versions[:-1]}
        said = sorted((day, text) for topic in topics for day, _, _, text in topic.turns)
        turns, name = [Turn(text, at=day, id=_turn_id(day, text)) for day, text in said], f"changes-{digest(said)[:12]}"
        with trial.memory(name) as memory, trial.memory(f"{name}-plain") as plain:
            plain.add_many(turns)
            for is_late in (False, True):
                memory.add_many(turn for turn in turns if (turn.text in late) == is_late)
                memory.consolidate(progress=trial.progress)
            for topic in topics:
                yield from _closures(memory, topic)
            for number, topic in enumerate(changed if answers else [], start=1):
                yield from _answers({"plain": plain, "consolidated": memory}, topic)
                trial.progress(f"Asking {person}", number, len(changed))


def reversals(trial: Trial) -> Iterator[Score]:
    """Statements that a later one reverses or only seems to. Each pair has a namespace of its own."""
    for pair in _rows(REVERSALS, Reversal):
        with trial.memory(f"reversal-{digest(pair.earlier, pair.later)[:12]}") as memory:
            memory.add_many([Turn(pair.earlier, at="2023-01-01", id="1"), Turn(pair.later, at="2024-01-01", id="2")])
            memory.consolidate()
            is_closed = any(fact.valid_to for fact in memory.fact_history("1"))
        yield Score("Reversed facts closed" if pair.changed else "Look-alikes wrongly closed", is_closed)


def profiles(trial: Trial) -> Iterator[Score]:
    """Standing facts that must reach the context of a request with no word in common, and what must stay out."""
    for person, group in groupby(_rows(PROFILES, Message), lambda one: one.person):
        messages = list(group)
        stored = [one for one in messages if one.kind != "idle"]
        with trial.memory(f"profile-{digest([one.id for one in stored])[:12]}") as memory:
            memory.add_many(Turn(one.text, at=one.at, speaker=one.speaker, id=one.id) for one in stored)
            memory.consolidate(progress=trial.progress)
            listed = {fact.turns[0] for fact in memory.profile().facts}
            for number, one in enumerate(messages, start=1):
                if one.kind == "idle":
                    yield Score("Idle messages given a profile", bool(memory.context(one.text).profile))
                else:
                    yield Score(_IN_THE_PROFILE[one.kind], one.id in listed)
                for context in map(memory.context, one.requests):
                    carried = {*(fact.turns[0] for fact in context.profile), *(hit.record.id for hit in context.hits)}
                    yield Score("Standing facts that reach a request", one.id in carried)
                    yield Score("Facts carried for a request", len(context.profile))
                trial.progress(f"Asking {person}", number, len(messages))


def _closures(memory: Memory, topic: Topic) -> Iterator[Score]:
    for place, (day, _, text) in enumerate(topic.versions, start=1):
        id = _turn_id(day, text)
        is_closed = any(fact.valid_to for fact in memory.fact_history(id) if fact.turns[0] == id)
        if place < len(topic.versions):
            yield Score("Changed facts closed", is_closed)
        elif place == 1:
            yield Score("Unchanged facts wrongly closed", is_closed)


def _answers(arms: dict[str, Memory], topic: Topic) -> Iterator[Score]:
    for day, accepted in topic.asked_days():
        for arm, memory in arms.items():
            reply = memory.ask(topic.question, K, as_of=day)
            is_right = topic.is_right(reply.text, accepted)
            yield Score("Right answers, then and now", is_right, arm)
            yield Score(f"Right answers, {'then' if day else 'now'}", is_right, arm)
            yield Score("Wrong answers, then and now", not (is_right or reply.abstained), arm)


def _rows(path: Path, shape: type[Row]) -> list[Row]:
    return [checked(shape, fields, place) for place, fields in jsonl.objects(path)]


def _turn_id(day: date | None, text: str) -> str:
    return digest(day, text)[:12]
