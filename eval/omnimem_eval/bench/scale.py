"""How searching and adding slow down as a namespace grows."""

import logging
import resource
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from omnimem import Memory
from omnimem.config import Config, ModelSpec
from omnimem.ingest.publish import each_entry
from omnimem.plugins import build_backend
from omnimem.recall.search import MIN_DEPTH
from omnimem.storage import EncoderRole, Row, Scope, Segment
from omnimem_eval.bench import synthetic
from omnimem_eval.bench.results import Bar, Comparison, seconds_of

_QUERIES, _ADDS, _CHUNK, _K = 40, 100, 20_000, 10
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
        found: dict[str, list[Bar]] = {"text alone": [], "text and pictures": []}
        recalls: dict[str, float | str] = {}
        for size in (small, 10 * small):
            with self._filled(f"search-{size}", size) as memory:
                found["text alone"].append(Bar(f"omnimem, {size:,} turns", _search_milliseconds(memory)))
                _add_pictures(memory)
                found["text and pictures"].append(Bar(f"omnimem, {size:,} turns", _search_milliseconds(memory)))
                recalls = {
                    f"recall@10 against exact search, {role}": _recall(memory, role) for role in ("text", "visual")
                }
        comparisons = [Comparison(f"Median warm search, {name}", _UNIT, bars) for name, bars in found.items()]
        comparisons[-1].facts.update(recalls)
        return comparisons

    def adds(self, count: int) -> Comparison:
        """Every turn is added singly. The timed ones are really encoded, and the means include compactions."""
        turns = synthetic.turns(range(count + 1))
        with Memory(self.folder / "adds", config=self.config, device=self.device) as memory:

            def add(first: int, last: int) -> float:
                return 1000 * fmean(seconds_of(partial(memory.add, turn.text)) for turn in turns[first:last])

            timed, models = min(_ADDS, count // 3), memory._workspace.models
            add(0, 1)
            early = add(1, timed + 1)
            log.info("Adding %s turns one by one", f"{count:,}")
            models.build_with(_blending)
            add(timed + 1, count - timed)
            models.build_with(build_backend)
            add(count - timed, count - timed + 1)
            late = add(count - timed + 1, count + 1)
            return Comparison(
                "A single add",
                _UNIT,
                [Bar(f"omnimem, the first {timed}", early), Bar(f"omnimem, the last {timed} of {count:,}", late)],
                {"median search then, ms": _search_milliseconds(memory), **_disk(memory.path)},
            )

    def large(self, segments: int) -> Comparison:
        seconds = seconds_of(lambda: self._filled("large", segments // _PASSAGES, _PASSAGES).close())
        with self._filled("large", 0) as memory:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            facts: dict[str, float | str] = {"build, s": seconds, "the process's peak so far, GB": peak / 1e9}
            bar = Bar("omnimem", _search_milliseconds(memory))
            facts |= {"recall@10 against exact search": _recall(memory, "text"), **_disk(memory.path)}
        return Comparison(f"Median warm search, {segments:,} segments", _UNIT, [bar], facts)

    def _filled(self, name: str, size: int, passages: int = 1) -> Memory:
        memory = Memory(self.folder / name, config=self.config, device=self.device)
        memory._workspace.models.build_with(_blending)
        for first in range(0, size, _CHUNK):
            log.info("Storing synthetic turns: %s of %s", f"{first:,}", f"{size:,}")
            memory.add_many(synthetic.turns(range(first, min(size, first + _CHUNK)), passages))
        return memory


def _blending(role: str, spec: ModelSpec, revision: str | None, device: str) -> Any:
    return synthetic.Blender(build_backend(role, spec, revision, device))


def _add_pictures(memory: Memory) -> None:
    workspace = memory._workspace
    keys, blend = workspace.turns.keys(), workspace.models.get("visual").encode_passages
    for first in range(0, len(keys), _CHUNK):
        entries = list(each_entry(workspace, keys[first : first + _CHUNK]))
        vectors = zip(entries, blend([entry.record.text for entry in entries]), strict=True)
        rows = [Row(Segment(one.key, "synthetic", None, None, ""), v, one.record, ["image"]) for one, v in vectors]
        workspace.segments.replace({"visual": rows}, [])
    workspace.segments.settle()


def _search_milliseconds(memory: Memory) -> float:
    times = [seconds_of(partial(memory.search, query)) for query in synthetic.queries(_QUERIES + 3)]
    return 1000 * median(times[3:])


def _recall(memory: Memory, role: EncoderRole) -> float:
    """Of the ten nearest rows, with as many fetched as a search fetches."""
    segments: Any = memory._workspace.segments
    shares = []
    for vector in memory._workspace.models.get(role).encode_queries(synthetic.queries(_QUERIES // 2)):
        scan = segments._tables.get(role).search(vector).distance_type("dot").bypass_vector_index()
        exact = scan.select(["turn", "_distance"]).limit(_K).to_arrow()["turn"].to_pylist()
        found = [segment.turn for segment, _ in segments.nearest(role, vector, Scope(), MIN_DEPTH)[:_K]]
        shares.append(fmean(turn in found for turn in exact))
    return fmean(shares)


def _disk(folder: Path) -> dict[str, float]:
    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    return {"disk, MB": sum(sizes) / 1e6, "files": len(sizes)}
