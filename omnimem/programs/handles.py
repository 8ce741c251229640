"""Programs know turns and media by handles like t12 and t12.m1, which tell their order and nothing else."""

import re
from collections import Counter
from collections.abc import Iterator

from omnimem.base.types import Record

_CITATION = re.compile(r"\[(t\d{1,9})(?:\.m\d+)?\]")
_WORD = re.compile(r"\w+")
_MAX_CHARACTERS = 20_000
_RUN_WORDS, _RUNS_QUOTED = 6, 3


class Handles:
    def __init__(self) -> None:
        self.of_key: dict[int, str] = {}
        self._keys: dict[str, int] = {}
        self._runs: dict[int, int | None] = {}

    def issue(self, key: int, record: Record) -> tuple[str, str]:
        """A turn's words with those of its media, and its raw text, in which its own words cannot cite."""
        self.of_key[key] = handle = f"t{len(self.of_key) + 1}"
        self._keys[handle] = key
        said = defused(f"{record.speaker}: {record.text}" if record.speaker else record.text)
        shown = [defused(" ".join(filter(None, [one.caption, one.transcript, one.ocr]))) for one in record.media]
        lines = [f"[{handle}] {record.at.date()} {said}"]
        lines += [f"[{handle}.m{at + 1}] {one.modality}: {shown[at]}" for at, one in enumerate(record.media)]
        words = "\n".join([said, *shown])[:_MAX_CHARACTERS]
        for _, run in _runs(words):
            self._runs[run] = key if self._runs.get(run, key) == key else None
        return words, "\n".join(lines)[:_MAX_CHARACTERS]

    def cited(self, text: str) -> list[int]:
        """The turns that a text names by handle, or whose own words it quotes, in its order."""
        found = [(one.start(), self._keys[one[1]]) for one in _CITATION.finditer(text) if one[1] in self._keys]
        quoted = [(place, key) for place, run in _runs(text) if (key := self._runs.get(run))]
        counts = Counter(key for _, key in quoted)
        found += [(place, key) for place, key in quoted if counts[key] >= _RUNS_QUOTED]
        return [*dict.fromkeys(key for _, key in sorted(found))]


def defused(text: str) -> str:
    return _CITATION.sub(lambda found: f"({found[0][1:-1]})", text[:_MAX_CHARACTERS])


def _runs(text: str) -> Iterator[tuple[int, int]]:
    words = [*_WORD.finditer(text)]
    for start in range(len(words) - _RUN_WORDS + 1):
        yield words[start].start(), hash(tuple(word[0] for word in words[start : start + _RUN_WORDS]))
