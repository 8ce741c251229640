"""Mono sound at any rate, a stretch at a time, without an ffmpeg program."""

import io
import wave
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from omnimem.media import containers
from omnimem.media.items import Stretch
from omnimem.protocols import SPEECH_RATE, Samples

_GAP_SECONDS = 0.5  # a longer jump in the timestamps is a hole in the track


def stretches(path: Path, rate: int, seconds: float) -> Iterator[Stretch]:
    """The default sound track in consecutive stretches, timed as a player would show them."""
    size = round(rate * seconds)
    with containers.opened(path) as container:
        track = containers.default_track(container, "audio")
        held: list[Samples] = []
        start, count = 0.0, 0
        for time, samples in _resampled(containers.decoded(container, track), rate):
            second = None if time is None else time - containers.origin(container)
            if second is not None and second - (start + count / rate) > _GAP_SECONDS:
                if count:
                    yield Stretch(start, _joined(held), rate)
                held, start, count = [], second, 0
            held.append(samples)
            count += len(samples)
            while count >= size:
                joined = _joined(held)
                yield Stretch(start, joined[:size], rate)
                held, start, count = [joined[size:]], start + size / rate, count - size
        if count:
            yield Stretch(start, _joined(held), rate)


def excerpt(path: Path, start: float, end: float) -> bytes:
    """The sound between two seconds, as a 16 kHz WAV file."""
    output = io.BytesIO()
    with wave.open(output, "wb") as file:
        file.setparams((1, 2, SPEECH_RATE, 0, "NONE", ""))
        for stretch in stretches(path, SPEECH_RATE, 10):
            if stretch.start >= end:
                break
            first, last = (max(0, round((second - stretch.start) * SPEECH_RATE)) for second in (start, end))
            file.writeframes((stretch.samples[first:last].clip(-1, 1) * 32767).astype("<i2").tobytes())
    return output.getvalue()


def _joined(parts: list[Samples]) -> Samples:
    return np.nan_to_num(np.concatenate(parts), copy=False)


def _resampled(frames: Iterable[Any], rate: int) -> Iterator[tuple[float | None, Samples]]:
    """Resample, starting afresh whenever a track changes its rate or channels midway."""

    def convert(resampler: av.AudioResampler, frame: Any) -> Iterator[tuple[float | None, Samples]]:
        time = None if frame is None else frame.time
        for converted in resampler.resample(frame):
            yield time, converted.to_ndarray().mean(axis=0, dtype=np.float32)

    resampler, shape = None, None
    for frame in frames:
        if resampler is None or shape != (frame.format.name, frame.layout.name, frame.sample_rate):
            if resampler is not None:
                yield from convert(resampler, None)
            resampler = av.AudioResampler("fltp", rate=rate)
            shape = (frame.format.name, frame.layout.name, frame.sample_rate)
        yield from convert(resampler, frame)
    if resampler is not None:
        yield from convert(resampler, None)
