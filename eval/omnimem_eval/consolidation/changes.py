"""Then-and-now questions on facts that change, and unchanged facts that must stay open."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from omnimem.base.types import Filters, Turn
from omnimem.memory import Memory
from omnimem_eval.consolidation.trial import Figure, K, Trial, compared, rows
from omnimem_eval.runs.digests import digest

SHIPPED = Path(__file__).with_name("changes.jsonl")
REVERSALS = SHIPPED.with_name("reversals.jsonl")


class Reversal(BaseModel):
    earlier: str
    later: str
    changed: bool


class Topic(BaseModel):
    """Each turn is a date, a kind, the accepted answers and a text."""

    person: str
    question: str
    turns: list[tuple[date, Literal["states", "repeats", "decoy"], list[str], str]]

    @property
    def versions(self) -> list[tuple[date, list[str], str]]:
        return [(day, answers, text) for day, kind, answers, text in self.turns if kind == "states"]


@dataclass(frozen=True)
class Asked:
    topic: Topic
    filters: Filters
    right: Sequence[str]

    def score(self, reply: str) -> float:
        """The right value, and no other of the topic's."""
        said = {one for _, answers, _ in self.topic.versions for one in answers if one.casefold() in reply.casefold()}
        return float(bool(said) and said <= {*self.right})


def measure(trial: Trial, path: Path, answers: bool) -> list[Figure]:
    scores: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for topics, memory, plain in histories(trial, path):
        for topic in topics:
            for name, is_so in _closures(memory, topic):
                scores[name]["consolidated"].append(float(is_so))
        due = [asked for topic in topics if len(topic.versions) > 1 for asked in questions(topic)] if answers else []
        for number, asked in enumerate(due, start=1):
            for arm, its in {"plain": plain, "consolidated": memory}.items():
                reply = its.ask(asked.topic.question, K, **asked.filters)
                for name in ("then and now", "then" if asked.filters else "now"):
                    scores[f"Right answers, {name}"][arm].append(asked.score(reply.text))
                scores["Wrong answers, then and now"][arm].append(
                    float(not (reply.abstained or asked.score(reply.text)))
                )
            trial.progress(f"Asking {topics[0].person}", number, len(due))
    return [figure for name, arms in scores.items() for figure in compared(name, arms)]


def histories(trial: Trial, path: Path) -> Iterator[tuple[list[Topic], Memory, Memory]]:
    """Each person's topics, with a consolidated memory of them and a plain one.

    For a third of the changed topics, the last version arrives and is consolidated before the earlier ones.
    """
    people = defaultdict(list)
    for topic in rows(path, Topic):
        people[topic.person].append(topic)
    for person, topics in people.items():
        changed = [topic for topic in topics if len(topic.versions) > 1]
        shuffled = random.Random(person).sample(changed, round(len(changed) / 3))
        late = {text for topic in shuffled for _, _, text in topic.versions[:-1]}
        turns = sorted((day, text) for topic in topics for day, _, _, text in topic.turns)
        name = f"changes-{digest(turns)[:12]}"
        with trial.memory(name) as memory, trial.memory(f"{name}-plain") as plain:
            plain.add_many(Turn(text, at=day, id=turn_id(day, text)) for day, text in turns)
            for is_late in (False, True):
                memory.add_many(
                    Turn(text, at=day, id=turn_id(day, text)) for day, text in turns if (text in late) == is_late
                )
                memory.consolidate(progress=trial.progress)
            yield topics, memory, plain


def reversals(trial: Trial) -> list[Figure]:
    """Each pair has a namespace of its own."""
    scores: defaultdict[str, list[float]] = defaultdict(list)
    for pair in rows(REVERSALS, Reversal):
        with trial.memory(f"reversal-{digest(pair.earlier, pair.later)[:12]}") as memory:
            memory.add_many([Turn(pair.earlier, at="2023-01-01", id="1"), Turn(pair.later, at="2024-01-01", id="2")])
            memory.consolidate()
            is_closed = any(fact.valid_to for fact in memory.fact_history("1"))
        scores["Reversed facts closed" if pair.changed else "Look-alikes wrongly closed"].append(float(is_closed))
    return [figure for name, found in scores.items() for figure in compared(name, {"consolidated": found})]


def questions(topic: Topic) -> Iterator[Asked]:
    """Each version is asked for on its last day."""
    for (_, answers, _), (changed, _, _) in pairwise(topic.versions):
        yield Asked(topic, {"as_of": changed - timedelta(days=1)}, answers)
    yield Asked(topic, {}, topic.versions[-1][1])


def turn_id(day: date, text: str) -> str:
    return digest(day, text)[:12]


def _closures(memory: Memory, topic: Topic) -> Iterator[tuple[str, bool]]:
    for place, (day, _, text) in enumerate(topic.versions, start=1):
        id = turn_id(day, text)
        is_closed = any(fact.valid_to for fact in memory.fact_history(id) if fact.turns[0] == id)
        if place < len(topic.versions):
            yield "Changed facts closed", is_closed
        elif place == 1:
            yield "Unchanged facts wrongly closed", is_closed
