"""How well indexing feeds a device: photos from a folder to searchable rows, against what bounds that.

Two comparisons need no model. On a GPU, a third has the real ones.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from omnimem import Config, Memory, OmnimemError
from omnimem.base.files import FileInfo
from omnimem.media.jobs import Shots
from omnimem.protocols import Geometry, Space, Vectors
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Builder
from omnimem_eval.bench.encoding import utilisation
from omnimem_eval.bench.indexing import Stopwatch
from omnimem_eval.bench.material import SIZE, write_photos
from omnimem_eval.bench.report import Bar, Comparison, seconds_of
from omnimem_models.runtime.hardware import place

_PHOTOS_ON_A_CPU, _PHOTOS_ON_A_GPU = 4000, 32_000
_WARM_UP_SHARE = 1 / 16
_STAND_IN_PACES = (1 / 2, 1 / 4)  # of the decoders' own
_DIMENSIONS = {"text": 384, "visual": 768}

log = logging.getLogger("omnimem")


class StandIn:
    """An encoder of text or pictures that holds no core. It sleeps for a fixed time for each frame."""

    geometry, batch_size = Geometry(224, 224), 64

    def __init__(self, dimension: int, frame_seconds: float) -> None:
        self.space = Space("stand-in", "1", "", dimension)
        self._frame_seconds, self._random = frame_seconds, np.random.default_rng(0)

    def split(self, text: str) -> list[str]:
        return [text]

    def encode_frames(self, frames: Sequence[Any]) -> Vectors:
        time.sleep(len(frames) * self._frame_seconds)
        return self.encode_queries(frames)

    def encode_queries(self, texts: Sequence[Any]) -> Vectors:
        rows = self._random.random((len(texts), self.space.dimension), np.float32) - np.float32(0.5)
        unit: Vectors = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return unit

    encode_passages = encode_queries


def compare(config: Config, device: str, folder: Path, scale: float) -> Iterator[Comparison]:
    first = place(device).devices[0]
    count = max(4, round(scale * (_PHOTOS_ON_A_CPU if first.type == "cpu" else _PHOTOS_ON_A_GPU)))
    photos = write_photos(folder / "pipeline" / "timed", count)
    write_photos(folder / "pipeline" / "warm", max(1, round(count * _WARM_UP_SHARE)), seed=1)
    facts: dict[str, float | str] = {"material": f"{count:,} generated {SIZE[0]}x{SIZE[1]} JPEG files"}

    def index(builder: Builder, at_start: Callable[[], None] = lambda: None) -> tuple[float, list[float]]:
        """Return the seconds, and the readings of how busy a GPU was."""
        with Memory(mkdtemp(dir=folder), config=config, device=device) as memory:
            memory.workspace.models.build_with(builder)
            memory.index(folder / "pipeline" / "warm", describe="off")
            at_start()
            with utilisation(first) as readings:
                began, report = time.perf_counter(), memory.index(photos[0].parent, describe="off")
                seconds = time.perf_counter() - began
        if report.failed:
            raise OmnimemError(f"Indexing {report.failed[0].source} failed: {report.failed[0].reason}.")
        return seconds, readings

    def stand_in(frame_seconds: float) -> Builder:
        return lambda role, *_: StandIn(_DIMENSIONS[role], frame_seconds)

    log.info("Pipeline: decoding alone, and with free encoders")
    decoding = _decoding_seconds(config, photos)
    bars = [Bar("decoding alone", count / decoding), Bar("omnimem, free encoders", count / index(stand_in(0))[0])]
    if first.type != "cpu":
        stopwatch = Stopwatch()
        seconds, readings = index(stopwatch.build, stopwatch.reset)
        bars.append(Bar("omnimem", count / seconds, f"GPU {np.mean(readings):.0f}% busy" if readings else ""))
        facts["omnimem's time"] = stopwatch.shares(seconds)
    yield Comparison("Photos, from a folder to searchable rows", "files a second", bars, facts)
    if first.type == "cpu":
        log.info("Pipeline: a stand-in device")
        shares = {pace: decoding / pace / index(stand_in(decoding / pace / count))[0] for pace in _STAND_IN_PACES}
        bars = [Bar(f"at {pace:g} of the decoders' pace", share) for pace, share in shares.items()]
        yield Comparison("A stand-in device, from the first file read to the last row", "busy share", bars)


def _decoding_seconds(config: Config, photos: Sequence[Path]) -> float:
    jobs = [Shots(path, FileInfo("", "image"), StandIn.geometry) for path in photos]
    with closing(DecodePool(config.decode.workers)) as pool:
        pool.collect(jobs[:64])
        return seconds_of(lambda: sum(1 for _ in pool.stream(jobs, ahead=StandIn.batch_size)))
