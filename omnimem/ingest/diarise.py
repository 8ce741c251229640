"""Tell apart the voices of one recording: which of its phrases each one speaks, and what it sounds like."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from omnimem.base.errors import MediaError
from omnimem.base.files import Piece
from omnimem.ingest.batching import map_in_batches
from omnimem.ingest.perceive import mean_direction
from omnimem.media.items import Stretch
from omnimem.media.jobs import Sound
from omnimem.protocols import SPEECH_CLIP_SECONDS, SPEECH_RATE, Likeness, Samples, Vectors
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.decode_worker import End
from omnimem.runtime.engines import File, Perceived
from omnimem.runtime.models import Models

_FRAME_SAMPLES, _KEPT_FRAMES = 480, 7  # so much is kept around each frame that is not a pause
_PAUSE_SHARE = 1 / 15  # of the level of a phrase's loud frames
_MAX_OVERLAP_SECONDS = 0.5
_MIN_WINDOWS = 2  # of a voice: one alone is like too many people


class _Window(NamedTuple):
    """A part of a phrase in one track and channel. `data` has its samples, and later its vector."""

    phrase: int
    source: tuple[int, int]
    energy: float
    data: Samples


def find_voices(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield each phrase that is surely in one voice, with that voice's number. Its first phrase has its voiceprint."""
    encoder = models.speakers
    size = round(encoder.window_seconds * SPEECH_RATE)
    spans = [np.array([(one.start, one.end) for one in file.shots], float).reshape(-1, 2) for file in files]

    def embed(windows: Sequence[_Window]) -> list[_Window]:
        vectors = encoder.encode_windows([window.data for window in windows])
        return [window._replace(data=vector) for window, vector in zip(windows, vectors, strict=True)]

    stream = decoder.stream([Sound(file.path, SPEECH_RATE, SPEECH_CLIP_SECONDS) for file in files])
    windows = (
        (job, one)
        for job, item in stream
        for one in ([item] if isinstance(item, End) else _windows(item, spans[job], size))
    )
    for index, found in map_in_batches(windows, embed, encoder.batch_size):
        yield index, found if isinstance(found, MediaError) else _voices(spans[index], found, encoder.likeness)


def _windows(stretch: Stretch, spans: Any, size: int) -> Iterator[_Window]:
    """Yield evenly spread windows of the phrases in a stretch, without their pauses. Under half a window is none."""
    for phrase in np.flatnonzero((spans[:, 0] < stretch.end) & (spans[:, 1] > stretch.start)).tolist():
        first, last = ((spans[phrase] - stretch.start).clip(min=0) * SPEECH_RATE).astype(int)
        speech = _without_pauses(stretch.samples[first:last])
        for at in np.linspace(0, max(0, len(speech) - size), round(len(speech) / size)).astype(int):
            samples = speech[at : at + size]
            yield _Window(phrase, stretch.source, float(samples @ samples), samples)


def _without_pauses(samples: Samples) -> Samples:
    frames = samples[: len(samples) - len(samples) % _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    if len(frames) < _KEPT_FRAMES:
        return samples
    levels = frames.std(axis=1)
    is_loud = levels > _PAUSE_SHARE * np.percentile(levels, 90)
    return frames[np.convolve(is_loud, np.ones(_KEPT_FRAMES), "same") > 0].ravel()


def _voices(spans: Any, windows: Sequence[_Window], likeness: Likeness) -> list[Piece]:
    phrases = {
        phrase: vectors
        for phrase, vectors in _in_loudest_source(windows).items()
        if not _is_talked_over(spans, phrase) and _is_one_voice(vectors, likeness.in_phrase)
    }
    pieces = []
    for number, group in enumerate(_grouped(phrases, likeness.in_recording)):
        if len(vectors := np.concatenate([phrases[phrase] for phrase in group])) >= _MIN_WINDOWS:
            for at, (start, end) in enumerate(spans[sorted(group)].tolist()):
                pieces.append(Piece(start, end, str(number), None if at else mean_direction(vectors)))
    return sorted(pieces, key=lambda piece: piece.start or 0.0)


def _in_loudest_source(windows: Sequence[_Window]) -> dict[int, Vectors]:
    """Return the vectors of each phrase's windows."""
    heard: defaultdict[tuple[int, tuple[int, int]], list[_Window]] = defaultdict(list)
    for window in windows:
        heard[window.phrase, window.source].append(window)
    loudest_last = sorted(heard.values(), key=lambda own: sum(window.energy for window in own))
    return {own[0].phrase: np.stack([window.data for window in own]) for own in loudest_last}


def _is_talked_over(spans: Any, phrase: int) -> bool:
    """Whether another track or channel has words at the same time, so that it is not known which sound is whose."""
    shared = np.minimum(spans[:, 1], spans[phrase, 1]) - np.maximum(spans[:, 0], spans[phrase, 0])
    return bool(np.delete(shared, phrase).max(initial=0) > _MAX_OVERLAP_SECONDS)


def _is_one_voice(vectors: Vectors, least: float) -> bool:
    return all(vectors[:at].mean(axis=0) @ vectors[at:].mean(axis=0) >= least for at in range(1, len(vectors)))


def _grouped(phrases: dict[int, Vectors], least: float) -> list[list[int]]:
    """Return the phrases of each voice. The longest go first, as they are the surest.

    Two sets of windows are compared by the mean similarity of their pairs, which does not depend on their sizes.
    """
    groups: list[list[int]] = []
    sums: list[Vectors] = []
    counts: list[int] = []
    for phrase, vectors in sorted(phrases.items(), key=lambda pair: -len(pair[1])):
        similarities = np.stack(sums) @ vectors.mean(axis=0) / counts if groups else np.zeros(1)
        if similarities[best := int(similarities.argmax())] >= least:
            groups[best].append(phrase)
            sums[best] += vectors.sum(axis=0)
            counts[best] += len(vectors)
        else:
            groups.append([phrase])
            sums.append(vectors.sum(axis=0))
            counts.append(len(vectors))
    return groups
