"""What a run keeps, so that it resumes: each outcome in `outcomes.jsonl`, and its settings and passes in `run.json`."""

import json
import logging
import os
import platform
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from more_itertools import map_reduce
from pydantic import TypeAdapter

from omnimem import InputError
from omnimem.base.checks import to_attachments
from omnimem.base.disk import writing_in
from omnimem.base.types import MediaSource
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.calls import TOKEN_ESTIMATE, digest, without_speed_settings
from omnimem_eval.cases import Selection
from omnimem_eval.files import RECORD, read_record, write_file
from omnimem_eval.metrics import shares
from omnimem_eval.types import Case, Outcome, Question, Result

OUTCOMES = "outcomes.jsonl"

_PACKAGES = ("omnimem", "torch", "transformers", "lancedb", "numpy", "nltk", "mem0ai")

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Line:
    """An outcome, and what `judge` made of it. `key` is that of its question, from `question_keys`.

    `rules` is the key of what the judge was asked, and `prompts` says whose words those were.
    """

    key: str
    case: str
    tier: str | None
    outcome: Outcome
    judge: str | None = None
    verdicts: dict[str, float] = field(default_factory=dict)
    unjudged: dict[str, str] = field(default_factory=dict)
    unparsable: list[str] = field(default_factory=list)
    rules: str | None = None
    prompts: Literal["omnimem", "benchmark"] = "omnimem"


@dataclass(frozen=True)
class Answered:
    case: Case
    question: Question
    line: Line

    def scored(self, k: int) -> Result:
        outcome = self.line.outcome
        scores = BENCHMARKS[self.case.benchmark].score(self.case, self.question, outcome, k) | self.line.verdicts
        scores |= shares(scores, outcome.answer)
        return Result(self.case, self.question, outcome, scores, self.line.unjudged, len(self.line.unparsable))


class Journal:
    """A later line replaces an earlier one, unless it is an error. New lines go to the first folder."""

    def __init__(self, *folders: Path) -> None:
        self._folder = folders[0]
        self._lines: dict[tuple[str, str], Line] = {}
        for folder in folders:
            for line in _read(folder / OUTCOMES):
                self._take(line)

    def __iter__(self) -> Iterator[Line]:
        return iter(self._lines.values())

    def find(self, system: str, key: str) -> Line | None:
        return self._lines.get((system, key))

    def append(self, lines: Sequence[Line]) -> None:
        """Shards may share the file."""
        text = "".join(json.dumps(asdict(line)) + "\n" for line in lines)
        with writing_in(self._folder), FileLock(self._folder / ".lock"), (self._folder / OUTCOMES).open("a+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            is_torn = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * is_torn + text.encode())
        for line in lines:
            self._take(line)

    def answered(self, cases: Sequence[Case], systems: Sequence[str]) -> list[Answered]:
        """Return these systems' outcomes for these cases, each once, though cases may overlap."""
        asked: dict[str, tuple[Case, Question]] = {}
        for case in cases:
            keys = question_keys(case)
            asked |= {keys[question.id]: (case, question) for question in case.questions}
        if len({(case.id, case.tier, one.id) for case, one in asked.values()}) < len(asked):
            raise InputError("These runs were made on different data under the same names. Report them apart.")
        return [Answered(*asked[key], line) for name in systems for key in asked if (line := self.find(name, key))]

    def _take(self, line: Line) -> None:
        earlier = self.find(line.outcome.system, line.key)
        if earlier is None or earlier.outcome.error is not None or line.outcome.error is None:
            self._lines[line.outcome.system, line.key] = line


def question_keys(case: Case) -> dict[str, str]:
    """Return, by id, a digest of each question with its history. Media count by size, wherever they lie."""
    turns = [
        [turn.text, turn.at, turn.speaker, [(item.caption, _size(item.source)) for item in to_attachments(turn.media)]]
        for turn in case.turns
    ]
    history = digest(case.id, case.tier, case.now, case.persona, turns)
    return {one.id: digest(history, one.id, one.text, one.answer, one.clues) for one in case.questions}


def _size(source: MediaSource) -> int | None:
    if isinstance(source, bytes):
        return len(source)
    return Path(source).stat().st_size if os.path.isfile(source) else None  # noqa: PTH113 (a name may be too long)


def _read(path: Path) -> Iterator[Line]:
    adapter = TypeAdapter(Line)
    for number, text in enumerate(path.read_bytes().splitlines() if path.is_file() else (), start=1):
        try:
            yield adapter.validate_python(json.loads(text))
        except ValueError:
            log.warning("Line %d of %s is incomplete, and is ignored.", number, path)


def _versions() -> dict[str, str]:
    found = {name: package.version for name in _PACKAGES for package in distributions(name=name)}
    return {"python": platform.python_version(), **found}


@dataclass
class Pass:
    """One command. It is saved as it goes, so an interrupted one is on record too."""

    selection: Selection
    systems: list[str]
    store: str
    device: str
    batch: int
    cache: bool
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    started: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    versions: dict[str, str] = field(default_factory=_versions)
    seconds: dict[str, float] = field(default_factory=dict)
    models: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)
    unread_media: dict[str, int] = field(default_factory=dict)
    estimate: dict[str, dict[str, float]] | None = None


