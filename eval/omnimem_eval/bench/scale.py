"""How searching and adding slow down as a namespace grows."""

import logging
import resource
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from more_itertools import chunked

from omnimem import Config, Memory
from omnimem.base.storage import EncoderRole, Row, Scope, Segment
from omnimem.runtime.config import ModelSpec
from omnimem.runtime.plugins import build_backend
from omnimem_eval.bench import synthetic
from omnimem_eval.bench.report import Bar, Comparison, seconds_of

_QUERIES, _ADDS, _CHUNK, _K = 40, 100, 20_000, 10
_FETCHED = 50  # the fewest rows that a search asks a table for
_PASSAGES = 5  # of each turn in the largest store
_UNIT = "milliseconds (less is better)"

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Growth:
    config: Config
    device: str
    folder: Path

    def search(self, small: int) -> list[Comparison]:
        """At `small` turns and at ten times as many: in a namespace of text, then with a picture for every turn."""
        with self._filled("search-small", small) as few, self._filled("search-large", 10 * small) as many:

            def compare(name: str) -> Comparison:
                times = zip((small, 10 * small), _search_milliseconds(few, many), strict=True)
                bars = [Bar(f"omnimem, {size:,} turns", time) for size, time in times]
                return Comparison(f"Median warm search, {name}", _UNIT, bars)

            alone = compare("text alone")
            _add_pictures(few)
            _add_pictures(many)
            both = compare("text and pictures")
            for role in ("text", "visual"):
                both.facts[f"recall@10 against exact search, {role}"] = _recall(many, role)
        return [alone, both]

    def adds(self, count: int) -> Comparison:
        """Every turn is added singly. The timed ones are really encoded, and the means include compactions."""
        texts, timed = [turn.text for turn in synthetic.turns(range(count + 1))], min(_ADDS, count // 3)
        with self._opened("adds-new") as new, self._filled("adds", 0) as grown:
            log.info("Adding %s turns one by one", f"{count:,}")
            for text in texts[: count - timed]:
                grown.add(text)
            grown.workspace.models.build_with(build_backend)
            early, late = (fmean(times[1:]) for times in _interleaved([new.add, grown.add], texts[count - timed :]))
            return Comparison(
                "A single add",
                _UNIT,
                [Bar(f"omnimem, the first {timed}", early), Bar(f"omnimem, the last {timed} of {count:,}", late)],
                {"median search then, ms": _search_milliseconds(grown)[0], **_disk(grown.path)},
            )

    def large(self, segments: int) -> Comparison:
        seconds = seconds_of(lambda: self._filled("large", segments // _PASSAGES, _PASSAGES).close())
        with self._filled("large", 0) as memory:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            facts: dict[str, float | str] = {"build, s": seconds, "the process's peak so far, GB": peak / 1e9}
            bar = Bar("omnimem", _search_milliseconds(memory)[0])
            facts |= {"recall@10 against exact search": _recall(memory, "text"), **_disk(memory.path)}
        return Comparison(f"Median warm search, {segments:,} segments", _UNIT, [bar], facts)

    def _opened(self, name: str) -> Memory:
        return Memory(self.folder / name, config=self.config, device=self.device)

    def _filled(self, name: str, size: int, passages: int = 1) -> Memory:
        memory = self._opened(name)
        memory.workspace.models.build_with(_blending)
        for first in range(0, size, _CHUNK):
            log.info("Storing synthetic turns: %s of %s", f"{first:,}", f"{size:,}")
            memory.add_many(synthetic.turns(range(first, min(size, first + _CHUNK)), passages))
        return memory


def _blending(role: str, spec: ModelSpec, revision: str | None, device: str) -> Any:
    return synthetic.BlendingEncoder(build_backend(role, spec, revision, device))


def _add_pictures(memory: Memory) -> None:
    tables = memory.workspace.tables
    blend = memory.workspace.models.get("visual").encode_passages
    for entries in map(tables.turns.entries, chunked(tables.turns.keys(), _CHUNK)):
        vectors = zip(entries, blend([entry.record.text for entry in entries]), strict=True)
        rows = [Row(Segment(one.key, "synthetic", None, None, ""), v, one.record, ["image"]) for one, v in vectors]
        tables.segments.replace({"visual": rows}, [])
    tables.segments.settle()


def _interleaved(calls: Sequence[Callable[[str], object]], texts: Sequence[str]) -> list[tuple[float, ...]]:
    """Each call's milliseconds for each text. They take turns, so that a machine's drifting speed cancels out."""
    rounds = [[1000 * seconds_of(partial(call, text)) for call in calls] for text in texts]
    return list(zip(*rounds, strict=True))


def _search_milliseconds(*memories: Memory) -> list[float]:
    found = _interleaved([memory.search for memory in memories], synthetic.queries(_QUERIES + 3))
    return [median(times[3:]) for times in found]


def _recall(memory: Memory, role: EncoderRole) -> float:
    """Return the share of the ten truly nearest rows that the index finds."""
    segments: Any = memory.workspace.tables.segments
    shares = []
    for vector in memory.workspace.models.get(role).encode_queries(synthetic.queries(_QUERIES // 2)):
        scan = segments._tables.get(role).search(vector).distance_type("dot").bypass_vector_index()
        exact = scan.select(["turn", "_distance"]).limit(_K).to_arrow()["turn"].to_pylist()
        found = [segment.turn for segment, _ in segments.nearest(role, vector, Scope(), _FETCHED)[:_K]]
        shares.append(fmean(turn in found for turn in exact))
    return fmean(shares)


def _disk(folder: Path) -> dict[str, float]:
    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    return {"disk, MB": sum(sizes) / 1e6, "files": len(sizes)}
