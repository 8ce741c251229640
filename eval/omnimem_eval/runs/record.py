"""run.json: the settings that a folder's outcomes share, and each pass that added to them."""

import json
import platform
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter

from omnimem.base.errors import InputError
from omnimem_eval.runs.calls import TOKEN_ESTIMATE
from omnimem_eval.runs.digests import decisive
from omnimem_eval.runs.journal import Journal, Line
from omnimem_eval.runs.selection import Selection

RUN = "run.json"

_PACKAGES = ("omnimem", "torch", "transformers", "lancedb", "numpy", "nltk", "mem0ai")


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


@dataclass
class Run:
    settings: dict[str, Any]
    config: dict[str, Any]
    passes: list[Pass]

    def join(self, other: "Run", refusal: str) -> "Run":
        """The passes of both. `refusal` is the error if they cannot be mixed, with a place for the reason."""
        ours, theirs = ({**run.settings, "config": decisive(run.config)} for run in (self, other))
        if differences := list(_differences(ours, theirs, "")):
            raise InputError(refusal.format("; ".join(differences[:3])))
        passes = {one.id: one for one in [*self.passes, *other.passes]}
        return Run(other.settings, other.config, list(passes.values()))

    def overview(self, lines: Iterable[Line]) -> dict[str, Any]:
        """The totals of all passes, and of these outcomes."""
        tokens: dict[str, list[int]] = {}
        for outcome in (line.outcome for line in lines):
            counts = tokens.setdefault(outcome.system, [])
            counts += [] if outcome.evidence_tokens is None else [outcome.evidence_tokens]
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
            "not_run": {name: why for one in self.passes for name, why in one.not_run.items() if name not in tokens},
            "unread_media": {name: count for name, count in unread.items() if count},
        }


def read_run(folder: Path) -> Run:
    path = folder / RUN
    try:
        return TypeAdapter(Run).validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a folder that was a run's --out.") from error
    except ValueError as error:
        raise InputError(f"{path} is not the record of a run. Use another folder.") from error


def save_run(folder: Path, run: Run, journal: Journal) -> None:
    """Add a run's passes to those of the folder, which shards may share."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if (folder / RUN).exists():
                remedy = "Choose another --out, with the same --store to reuse its index."
                run = read_run(folder).join(run, "That --out holds a run with other settings ({}). " + remedy)
            aside = folder / f"{RUN}.new"
            passes = [asdict(one) for one in run.passes]
            aside.write_text(json.dumps({**run.overview(journal), "passes": passes}, indent=2) + "\n")
            aside.replace(folder / RUN)
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another --out.") from error


def _differences(ours: Any, theirs: Any, name: str) -> Iterator[str]:
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        for key in {**ours, **theirs}:
            yield from _differences(ours.get(key), theirs.get(key), f"{name}.{key}".lstrip("."))
    elif ours != theirs and name == "answers":
        yield "one of the two runs has --no-answers"
    elif ours != theirs:
        yield f"{name} is {ours!r:.60}, not {theirs!r:.60}"


def _total(counts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    totals = {}
    for key in {key: None for one in counts for key in one}:
        values = [one[key] for one in counts if key in one]
        totals[key] = _total(values) if isinstance(values[0], Mapping) else round(sum(values), 2)
    return totals
