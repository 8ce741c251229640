"""Then-and-now questions on facts that change, and unchanged facts that must stay open."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from omnimem.errors import InputError
from omnimem.memory import Memory
from omnimem.sources.text import read_lines
from omnimem.types import Filters, Turn
from omnimem_eval.consolidation.trial import Figure, Trial, answered, compared, recalled
from omnimem_eval.runs.digests import digest

SHIPPED = Path(__file__).with_name("changes.jsonl")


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
    for topics, memory in histories(trial, path):
        for topic in topics:
            for name, is_so in _closures(memory, topic):
                scores[name]["consolidated"].append(float(is_so))
        due = [asked for topic in topics if len(topic.versions) > 1 for asked in questions(topic)] if answers else []
        for number, asked in enumerate(due, start=1):
            for arm in ("plain", "consolidated"):
                found = recalled(memory, [asked.topic.question], asked.filters, arm == "consolidated")
                [reply] = answered(memory, [asked.topic.question], found, asked.filters)
                for name in ("then and now", "then" if asked.filters else "now"):
                    scores[f"Right answers, {name}"][arm].append(asked.score(reply))
            trial.progress(f"Asking {topics[0].person}", number, len(due))
    return [figure for name, arms in scores.items() for figure in compared(name, arms)]


def histories(trial: Trial, path: Path) -> Iterator[tuple[list[Topic], Memory]]:
    """For a third of the changed topics, the last version arrives and is consolidated before the earlier ones."""
    people = defaultdict(list)
    for number, line in enumerate(read_lines(path), start=1):
        try:
            for topic in [Topic.model_validate_json(line)] if line.strip() else ():
                people[topic.person].append(topic)
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {error.errors()[0]['msg']}. See docs/knowledge.md.") from error
    for person, topics in people.items():
        changed = [topic for topic in topics if len(topic.versions) > 1]
        shuffled = random.Random(person).sample(changed, round(len(changed) / 3))
        late = {text for topic in shuffled for _, _, text in topic.versions[:-1]}
        turns = sorted((day, text) for topic in topics for day, _, _, text in topic.turns)
        with trial.memory(f"changes-{digest(turns)[:12]}") as memory:
            for is_late in (False, True):
                memory.add_many(
                    Turn(text, at=day, id=turn_id(day, text)) for day, text in turns if (text in late) == is_late
                )
                memory.consolidate(progress=trial.progress)
            yield topics, memory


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
