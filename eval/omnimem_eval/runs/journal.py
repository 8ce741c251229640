"""Outcomes, appended as they come, so that a run resumes where it stopped."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from omnimem.base.checks import to_attachments
from omnimem.base.errors import InputError
from omnimem.base.types import MediaSource
from omnimem_eval.runs.digests import digest
from omnimem_eval.types import Case, Outcome

OUTCOMES = "outcomes.jsonl"

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Line:
    """An outcome, and what `judge` made of it. `key` is that of its question, from `question_keys`."""

    key: str
    case: str
    tier: str | None
    outcome: Outcome
    judge: str | None = None
    verdicts: dict[str, float] = field(default_factory=dict)
    unjudged: dict[str, str] = field(default_factory=dict)


class Journal:
    """A later line replaces an earlier one, unless it is an error. New lines go to the first folder."""

    def __init__(self, *folders: Path) -> None:
        self._path = folders[0] / OUTCOMES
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
        try:
            with FileLock(self._path.with_name(".lock")), self._path.open("a+b") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
                is_torn = file.read(1) not in (b"", b"\n")
                file.write(b"\n" * is_torn + text.encode())
        except OSError as error:
            raise InputError(f"Cannot write {self._path}: {error.strerror}. Make room, and run again.") from error
        for line in lines:
            self._take(line)

    def _take(self, line: Line) -> None:
        earlier = self.find(line.outcome.system, line.key)
        if earlier is None or earlier.outcome.error is not None or line.outcome.error is None:
            self._lines[line.outcome.system, line.key] = line


def question_keys(case: Case) -> dict[str, str]:
    """By id, a digest of each question with its history. Media count by size, wherever they lie."""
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
