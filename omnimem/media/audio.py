"""The sound of every track and channel as mono at any rate, a stretch at a time, without an ffmpeg program."""

import io
import wave
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import numpy as np

from omnimem.base.errors import MediaError
from omnimem.media import channels, containers
from omnimem.media.items import Stretch
from omnimem.protocols import SPEECH_RATE, Samples

_GAP_SECONDS = 0.5  # a longer jump in the timestamps is a hole in the track
_EXCERPT_STEP_SECONDS = 10
_SILENCE = 1e-3


def stretches(path: Path, rate: int, seconds: float, depth: float = 0.0) -> Iterator[Stretch]:
    """Each track in consecutive stretches, timed as a player would show them. The default track comes first.

    Channels that hold different things give a stretch each, down to `depth` decibels below the loudest.
    """
    for track, _, start, block in _blocks(path, rate, seconds):
        for channel, samples in channels.sources(block, rate, depth):
            yield Stretch(start, samples, rate, (track, channel))


def excerpt(path: Path, start: float, end: float) -> bytes:
    """All sound between two seconds, as a 16 kHz mono WAV file. A track in another language is heard only alone."""
    first, last = round(start * SPEECH_RATE), round(end * SPEECH_RATE)
    tracks: dict[tuple[int, str | None], Samples] = {}
    for track, language, second, block in _blocks(path, SPEECH_RATE, _EXCERPT_STEP_SECONDS, until=end):
        at = round(second * SPEECH_RATE)
        if (part := block[:, max(0, first - at) : max(0, last - at)]).size:
            before = tracks.get((track, language), np.zeros(0, np.float32))[: (offset := max(0, at - first))]
            tracks[track, language] = np.concatenate([_padded(before, offset), channels.mixed(part)])
    audible = [(language, one) for (_, language), one in tracks.items() if np.abs(one).max() > _SILENCE]
    heard = [one for language, one in audible if not language or audible[0][0] in (None, language)]
    heard = heard or list(tracks.values())
    output = io.BytesIO()
    with wave.open(output, "wb") as file:
        file.setparams((1, 2, SPEECH_RATE, 0, "NONE", ""))
        if heard:
            mono = channels.mixed(np.stack([_padded(one, max(map(len, heard))) for one in heard]))
            file.writeframes((mono.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return output.getvalue()


def _blocks(
    path: Path, rate: int, seconds: float, until: float = np.inf
) -> Iterator[tuple[int, str | None, float, Samples]]:
    """One track after another: its number and language, a second, and all its channels from then on.

    It is an error if no track can be decoded.
    """
    with containers.opened(path) as container:
        count = len(containers.tracks(container, "audio"))
    failures = []
    for number in range(count):
        with containers.opened(path) as container:
            track = containers.tracks(container, "audio")[number]
            language = None if track.language == "und" else track.language
            try:
                for start, block in _track_blocks(container, track, rate, round(rate * seconds)):
                    if start >= until:
                        break
                    yield number, language, start, block
            except MediaError as error:
                failures.append(error)
    if len(failures) == count:
        raise failures[0] if failures else MediaError("it has no sound")


def _track_blocks(container: Any, track: Any, rate: int, size: int) -> Iterator[tuple[float, Samples]]:
    held: list[Samples] = []
    start, count, origin = 0.0, 0, containers.origin(container)
    for time, samples in _resampled(containers.decoded(container, track), rate):
        follows = start + count / rate
        has_gap = time is not None and time - origin - follows > _GAP_SECONDS
        if has_gap or (held and len(samples) != len(held[0])):
            if count:
                yield start, _joined(held)
            held, start, count = [], time - origin if time is not None and has_gap else follows, 0
        held.append(samples)
        count += samples.shape[1]
        while count >= size:
            joined = _joined(held)
            yield start, joined[:, :size]
            held, start, count = [joined[:, size:]], start + size / rate, count - size
    if count:
        yield start, _joined(held)


def _joined(parts: list[Samples]) -> Samples:
    return np.nan_to_num(np.ascontiguousarray(np.concatenate(parts, axis=1)), copy=False, posinf=1, neginf=-1)


def _padded(samples: Samples, size: int) -> Samples:
    return np.pad(samples, (0, size - len(samples)))


def _resampled(frames: Iterable[Any], rate: int) -> Iterator[tuple[float | None, Samples]]:
    """Resample, starting afresh whenever a track changes its rate or channels midway."""

    def convert(resampler: av.AudioResampler, frame: Any) -> Iterator[tuple[float | None, Samples]]:
        time = None if frame is None else frame.time
        for converted in resampler.resample(frame):
            yield time, np.asarray(converted.to_ndarray(), np.float32).reshape(converted.samples, -1).T

    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler("flt", rate=rate)
        for frame in alike:
            yield from convert(resampler, frame)
        yield from convert(resampler, None)
