"""Time `recall` and `ask` in this checkout, and beside it in another, on the same turns and questions."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, TypeAlias

from omnimem import InputError, Turn
from omnimem_eval.bench import caller, material, synthetic
from omnimem_eval.bench.report import Bar, Comparison
from omnimem_eval.benchmarks import locomo

Callers: TypeAlias = Mapping[str, "subprocess.Popen[str]"]

_TURNS, _PHOTOS, _RECALLS, _ASKS = 300, 30, 20, 13
_PACKAGE_FOLDERS = ("", "encoders", "models", "stores")


@dataclass(frozen=True)
class Questions:
    """`against` is the other checkout. `conversation` is a LoCoMo file, to use in place of made-up turns."""

    config: str
    device: str
    folder: Path
    scale: float
    against: Path | None
    conversation: Path | None

    def __post_init__(self) -> None:
        if self.against and not (self.against / "omnimem" / "__init__.py").is_file():
            raise InputError(f"{self.against} has no omnimem/ package. Give --against the root of a checkout.")

    def compare(self, recall: bool, ask: bool) -> Iterator[Comparison]:
        """Yield the times on text alone, and then those of `recall` once photos have been added."""
        turns, questions = self._material()
        recalled, asked = (questions[: 1 + self._scaled(count)] for count in (_RECALLS, _ASKS))
        with self._callers() as callers:
            _seconds(callers, "add_many", [*map(_fields, turns)])
            if recall:
                yield _timed(callers, "recall", recalled, "text alone")
            if ask:
                yield _timed(callers, "ask", asked, "text alone")
            if recall:
                photos = material.write_photos(self.folder / "shown", self._scaled(_PHOTOS))
                _seconds(callers, "add_many", [{**_fields(turns[-1]), "text": "", "media": [one]} for one in photos])
                yield _timed(callers, "recall", recalled, "text and pictures")

    def _scaled(self, count: int) -> int:
        return max(2, round(self.scale * count))

    def _material(self) -> tuple[Sequence[Turn], Sequence[str]]:
        """Return the turns, and a seeded order of the questions that they answer."""
        if not self.conversation:
            return synthetic.turns(range(self._scaled(_TURNS))), synthetic.queries(1 + self._scaled(_RECALLS))
        case = locomo.cases(self.conversation)[0]
        turns = case.turns[: self._scaled(_TURNS)]
        ids = {turn.id for turn in turns}
        questions = [one.text for one in case.questions if one.has_evidence and ids.issuperset(one.clues)]
        if len(questions) < 2:
            raise InputError(f"The first {len(turns)} turns of {self.conversation} answer too little. Raise --scale.")
        return turns, random.Random(0).sample(questions, len(questions))

    @contextmanager
    def _callers(self) -> Iterator[Callers]:
        """Yield a process for each checkout, with a store of its own. The other comes first, so ratios are to it."""
        environments = {"this checkout": dict(os.environ)}
        if self.against:
            folders = [
                *(str(self.against.absolute() / name) for name in _PACKAGE_FOLDERS),
                os.environ.get("PYTHONPATH"),
            ]
            other = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
            environments = {str(self.against): other, **environments}
        with ExitStack() as stack:
            callers = {}
            for number, (name, environment) in enumerate(environments.items()):
                store = str(self.folder / f"questions-{number}")
                command = [sys.executable, "-P", caller.__file__, store, self.config, self.device]
                callers[name] = stack.enter_context(
                    subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True)
                )
            yield callers


def _fields(turn: Turn) -> dict[str, Any]:
    return {"text": turn.text, "at": turn.at, "speaker": turn.speaker, "session": turn.session}


def _seconds(callers: Callers, method: str, argument: object) -> list[float]:
    """Return how long each checkout takes. They take turns, so that a machine's drifting speed cancels out."""
    found = []
    for name, process in callers.items():
        assert process.stdin and process.stdout
        print(json.dumps([method, argument], default=str), file=process.stdin, flush=True)
        if not (reply := process.stdout.readline()):
            raise InputError(f"{method} failed in {name}, with the error above. It must run in this environment.")
        found.append(float(reply))
    return found


def _timed(callers: Callers, method: str, questions: Sequence[str], stored: str) -> Comparison:
    """The first question only loads the models."""
    _, *rounds = (_seconds(callers, method, question) for question in questions)
    bars = [Bar(name, 1000 * median(times)) for name, *times in zip(callers, *rounds, strict=True)]
    return Comparison(f"Median {method} of {len(rounds)}, {stored}", "milliseconds (less is better)", bars)