@dataclass
class Run:
    """The settings that all outcomes in a folder share, and each pass that added to them."""

    settings: dict[str, Any]
    config: dict[str, Any]
    passes: list[Pass]

    @classmethod
    def load(cls, folder: Path) -> "Run":
        return read_record(cls, folder, "eval")

    def join(self, other: "Run", refusal: str) -> "Run":
        """Return the passes of both. `refusal` is the error if they cannot be mixed, with a place for the reason."""
        ours, theirs = ({**run.settings, "config": without_speed_settings(run.config)} for run in (self, other))
        if differences := list(_differences(ours, theirs, "")):
            raise InputError(refusal.format("; ".join(differences[:3])))
        passes = {one.id: one for one in [*self.passes, *other.passes]}
        return Run(other.settings, other.config, list(passes.values()))

    def overview(self, lines: Iterable[Line]) -> dict[str, Any]:
        """Return the totals of all passes, and of these outcomes."""
        ran = map_reduce(lines, lambda line: line.outcome.system, lambda line: line.outcome.evidence_tokens)
        tokens = {name: [count for count in counts if count is not None] for name, counts in ran.items()}
        evidence = {name: {"mean": round(sum(n) / len(n), 1), "total": sum(n)} for name, n in tokens.items() if n}
        unread = {name: count for one in self.passes for name, count in one.unread_media.items()}
        return {
            "settings": self.settings,
            "config": self.config,
            "versions": self.passes[-1].versions,
            "tokens": {
                "estimate": TOKEN_ESTIMATE,
                "evidence": evidence,
                "models": _total([one.models for one in self.passes]),
            },
            "time": {"started": self.passes[0].started, "seconds": _total([one.seconds for one in self.passes])},
            "notes": {name: note for one in self.passes for name, note in one.notes.items()},
            "not_run": {name: why for one in self.passes for name, why in one.not_run.items() if name not in ran},
            "unread_media": {name: count for name, count in unread.items() if count},
        }


def with_earlier(folder: Path, run: Run) -> Run:
    """Return the run with the passes that the folder holds already. Other settings are refused."""
    if not (folder / RECORD).exists():
        return run
    remedy = "Choose another --out, with the same --store to reuse its index."
    return Run.load(folder).join(run, "That --out holds a run with other settings ({}). " + remedy)


def save_run(folder: Path, run: Run, journal: Journal) -> None:
    """Add a run's passes to those of the folder, which shards may share."""
    with writing_in(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            run = with_earlier(folder, run)
            passes = [asdict(one) for one in run.passes]
            write_file(folder / RECORD, json.dumps({**run.overview(journal), "passes": passes}, indent=2) + "\n")


def _differences(ours: Any, theirs: Any, name: str) -> Iterator[str]:
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        for key in {**ours, **theirs}:
            yield from _differences(ours.get(key), theirs.get(key), f"{name}.{key}".lstrip("."))
    elif ours != theirs and name == "answers":
        yield "one of the two runs has --no-answers"
    elif ours != theirs:
        yield f"{name} is {ours!r:.60}, not {theirs!r:.60}"


def _total(counts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    by_key = map_reduce((item for one in counts for item in one.items()), lambda item: item[0], lambda item: item[1])
    return {key: _total(one) if isinstance(one[0], Mapping) else round(sum(one), 2) for key, one in by_key.items()}
