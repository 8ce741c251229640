"""The first pass: read every document, embed every picture, shot and sound, and transcribe all speech."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from omnimem.base.errors import MediaError
from omnimem.base.files import TAG_MARK, Piece
from omnimem.ingest.batching import map_in_batches
from omnimem.media.clips import SpeechCutter
from omnimem.media.items import Shot, Stretch
from omnimem.media.jobs import Passages, Shots, Sound
from omnimem.media.transcripts import Heard, merged
from omnimem.protocols import SPEECH_CLIP_SECONDS, SPEECH_RATE, Encoder, Samples, Vectors, VoiceDetector
from omnimem.runtime import stock
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.decode_worker import End
from omnimem.runtime.engines import File, Perceived
from omnimem.runtime.models import Models

_MIN_LAST_WINDOW_SECONDS = 1.0
_SILENCE = 1e-4
_QUIET_PEAK = 0.1
# How many decibels below its neighbour a channel is still heard by itself. Hiss has no words, but would get a vector.
_SPEECH_DEPTH, _SOUND_DEPTH = 70.0, 35.0


def read_documents(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield each document's passages. It needs no model."""
    return map_in_batches(decoder.stream([Passages(file.path, file.info.format or "") for file in files]), list, size=1)


def embed_pictures(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield a vector and tags for each photo or shot."""
    encoder = models.visual
    tag = _tagger(encoder, stock.texts("pictures") + stock.texts("writing"), "an image of {}.", count=3)

    def embed(shots: Sequence[Shot]) -> list[Piece]:
        vectors = encoder.encode_frames(np.concatenate([shot.frames for shot in shots]))
        per_shot = np.split(vectors, np.cumsum([len(shot.frames) for shot in shots])[:-1])
        means = [mean_direction(frames) for frames in per_shot]
        return [Piece(shot.start, shot.end, tag(mean), mean) for shot, mean in zip(shots, means, strict=True)]

    backend = models.config.decode.video_backend
    stream = decoder.stream([Shots(file.path, file.info, encoder.geometry, backend) for file in files])
    return map_in_batches(stream, embed, encoder.batch_size, weight=lambda shot: len(shot.frames))


def transcribe(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield timed phrases from every track and channel. Whisper hears only what the voice detector lets through."""
    transcriber = models.speech

    def phrases(clips: Sequence[Stretch]) -> list[list[Heard]]:
        heard = transcriber.transcribe([_amplified(clip.samples) for clip in clips])
        return [
            [(clip.source, Piece(_in_file(clip, one.start), _in_file(clip, one.end), one.text)) for one in found]
            for clip, found in zip(clips, heard, strict=True)
        ]

    stream = decoder.stream([Sound(file.path, SPEECH_RATE, SPEECH_CLIP_SECONDS, _SPEECH_DEPTH) for file in files])
    clips = _speech_only(stream, models.voice)
    for index, found in map_in_batches(clips, phrases, transcriber.batch_size):
        yield index, found if isinstance(found, MediaError) else merged([one for clip in found for one in clip])


def embed_sound(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield a vector and a tag for each window of sound, in each track and each channel that holds something else."""
    encoder = models.sound
    tag = _tagger(encoder, stock.texts("sounds"), "the sound of {}", count=1)

    def embed(windows: Sequence[Stretch]) -> list[Piece]:
        vectors = encoder.encode_windows([window.samples for window in windows])
        return [
            Piece(round(window.start, 3), round(window.end, 3), tag(vector), vector)
            for window, vector in zip(windows, vectors, strict=True)
        ]

    jobs = [Sound(file.path, encoder.sample_rate, encoder.window_seconds, _SOUND_DEPTH) for file in files]
    stream = decoder.stream(jobs)
    audible = ((job, item) for job, item in stream if isinstance(item, End) or _is_audible(item))
    return map_in_batches(audible, embed, encoder.batch_size)


def mean_direction(vectors: Vectors) -> Vectors:
    total: Vectors = vectors.sum(axis=0)
    return total / (np.linalg.norm(total) or np.float32(1))


def _tagger(encoder: Encoder, names: Sequence[str], template: str, count: int) -> Callable[[Vectors], str]:
    """Return a function that tags a vector with the `count` nearest of the names."""
    vectors = stock.vectors(encoder, [template.format(name) for name in names])
    return lambda vector: TAG_MARK + ", ".join(names[index] for index in np.argsort(-(vectors @ vector))[:count])


def _speech_only(stream: Iterable[tuple[int, Any]], detector: VoiceDetector) -> Iterator[tuple[int, Any]]:
    cutters: defaultdict[int, dict[tuple[int, int], SpeechCutter]] = defaultdict(dict)
    for job, item in stream:
        if isinstance(item, End):
            items = [*(clip for cutter in cutters.pop(job, {}).values() for clip in cutter.finish()), item]
        else:
            items = [*cutters[job].setdefault(item.source, SpeechCutter(detector)).feed(item)]
        yield from ((job, one) for one in items)


def _amplified(speech: Samples) -> Samples:
    """Very quiet speech is turned up, as Whisper's features depend on the level."""
    peak = float(np.abs(speech).max(initial=0))
    return speech * np.float32(_QUIET_PEAK / peak) if 0 < peak < _QUIET_PEAK else speech


def _in_file(clip: Stretch, second: float) -> float:
    """Return a second of a clip as a second of its file, rounded down so as never to pass its end."""
    return int(min(clip.start + second, clip.end) * 100) / 100


def _is_audible(window: Stretch) -> bool:
    is_scrap = window.start > 0 and window.end - window.start < _MIN_LAST_WINDOW_SECONDS
    return not is_scrap and float(np.abs(window.samples).max()) > _SILENCE
