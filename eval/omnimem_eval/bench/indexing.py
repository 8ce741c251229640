"""Time indexing beside its peers: each kind of media with warm models, and the whole command on one history."""

import json
import logging
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from omnimem import Attachment, Memory, OmnimemError, Turn
from omnimem.cli.output import counted
from omnimem.runtime.config import ModelSpec
from omnimem.runtime.plugins import build_backend
from omnimem.sources.tiers import History
from omnimem_eval.bench.encoding import ceilings
from omnimem_eval.bench.material import Item
from omnimem_eval.bench.peers import Peers, Rows
from omnimem_eval.bench.plain import PLAIN
from omnimem_eval.bench.report import Bar, Comparison, failure, seconds_of

_WORK = ("encode_frames", "encode_passages", "encode_windows", "transcribe")
SAMPLES = {"image": 160, "video": 16, "audio": 48}
"""How many files omnimem gets. Its peers are slower, and get every third."""
_TITLES = {
    "image": ("Pictures", "files a second"),
    "video": ("Videos", "times real time"),
    "audio": ("Recordings", "times real time"),
}
_PEER_STRIDE = 3
log = logging.getLogger("omnimem")
TIER = "512k"
_TEXT_STRIDE = 10


class Stopwatch:
    """Counts each model's seconds and inputs, by role. Its models stay loaded, as the peers' do."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.inputs: Counter[str] = Counter()
        self._models: dict[str, Any] = {}

    def build(self, role: str, spec: ModelSpec, revision: str | None, device: str) -> Any:
        """A `Models`'s builder."""
        if role not in self._models:
            self._models[role] = model = build_backend(role, spec, revision, device)
            for name in filter(lambda name: hasattr(model, name), _WORK):
                setattr(model, name, self._timed(role, getattr(model, name)))
        return self._models[role]

    def reset(self) -> None:
        self.seconds.clear()
        self.inputs.clear()

    def shares(self, total: float) -> str:
        parts = {f"{role} model": seconds for role, seconds in self.seconds.items()}
        parts["storing and waiting for decoders"] = max(0, total - sum(parts.values()))
        return ", ".join(f"{name} {seconds / total:.0%}" for name, seconds in parts.items())

    def _timed(self, role: str, work: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def timed(inputs: Any) -> Any:
            began = time.perf_counter()
            outputs = work(inputs)
            self.seconds[role] = self.seconds.get(role, 0.0) + time.perf_counter() - began
            self.inputs[role] += len(inputs)
            return outputs

        return timed


def compare(peers: Peers, items: Sequence[Item]) -> Comparison:
    """Time files of one kind, from disk to searchable rows. The first only warms each contender up."""
    (first, *rest), kind = items, items[0].info.modality
    sample, stopwatch = rest[::_PEER_STRIDE], Stopwatch()
    bars, made = [], dict[str, Rows]()
    for label, peer in peers.of(kind).items():
        log.info("%s: %s", _TITLES[kind][0], label)
        try:
            peer([first.path])
            began = time.perf_counter()
            made[label] = peer([item.path for item in sample])
            bars.append(_bar(label, sample, time.perf_counter() - began))
        except Exception as error:  # noqa: BLE001 - a peer that is absent or breaks is listed with its error
            bars.append(failure(label, error))
    log.info("%s: omnimem", _TITLES[kind][0])
    with Memory(peers.folder / kind, config=peers.config, device=peers.device) as memory:
        memory.workspace.models.build_with(stopwatch.build)
        _index(memory, [first])
        stopwatch.reset()
        seconds = seconds_of(lambda: _index(memory, rest))
        facts: dict[str, float | str] = {"omnimem's time": stopwatch.shares(seconds)}
        if kind == "image" and PLAIN in made:
            facts["mean cosine with the plain loop"] = _mean_cosine(memory, sample, made[PLAIN])
            precision, ceiling = ceilings(peers.device).popitem()
            rate = stopwatch.inputs["visual"] * peers.vision.operations / 1e9 / seconds
            facts[f"share of the {precision} ceiling, counting the full model's operations"] = rate / ceiling
    return Comparison(*_TITLES[kind], [*bars, _bar("omnimem", rest, seconds)], facts)


def _mean_cosine(memory: Memory, sample: Sequence[Item], plain: Rows) -> float:
    tables, models, _ = memory.workspace
    stored = (tables.store.files.pieces(one.info.id, "visual", models.producer("visual")) for one in sample)
    return fmean(float(row["vector"] @ pieces[0].vector) for row, pieces in zip(plain, stored, strict=True) if pieces)


def _index(memory: Memory, items: Sequence[Item]) -> None:
    memory.add_many([Turn(media=[Attachment(item.path, copy=False)]) for item in items], describe="off")


def _bar(label: str, items: Sequence[Item], seconds: float) -> Bar:
    return Bar(label, sum(item.amount for item in items) / seconds, counted(len(items), "file"))


def files_of(history: History) -> list[Path]:
    media = (item for turn in history.turns(None, "raw") for item in turn.media)
    return sorted({Path(str(item.source)) for item in media if isinstance(item, Attachment)})


def whole_history(
    data: Path, history: History, items: Sequence[Item], rates: Mapping[str, float], peers: Peers
) -> Comparison:
    """Time the command twice, with starting and loading. `rates` are the plain loop's, on samples of each kind."""
    texts = [turn.text for turn in history.turns(None, "raw")]
    peers.plain_texts(texts[:1])
    plain = seconds_of(lambda: peers.plain_texts(texts[::_TEXT_STRIDE])) * len(texts) / len(texts[::_TEXT_STRIDE])
    plain += sum(item.amount / rates[item.info.modality] for item in items)

    config = peers.folder / "config.toml"
    config.write_text(_as_toml(peers.config.model_dump(exclude_none=True)), encoding="utf-8")
    command = [sys.executable, "-m", "omnimem.index", "--tier", TIER, "--data", str(data), "--describe", "off"]
    command += ["--character", history.character, "--store", str(peers.folder / "store"), "--config", str(config)]
    first, again = (seconds_of(lambda: _run([*command, "--device", peers.device])) for _ in range(2))
    bars = [
        Bar(PLAIN, 3600 / plain, f"{plain:.0f} s, scaled up from the samples"),
        Bar("omnimem", 3600 / first, f"{first:.0f} s"),
    ]
    facts: dict[str, float | str] = {"turns": len(texts), "files": len(items)}
    facts["unchanged, again"] = f"{again:.1f} s, {again / first:.1%} of the first"
    return Comparison(f"A whole {TIER.upper()} history, without describing", "histories an hour", bars, facts)


def _run(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OmnimemError(f"Indexing the history failed. {done.stderr.rpartition('Error: ')[2].strip()}")


def _as_toml(values: Mapping[str, object], prefix: str = "") -> str:
    """With dotted keys. JSON spells strings, numbers and lists as TOML does."""
    return "".join(
        _as_toml(value, f"{prefix}{json.dumps(key)}.")
        if isinstance(value, Mapping)
        else f"{prefix}{json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in values.items()
    )
