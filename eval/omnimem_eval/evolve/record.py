"""What a run keeps: `run.json`, replaced after each program so that a killed run resumes, and its inspector."""

import difflib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from omnimem import InputError
from omnimem_eval import plots
from omnimem_eval.evolve.edits import Change
from omnimem_eval.files import RECORD, read_record, write_file, write_page
from omnimem_eval.summary import Estimate

_SIGNIFICANCE = 0.05


class Transcript(BaseModel):
    """One question put to one program. `ranks` are those of the clues that it cited, and `missed` has the others."""

    question: str
    reference: str
    context: str
    reply: str | None
    ranks: list[int] = []
    missed: list[str]
    log: list[str]
    score: float


class Candidate(BaseModel):
    """Seeds are of iteration 0. One without a score failed its gates; `faults` has what each version failed on.

    One that was `dropped` fell behind its parent, whose scores stand in for the questions that it was not asked.
    `held_out` has its scores on the questions for the choice and for the test, if it was asked those.
    """

    number: int
    iteration: int
    parent: int | None
    note: str
    source: str
    change: Change | None = None
    score: float | None = None
    scores: list[float] = []
    dropped: bool = False
    held_out: dict[str, list[float]] = {}
    faults: list[str] = []
    failures: list[Transcript] = []
    calls: int = 0
    tokens: int = 0
    seconds: float = 0.0

    @property
    def has_failed(self) -> bool:
        """Whether it passed its gates, and then failed on a real history."""
        return self.score is not None and not self.scores


class FinalTest(BaseModel):
    """The winner and the best seed, on questions that neither the search nor the choice saw.

    `chance` is that of so large a gain if the winner were no better, allowing for each winner that the run has tested.
    `gain_over_own` is against omnimem without a program, where that was not the best seed.
    """

    winner: int
    seed: int
    histories: list[str]
    winner_score: Estimate
    seed_score: Estimate
    gain: Estimate
    chance: float = 1.0
    gain_over_own: Estimate | None = None
    faults: list[str]

    @property
    def is_significant(self) -> bool:
        return self.gain.low > 0 and self.chance <= _SIGNIFICANCE


class Run(BaseModel):
    settings: dict[str, Any]
    candidates: list[Candidate] = []
    verdict: FinalTest | None = None
    stopped: str | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        return read_record(cls, folder, "evolve")

    @classmethod
    def resume(cls, folder: Path, settings: dict[str, Any]) -> Self:
        run = cls.load(folder) if (folder / RECORD).exists() else cls(settings=settings)
        if other := [name for name, value in settings.items() if run.settings.get(name) != value]:
            raise InputError(f"{folder} holds a run with another {other[0]}. Give a new --out, with the same --store.")
        return run

    def save(self, folder: Path) -> None:
        write_file(folder / RECORD, self.model_dump_json(indent=1))

    @property
    def scored(self) -> list[Candidate]:
        return [one for one in self.candidates if one.score is not None]

    @property
    def pool(self) -> list[Candidate]:
        return [one for one in self.scored if not one.dropped]

    @property
    def winner(self) -> Candidate | None:
        """The program that may be offered."""
        return self.candidates[self.verdict.winner] if self.verdict and self.verdict.is_significant else None

    def best(self, until: int | None = None) -> Candidate:
        """Of equals, the earliest."""
        found = (one for one in self.pool if until is None or one.iteration <= until)
        return max(found, key=lambda one: one.score or 0.0)

    def lineage(self, candidate: Candidate) -> list[Candidate]:
        """From its seed down to itself."""
        return [*([] if candidate.parent is None else self.lineage(self.candidates[candidate.parent])), candidate]


def write_inspector(run: Run, path: Path) -> None:
    last = run.candidates[-1].iteration
    programs = [(one.number, one.iteration, one.score or 0.0) for one in run.scored]
    write_page(
        path,
        "inspector.html",
        run=run,
        last=last,
        plot=plots.evolution(programs, [run.best(until).score or 0.0 for until in range(last + 1)]),
        shown=run.candidates[run.verdict.winner] if run.verdict else run.best(),
        places=_places(run),
        diffs={one.number: _diff(run.candidates[one.parent], one) for one in run.candidates if one.parent is not None},
    )


def _places(run: Run) -> dict[int, tuple[int, int]]:
    """Each program's generation, and its row in the family tree, where a first child is beside its parent."""
    places: dict[int, tuple[int, int]] = {}

    def lay(parent: int | None, generation: int, row: int) -> int:
        for child in (one for one in run.candidates if one.parent == parent):
            places[child.number] = generation, row
            row = max(row + 1, lay(child.number, generation + 1, row))
        return row

    lay(None, 0, 0)
    return places


def _diff(parent: Candidate, child: Candidate) -> list[str]:
    return [*difflib.unified_diff(parent.source.splitlines(), child.source.splitlines(), lineterm="", n=2)][2:]
