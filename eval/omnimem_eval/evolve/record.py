"""What a run keeps. `run.json` is replaced whole after each program, so a killed run resumes from it."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from omnimem.base.errors import InputError
from omnimem.base.text_files import read_text
from omnimem_eval.benchmarks.files import write_file
from omnimem_eval.summary import Estimate

_FILE = "run.json"


class Transcript(BaseModel):
    """One question put to one program. `missed` has the words of clues that it did not cite."""

    question: str
    reference: str
    context: str
    reply: str | None
    missed: list[str]
    log: list[str]
    score: float


class Candidate(BaseModel):
    """Seeds are of iteration 0. One without a score failed its gates; `faults` has what each version failed on."""

    number: int
    iteration: int
    parent: int | None
    note: str
    source: str
    score: float | None = None
    scores: list[float] = []
    faults: list[str] = []
    failures: list[Transcript] = []
    calls: int = 0
    tokens: int = 0
    seconds: float = 0.0


class Verdict(BaseModel):
    """The winner and the best seed, on histories that the search never saw."""

    winner: int
    seed: int
    histories: list[str]
    winner_score: Estimate
    seed_score: Estimate
    gain: Estimate
    faults: list[str]


class Run(BaseModel):
    settings: dict[str, Any]
    candidates: list[Candidate] = []
    verdict: Verdict | None = None
    stopped: str | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json(read_text(folder / _FILE))
        except ValidationError as error:
            raise InputError(f"{folder / _FILE} is not the record of an evolution. Choose another folder.") from error

    @classmethod
    def resume(cls, folder: Path, settings: dict[str, Any]) -> Self:
        run = cls.load(folder) if (folder / _FILE).exists() else cls(settings=settings)
        if other := [name for name, value in settings.items() if run.settings.get(name) != value]:
            raise InputError(f"{folder} holds a run with another {other[0]}. Give a new --out, with the same --store.")
        return run

    def save(self, folder: Path) -> None:
        write_file(folder / _FILE, self.model_dump_json(indent=1))

    @property
    def pool(self) -> list[Candidate]:
        return [one for one in self.candidates if one.score is not None]

    def best(self, until: int | None = None) -> Candidate:
        """Of equals, the earliest."""
        found = (one for one in self.pool if until is None or one.iteration <= until)
        return max(found, key=lambda one: one.score or 0.0)

    def lineage(self, candidate: Candidate) -> list[Candidate]:
        """From its seed down to itself."""
        return [*([] if candidate.parent is None else self.lineage(self.candidates[candidate.parent])), candidate]
