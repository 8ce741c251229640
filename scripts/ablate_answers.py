"""Measure the embedded answerer with each operator switched off. docs/results.md has the results.

python scripts/ablate_answers.py DATA STORE

Only the questions that an operator takes are counted. The last line is for a small model-written history,
because neither benchmark asks what held before or after an event.
"""

import sys
from collections import defaultdict
from contextlib import AbstractContextManager
from tempfile import TemporaryDirectory
from unittest.mock import patch

from fit_answers import score
from fitting import histories

from omnimem import Memory, Turn
from omnimem.answer import embedded, operators
from omnimem.answer.ask import answer
from omnimem.answer.intents import Intent, intents
from omnimem.workspace import Workspace

KINDS = {
    "dates and differences": ("date", "difference", "elapsed"),
    "claim checking": ("conflict", "confirm"),
    "storyline": ("summary",),
    "first and latest": ("first", "latest"),
}
CHANGES = [  # what is asked, how it is told, its value before and after, the event, and how that is asked
    ("What car did I drive", "I drive a {}.", "Skoda", "Volvo", "I had an accident on the motorway.", "the accident"),
    ("Where did I buy bread", "I buy my bread at {}.", "Mallory's", "Finch's", "We moved house today.", "the move"),
    ("Which sport did I play", "I play {} on Sundays.", "squash", "golf", "Had my knee operation.", "the operation"),
    ("Who was my dentist", "My dentist is {}.", "Dr Okafor", "Dr Lindqvist", "I retired today.", "I retired"),
    ("What did I drink at breakfast", "I drink {} at breakfast.", "coffee", "cocoa", "Ran a marathon.", "the marathon"),
    ("Where did I work", "I work at {}.", "the library", "the museum", "Our wedding was today.", "the wedding"),
]


def as_facts(kinds: tuple[str, ...]) -> AbstractContextManager:
    def blind(workspace: Workspace, questions: list[str]) -> list[Intent]:
        return [Intent(one.scores | dict.fromkeys(kinds, 0.0)) for one in intents(workspace, questions)]

    return patch.object(embedded, "intents", blind)


def around_events() -> str:
    turns, expected = [], {}
    for day, (question, telling, old, new, event, name) in enumerate(CHANGES, start=1):
        for month, text in ((1, telling.format(old)), (4, event), (7, telling.format(new))):
            turns.append(Turn(text, at=f"2024-{month:02}-{3 * day:02}"))
        expected |= {f"{question} before {name}?": old, f"{question} after {name}?": new}
    with TemporaryDirectory() as folder, Memory(folder) as memory:
        memory.add_many(turns)

        def right() -> int:
            given = zip(expected.values(), memory.ask_many(expected), strict=True)
            return sum(value.split()[-1].lower() in found.text.lower() for value, found in given)

        with_it = right()
        with patch.object(operators, "around_event", lambda workspace, question, hits: hits):
            return f"before or after an event: {with_it} of {len(expected)} right, and {right()} without"


def main(data: str, store: str) -> None:
    scores = defaultdict(list)
    for _, case, memory in histories(data, store):
        if case.benchmark == "locomo":
            break
        workspace, today = memory._workspace, memory._view({"now": case.now}).today
        found = intents(workspace, [one.text for one in case.questions])
        for name, kinds in KINDS.items():
            taken = [one for one, intent in zip(case.questions, found, strict=True) if intent.kind in kinds]
            texts = [one.text for one in taken]
            hits = memory.recall_many(texts, now=case.now)
            with_it = answer(workspace, texts, hits, today)
            with as_facts(kinds):
                pairs = zip(taken, with_it, answer(workspace, texts, hits, today), strict=True)
            scores[name] += [[score(case, question, one.text) for one in both] for question, *both in pairs]
    for name, pairs in scores.items():
        with_it, without = map(sum, zip(*pairs, strict=True))
        print(f"{name}: {with_it:.1f} of {len(pairs)} right, and {without:.1f} without")
    print(around_events())


if __name__ == "__main__":
    main(*sys.argv[1:])
