"""The first pass: read every document, embed every picture, shot and sound, and transcribe all speech."""

from collections.abc import Callable, Sequence

import numpy as np

from omnimem.base.errors import MediaError
from omnimem.base.files import TAG_MARK, Piece
from omnimem.ingest.batching import map_in_batches
from omnimem.media.clips import Speech
from omnimem.media.items import Shot, Stretch
from omnimem.media.jobs import Passages, Shots, Sound
from omnimem.media.transcripts import Heard, merged
from omnimem.protocols import Encoder, Samples, Vectors
from omnimem.runtime import stock
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.decode_worker import End
from omnimem.runtime.engines import File, Perceived
from omnimem.runtime.models import Models

_MIN_LAST_WINDOW_SECONDS = 1.0
_SILENCE = 1e-4
_QUIET_PEAK = 0.1
_SOUND_DEPTH = 35.0  # far less than for speech: hiss has no words, but would get a vector


def read_documents(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield each document's passages. It needs no model."""
    return map_in_batches(decoder.stream([Passages(file.path, file.info.format or "") for file in files]), list, size=1)


def embed_pictures(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield a vector and tags for each photo or shot."""
    encoder = models.visual
    tag = _tagger(encoder, stock.texts("pictures") + stock.texts("writing"), "an image of {}.", count=3)

    def embed(shots: Sequence[Shot]) -> list[Piece]:
        vectors = encoder.encode_frames(np.concatenate([shot.frames for shot in shots]))
        means = unit(np.add.reduceat(vectors, np.cumsum([0, *(len(shot.frames) for shot in shots[:-1])])))
        return [Piece(one.start, one.end, tags, mean) for one, tags, mean in zip(shots, tag(means), means, strict=True)]

    backend = models.config.decode.video_backend
    geometry, size = encoder.geometry, encoder.batch_size
    stream = decoder.stream([Shots(file.path, file.info, geometry, backend) for file in files], ahead=size)
    return map_in_batches(stream, embed, size, weight=lambda shot: len(shot.frames))


def transcribe(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield timed phrases from every track and channel. Whisper hears only what the voice detector lets through."""
    transcriber = models.speech

    def phrases(clips: Sequence[Stretch]) -> list[list[Heard]]:
        heard = transcriber.transcribe([_amplified(clip.samples) for clip in clips])
        return [
            [(clip.source, Piece(_in_file(clip, one.start), _in_file(clip, one.end), one.text)) for one in found]
            for clip, found in zip(clips, heard, strict=True)
        ]

    clips = decoder.stream([Speech(file.path, models.spec("voice")) for file in files], ahead=transcriber.batch_size)
    for index, found in map_in_batches(clips, phrases, transcriber.batch_size):
        yield index, found if isinstance(found, MediaError) else merged([one for clip in found for one in clip])


def embed_sound(models: Models, decoder: DecodePool, files: Sequence[File]) -> Perceived:
    """Yield a vector and a tag for each window of sound, in each track and each channel that holds something else."""
    encoder = models.sound
    tag = _tagger(encoder, stock.texts("sounds"), "the sound of {}", count=1)

    def embed(windows: Sequence[Stretch]) -> list[Piece]:
        vectors = encoder.encode_windows([window.samples for window in windows])
        return [
            Piece(round(window.start, 3), round(window.end, 3), tags, vector)
            for window, tags, vector in zip(windows, tag(vectors), vectors, strict=True)
        ]

    jobs = [Sound(file.path, encoder.sample_rate, encoder.window_seconds, _SOUND_DEPTH) for file in files]
    stream = decoder.stream(jobs, ahead=encoder.batch_size)
    audible = ((job, item) for job, item in stream if isinstance(item, End) or _is_audible(item))
    return map_in_batches(audible, embed, encoder.batch_size)


def mean_direction(vectors: Vectors) -> Vectors:
    return unit(vectors.sum(axis=0))


def unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)


def _tagger(encoder: Encoder, names: Sequence[str], template: str, count: int) -> Callable[[Vectors], list[str]]:
    """Return a function that tags each vector with the `count` nearest of the names."""
    known = stock.vectors(encoder, [template.format(name) for name in names])

    def tag(vectors: Vectors) -> list[str]:
        # A matrix product would wake numpy's threads, which then spin on the cores of the model and the decoders.
        scores, nearest = np.vecdot(vectors[:, np.newaxis], known), []
        for _ in range(count):
            nearest.append(best := scores.argmax(axis=1))
            scores[np.arange(len(scores)), best] = -np.inf
        return [TAG_MARK + ", ".join(names[index] for index in row) for row in np.transpose(nearest).tolist()]

    return tag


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
