"""Programs know turns and media by handles like t12 and t12.m1, which tell their order and nothing else."""

import re
from collections import Counter
from collections.abc import Iterator
from zlib import crc32

from omnimem.base.storage import Entry

_CITATION = re.compile(r"\[(t\d{1,9})(?:\.m\d+)?\]")
_WORD = re.compile(r"\w+")
_MAX_CHARACTERS = 20_000
_RUN_WORDS, _RUNS_QUOTED = 6, 3


class Handles:
    """`versions` has the turns' keys in the order of their handles. `runs` has whose each run of words is, or 0."""

    def __init__(self) -> None:
        self.adopt({}, {})

    def adopt(self, versions: dict[int, int], runs: dict[int, int]) -> None:
        self.versions, self.runs = versions, runs
        self.of_key = {key: f"t{number}" for number, key in enumerate(versions, start=1)}
        self.keys = {handle: key for key, handle in self.of_key.items()}

    def issue(self, entry: Entry) -> tuple[str, str]:
        """Return a turn's words with those of its media, and its raw text, in which its own words cannot cite."""
        key, record = entry.key, entry.record
        self.of_key[key] = handle = f"t{len(self.of_key) + 1}"
        self.keys[handle], self.versions[key] = key, entry.version
        said = without_citations(f"{record.speaker}: {record.text}" if record.speaker else record.text)
        shown = [
            without_citations(" ".join(filter(None, [one.caption, one.transcript, one.ocr]))) for one in record.media
        ]
        lines = [f"[{handle}] {record.at.date()} {said}"]
        lines += [f"[{handle}.m{at + 1}] {one.modality}: {shown[at]}" for at, one in enumerate(record.media)]
        words = "\n".join([said, *shown])[:_MAX_CHARACTERS]
        for _, run in _runs(words):
            self.runs[run] = key if self.runs.get(run, key) == key else 0
        return words, "\n".join(lines)[:_MAX_CHARACTERS]

    def cited(self, text: str) -> list[int]:
        """The turns that a text names by handle, or whose own words it quotes, in its order."""
        found = [(one.start(), self.keys[one[1]]) for one in _CITATION.finditer(text) if one[1] in self.keys]
        quoted = [(place, key) for place, run in _runs(text) if (key := self.runs.get(run))]
        counts = Counter(key for _, key in quoted)
        found += [(place, key) for place, key in quoted if counts[key] >= _RUNS_QUOTED]
        return [*dict.fromkeys(key for _, key in sorted(found))]

    def lines(self, text: str) -> Iterator[tuple[int | None, str]]:
        """Yield each line without its handles, and the turn that it names first, if any."""
        for line in filter(str.strip, text.splitlines()):
            named = _CITATION.search(line)
            yield self.keys.get(named[1]) if named else None, _CITATION.sub("", line).strip()


def without_citations(text: str) -> str:
    return _CITATION.sub(lambda found: f"({found[0][1:-1]})", text[:_MAX_CHARACTERS])


def _runs(text: str) -> Iterator[tuple[int, int]]:
    """Hashes of numbers are the same in every process, unlike those of strings."""
    words = [*_WORD.finditer(text)]
    numbers = [crc32(word[0].encode()) for word in words]
    for start in range(len(words) - _RUN_WORDS + 1):
        yield words[start].start(), hash(tuple(numbers[start : start + _RUN_WORDS]))
