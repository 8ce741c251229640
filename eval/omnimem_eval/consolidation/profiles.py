"""Standing facts that must reach the context of a request with no word in common, and what must stay out."""

from collections import defaultdict
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from omnimem.base.types import Turn
from omnimem_eval.consolidation.trial import Figure, Trial, compared, rows
from omnimem_eval.runs.digests import digest

SHIPPED = Path(__file__).with_name("profiles.jsonl")

_IN_THE_PROFILE = {
    "standing": "Standing facts in the profile",
    "passing": "Passing remarks in the profile",
    "none": "Other words in the profile",
}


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
        return digest(self.at, self.text)[:12]


def measure(trial: Trial, path: Path) -> list[Figure]:
    scores: defaultdict[str, list[float]] = defaultdict(list)
    for person, group in groupby(rows(path, Message), lambda one: one.person):
        messages = list(group)
        stored = [one for one in messages if one.kind != "idle"]
        with trial.memory(f"profile-{digest([one.id for one in stored])[:12]}") as memory:
            memory.add_many(Turn(one.text, at=one.at, speaker=one.speaker, id=one.id) for one in stored)
            memory.consolidate(progress=trial.progress)
            listed = {fact.turns[0] for fact in memory.profile().facts}
            for number, one in enumerate(messages, start=1):
                if one.kind == "idle":
                    scores["Idle messages given a profile"].append(float(bool(memory.context(one.text).profile)))
                else:
                    scores[_IN_THE_PROFILE[one.kind]].append(float(one.id in listed))
                for context in map(memory.context, one.requests):
                    carried = {*(fact.turns[0] for fact in context.profile), *(hit.record.id for hit in context.hits)}
                    scores["Standing facts that reach a request"].append(float(one.id in carried))
                    scores["Facts carried for a request"].append(len(context.profile))
                trial.progress(f"Asking {person}", number, len(messages))
    return [figure for name in sorted(scores) for figure in compared(name, {"consolidated": scores[name]})]
