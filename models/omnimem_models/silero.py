"""Silero's voice detector, through onnxruntime."""

from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from omnimem.base.errors import ConfigError, ModelUnavailableError
from omnimem.protocols import SPEECH_RATE, Samples

_PACKAGED = "silero-vad"
_FILE = "silero_vad_16k_sequence.onnx"
_FRAME_SAMPLES = 512
_CONTEXT_SAMPLES = 64
_FRAME_SECONDS = _FRAME_SAMPLES / SPEECH_RATE
_FRAMES_PER_RUN = 2048
_STATE_SHAPE = (1, 1, 128)
_HOLDING_SHARE = 0.7  # speech that has begun goes on while it scores this share of the threshold
_PAUSE_SECONDS = 0.2
_AUDIBLE_PEAK = 0.3
_MAX_GAIN = 300
_GAIN_REACH_FRAMES = 32


class SileroDetector:
    """`model` is the copy in the silero-vad package, or the path of an ONNX file like it.

    It runs on one CPU core whatever the `device`: the model is too small to gain from more.
    """

    def __init__(
        self,
        model: str = _PACKAGED,
        revision: str | None = None,
        device: str = "auto",
        threshold: float = 0.5,
        min_speech_seconds: float = 0.25,
        pad_seconds: float = 0.2,
    ) -> None:
        if not 0 < threshold < 1:
            raise ConfigError(f"The voice threshold is a probability between 0 and 1, not {threshold}.")
        self._model = model
        self._threshold = threshold
        self._min_speech_seconds = min_speech_seconds
        self._pad_seconds = pad_seconds

    def download_bytes(self) -> int:
        return 0

    def find_speech(self, samples: Samples) -> list[tuple[float, float]]:
        if not samples.any():
            return []
        scores = self._score(_amplify(samples))
        voiced = [
            (first * _FRAME_SECONDS, last * _FRAME_SECONDS)
            for first, last in _runs(scores >= _HOLDING_SHARE * self._threshold)
            if scores[first:last].max() >= self._threshold
        ]
        padded = [
            (max(0.0, start - self._pad_seconds), min(len(samples) / SPEECH_RATE, end + self._pad_seconds))
            for start, end in _join(voiced, _PAUSE_SECONDS)
            if end - start >= self._min_speech_seconds
        ]
        return _join(padded, 0)

    def _score(self, samples: Samples) -> NDArray[np.float32]:
        """The probability of speech in each frame. A frame is shown with the end of the one before."""
        padded = np.pad(samples, (_CONTEXT_SAMPLES, -len(samples) % _FRAME_SAMPLES))
        frames = sliding_window_view(padded, _CONTEXT_SAMPLES + _FRAME_SAMPLES)[::_FRAME_SAMPLES]
        hidden = cell = np.zeros(_STATE_SHAPE, dtype=np.float32)
        scores = []
        for first in range(0, len(frames), _FRAMES_PER_RUN):
            inputs = {"input": frames[first : first + _FRAMES_PER_RUN].copy(), "h": hidden, "c": cell}
            block, hidden, cell = self._session.run(["speech_probs", "hn", "cn"], inputs)
            scores.append(block.ravel())
        return np.concatenate(scores)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        path = self._locate()
        try:
            return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ModelUnavailableError(
                f"The voice detector {path} cannot be loaded: {error} Set `model` in the config to "
                f'"{_PACKAGED}" (pip install "silero-vad>=6.3") or to a copy of {_FILE}.'
            ) from error

    def _locate(self) -> Path:
        if self._model != _PACKAGED:
            return Path(self._model).expanduser()
        package = find_spec("silero_vad")  # importing it would limit torch to one thread
        if package is None or package.origin is None:
            raise ModelUnavailableError('Voice detection needs a package: pip install "silero-vad>=6.3".')
        return Path(package.origin).parent / "data" / _FILE


def _amplify(samples: Samples) -> Samples:
    """Turn quiet passages up, each by itself: the model misses soft speech, most of all after loud."""
    starts = np.arange(0, len(samples), _FRAME_SAMPLES)
    peaks = np.pad(np.maximum.reduceat(np.abs(samples), starts), _GAIN_REACH_FRAMES)
    nearby = sliding_window_view(peaks, 2 * _GAIN_REACH_FRAMES + 1).max(axis=1)
    gains = _AUDIBLE_PEAK / nearby.clip(_AUDIBLE_PEAK / _MAX_GAIN, _AUDIBLE_PEAK)
    return np.asarray(samples * np.interp(np.arange(len(samples)), starts, gains), dtype=np.float32)


def _join(spans: list[tuple[float, float]], gap: float) -> list[tuple[float, float]]:
    """Merge ordered spans that are at most `gap` seconds apart."""
    joined: list[tuple[float, float]] = []
    for start, end in spans:
        if joined and start - joined[-1][1] <= gap:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """Where each run of true flags begins, and where it has ended."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [[int(first), int(last)] for first, last in edges.reshape(-1, 2)]
