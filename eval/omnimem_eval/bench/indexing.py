"""Time one kind of media from files on disk to searchable rows, with every model loaded and warm."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from omnimem import Attachment, Memory, Turn
from omnimem.cli.output import counted
from omnimem.runtime.config import Config
from omnimem_eval.bench import machine
from omnimem_eval.bench.material import Item
from omnimem_eval.bench.peers import PLAIN, Peers, Rows
from omnimem_eval.bench.results import Bar, Comparison, failure, seconds_of
from omnimem_eval.bench.stopwatch import Stopwatch

SAMPLES = {"image": 160, "video": 16, "audio": 48}
"""How many files omnimem gets. Its peers are slower, and get every third."""

_TITLES = {
    "image": ("Pictures", "files a second"),
    "video": ("Videos", "times real time"),
    "audio": ("Recordings", "times real time"),
}
_PEER_STRIDE = 3

log = logging.getLogger("omnimem")


@dataclass
class Race:
    config: Config
    device: str
    folder: Path
    peers: Peers
    _stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def run(self, items: Sequence[Item]) -> Comparison:
        """The items are of one kind. The first only warms each contender up."""
        (first, *rest), kind = items, items[0].info.modality
        sample = rest[::_PEER_STRIDE]
        bars, made = [], dict[str, Rows]()
        for label, peer in self.peers.of(kind).items():
            log.info("%s: %s", _TITLES[kind][0], label)
            try:
                peer([first.path])
                began = time.perf_counter()
                made[label] = peer([item.path for item in sample])
                bars.append(_bar(label, sample, time.perf_counter() - began))
            except Exception as error:  # noqa: BLE001 - a peer that is absent or breaks is listed with its error
                bars.append(failure(label, error))
        log.info("%s: omnimem", _TITLES[kind][0])
        with Memory(self.folder / kind, config=self.config, device=self.device) as memory:
            memory.workspace.models.build_with(self._stopwatch.build)
            _index(memory, [first])
            self._stopwatch.reset()
            seconds = seconds_of(lambda: _index(memory, rest))
            facts: dict[str, float | str] = {"omnimem's time": self._stopwatch.shares(seconds)}
            if kind == "image" and PLAIN in made:
                facts |= self._picture_facts(memory, sample, made[PLAIN], seconds)
        return Comparison(*_TITLES[kind], [*bars, _bar("omnimem", rest, seconds)], facts)

    def _picture_facts(self, memory: Memory, sample: Sequence[Item], plain: Rows, seconds: float) -> dict[str, float]:
        tables = memory.workspace.tables
        stored = (
            tables.store.files.pieces(one.info.id, "visual", memory.workspace.models.producer("visual"))
            for one in sample
        )
        precision, ceiling = machine.ceilings(self.device).popitem()
        done = self._stopwatch.inputs["visual"] * self.peers.vision.operations / 1e9
        return {
            "mean cosine with the plain loop": fmean(
                float(row["vector"] @ pieces[0].vector) for row, pieces in zip(plain, stored, strict=True) if pieces
            ),
            f"share of the {precision} ceiling, counting the full model's operations": done / seconds / ceiling,
        }


def _index(memory: Memory, items: Sequence[Item]) -> None:
    memory.add_many([Turn(media=[Attachment(item.path, copy=False)]) for item in items], describe="off")


def _bar(label: str, items: Sequence[Item], seconds: float) -> Bar:
    return Bar(label, sum(item.amount for item in items) / seconds, counted(len(items), "file"))
