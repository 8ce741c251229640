"""The sound of every track and channel as mono at any rate, a stretch at a time, without an ffmpeg program.

Channels become mono without losing what any of them holds. Arrays of several are (channel, sample).
"""

import io
import wave
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
from einops import rearrange

from omnimem.base.errors import MediaError
from omnimem.media import containers
from omnimem.media.items import Stretch
from omnimem.protocols import SPEECH_RATE, Samples

_GAP_SECONDS = 0.5  # a longer jump in the timestamps is a hole in the track
_EXCERPT_STEP_SECONDS = 10
_SILENCE = 1e-3
_SILENT_BAND = 1e-5
_NEGLIGIBLE = 1e-4  # of the main signal's energy
_FRAME_SECONDS = 0.064
_FRAMES_COMPARED = 16  # at a time, which is about a second
_BAND_EDGES = np.geomspace(100, 7000, 21)
_ALIKE = 0.8  # the cosine between two spectrograms


def stretches(path: Path, rate: int, seconds: float, depth: float = 0.0) -> Iterator[Stretch]:
    """Each track in consecutive stretches, timed as a player would show them. The default track comes first.

    Channels that hold different things give a stretch each, down to `depth` decibels below the loudest.
    """
    for track, _, start, block in _blocks(path, rate, seconds):
        for channel, samples in _sources(block, rate, depth):
            yield Stretch(start, samples, rate, (track, channel))


def excerpt(path: Path, start: float, end: float) -> bytes:
    """All sound between two seconds, as a 16 kHz mono WAV file. A track in another language is heard only alone."""
    first, last = round(start * SPEECH_RATE), round(end * SPEECH_RATE)
    tracks: dict[tuple[int, str | None], Samples] = {}
    for track, language, second, block in _blocks(path, SPEECH_RATE, _EXCERPT_STEP_SECONDS, until=end):
        at = round(second * SPEECH_RATE)
        if (part := block[:, max(0, first - at) : max(0, last - at)]).size:
            before = tracks.get((track, language), np.zeros(0, np.float32))[: (offset := max(0, at - first))]
            tracks[track, language] = np.concatenate([_padded(before, offset), _mixed(part)])
    audible = [(language, one) for (_, language), one in tracks.items() if np.abs(one).max() > _SILENCE]
    heard = [one for language, one in audible if not language or audible[0][0] in (None, language)]
    heard = heard or list(tracks.values())
    output = io.BytesIO()
    with wave.open(output, "wb") as file:
        file.setparams((1, 2, SPEECH_RATE, 0, "NONE", ""))
        if heard:
            mono = _mixed(np.stack([_padded(one, max(map(len, heard))) for one in heard]))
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


def _sources(channels: Samples, rate: int, depth: float) -> list[tuple[int, Samples]]:
    """One signal for each group of channels that sound alike, with the number of the group's first channel.

    So a voice is heard apart from a loud neighbour, and two voices apart from each other. A channel that is always
    `depth` decibels below a louder one stays with that.
    """
    if len(channels) == 1:
        return [(0, channels[0])]
    spectra = [_spectrogram(channel, rate) for channel in channels]
    groups: list[list[int]] = []
    for number in np.argsort(-np.square(channels).sum(axis=1), kind="stable").tolist():
        if group := next((one for one in groups if not _differs(spectra[number], spectra[one[0]], depth)), None):
            group.append(number)
        else:
            groups.append([number])
    return [(min(group), _mixed(channels[sorted(group)])) for group in groups]


def _mixed(channels: Samples) -> Samples:
    """Mono in which nothing cancels out, as it does in the mean of channels of opposite phase.

    It is what the channels have most in common, plus what is left with its phase turned by a quarter.
    """
    if len(channels) == 1:
        return np.asarray(channels[0])
    energies, axes = np.linalg.eigh(channels.astype(np.float64) @ channels.T)
    main = axes[:, -1]
    scale = np.abs(main).max()
    scale *= np.sign(main[np.abs(main) > scale / 2][0])  # the first strong channel keeps its level and its sign
    mono = (main * scale).astype(np.float32) @ channels
    if energies[:-1].sum() > _NEGLIGIBLE * energies[-1]:
        rest = (axes[:, :-1].sum(axis=1) * scale).astype(np.float32) @ channels
        size = 1 << len(rest).bit_length()
        mono += np.fft.irfft(np.fft.rfft(rest, size) * 1j, size)[: len(rest)]
    return np.asarray(mono / max(1.0, float(np.abs(mono).max(initial=0))), dtype=np.float32)


def _spectrogram(samples: Samples, rate: int) -> Samples:
    """The amplitude in each band and frame, with a row for each run of frames that is compared."""
    size = round(rate * _FRAME_SECONDS)
    frames = np.pad(samples, (0, -len(samples) % (size * _FRAMES_COMPARED))).reshape(-1, size)
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(size).astype(np.float32)))) / size**2
    edges = np.unique(np.round(_BAND_EDGES * _FRAME_SECONDS).astype(int).clip(max=power.shape[1] - 1))
    bands = np.sqrt(np.add.reduceat(power, edges, axis=1))
    return np.asarray(rearrange(bands, "(run frame) band -> run (frame band)", frame=_FRAMES_COMPARED), np.float32)


def _differs(one: Samples, louder: Samples, depth: float) -> bool:
    """Whether, at some time, a channel holds something else than a louder one that could drown it or be drowned."""
    own, other = np.linalg.norm(one, axis=1), np.linalg.norm(louder, axis=1)
    both_sound = (own > np.maximum(_SILENT_BAND, other * 10 ** (-depth / 20))) & (other > own / 10)
    return bool((both_sound & ((one * louder).sum(axis=1) < _ALIKE * own * other)).any())
