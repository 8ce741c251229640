"""Clips to phrases: listen, drop what is invented, and listen again to what was left out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from omnimem.base.errors import ConfigError, InputError
from omnimem.protocols import SPEECH_CLIP_SECONDS, SPEECH_RATE, Phrase, Samples
from omnimem_models.runtime.batching import SAMPLES, Runner, Tensors
from omnimem_models.runtime.hardware import Placement
from omnimem_models.speech.decoding import Decoder, decode
from omnimem_models.speech.hypothesis import Hypothesis, Vocabulary
from omnimem_models.speech.spectrograms import spectrograms

MIN_CONFIDENCE = 0.3

_ROUNDS = 4
_SHORTEST_HALVED_SECONDS = 6
_SHORTEST_ANNOUNCED_REST_SECONDS = 0.5
_SHORTEST_REST_SECONDS = 2
_PAUSE_SAMPLES = SPEECH_RATE // 10


@dataclass(frozen=True)
class _Piece:
    """Some or all of a clip, from its sample `first` on."""

    clip: int
    first: int
    samples: Samples

    def cut(self, start: int, stop: int | None = None) -> "_Piece":
        return _Piece(self.clip, self.first + start, self.samples[start:stop])

    def halves(self) -> list["_Piece"]:
        """Cut at the quietest moment of the middle third."""
        third = len(self.samples) // 3 // _PAUSE_SAMPLES * _PAUSE_SAMPLES
        loudness = np.abs(self.samples[third : 2 * third]).reshape(-1, _PAUSE_SAMPLES).mean(axis=1)
        pause = third + int(loudness.argmin()) * _PAUSE_SAMPLES + _PAUSE_SAMPLES // 2
        return [self.cut(0, pause), self.cut(pause)]

    def place(self, phrase: Phrase) -> Phrase:
        """Count a phrase's times from the clip's start, in whole samples so that no sum overshoots."""
        start, end = (self.first + round(second * SPEECH_RATE) for second in (phrase.start, phrase.end))
        return Phrase(start / SPEECH_RATE, end / SPEECH_RATE, phrase.text)


class BaseTranscriber(ABC):
    """Everything about transcribing with Whisper that does not depend on the library.

    `language` is a code such as "en"; without one, each clip's language is detected. A clip whose
    words have less than `min_confidence` yields no phrases.
    """

    def __init__(
        self,
        placement: Placement,
        batch_size: int | None,
        language: str | None,
        min_confidence: float,
    ) -> None:
        if not 0 <= min_confidence < 1:
            raise ConfigError(f"min_confidence is at least 0 and less than 1, not {min_confidence}.")
        usual = 16 if placement.int8 else 8 if placement.on_cpu else 32
        self._runner = Runner(self._load, placement, batch_size or usual)
        self._language = language
        self._min_confidence = min_confidence

    @property
    def batch_size(self) -> int:
        return self._runner.items_per_call

    def transcribe(self, clips: Sequence[Samples]) -> list[list[Phrase]]:
        if (longest := max(map(len, clips), default=0) / SPEECH_RATE) > SPEECH_CLIP_SECONDS:
            raise InputError(f"A clip lasts {longest} s. Cut it into clips of {SPEECH_CLIP_SECONDS} s or less.")
        found: list[list[Phrase]] = [[] for _ in clips]
        forward = partial(self._hypotheses, language=self._language)
        pieces = [_Piece(index, 0, clip) for index, clip in enumerate(clips)]
        for rounds_left in reversed(range(_ROUNDS)):
            heard, pieces = [piece for piece in pieces if piece.samples.any()], []
            hypotheses = self._runner.map(heard, self._collate, forward, lambda piece: len(piece.samples))
            for piece, hypothesis in zip(heard, hypotheses, strict=True):
                if rounds_left and self._deserves_halving(hypothesis):
                    pieces += piece.halves()
                elif hypothesis.confidence >= self._min_confidence:
                    found[piece.clip] += map(piece.place, hypothesis.phrases)
                    pieces += _rest(piece, hypothesis)
        return [sorted(phrases, key=lambda phrase: phrase.start) for phrases in found]

    def _deserves_halving(self, hypothesis: Hypothesis) -> bool:
        """Whether a long piece holds speech that the model failed on. It seldom fails on both halves."""
        failed = hypothesis.derailed or hypothesis.skipped_speech or hypothesis.confidence < self._min_confidence
        return failed and hypothesis.speech_probability > 0.5 and hypothesis.seconds >= _SHORTEST_HALVED_SECONDS

    def _collate(self, pieces: Sequence[_Piece]) -> Tensors:
        lengths = [len(piece.samples) for piece in pieces]
        samples = np.zeros((len(pieces), max(lengths)), np.float32)
        for row, piece in zip(samples, pieces, strict=True):
            row[: len(piece.samples)] = piece.samples
        return {SAMPLES: torch.from_numpy(samples), "lengths": torch.tensor(lengths)}

    def _hypotheses(self, model: Any, batch: Tensors, language: str | None) -> list[Hypothesis]:
        features = spectrograms(batch[SAMPLES], self._bands).to(self._runner.placement.dtype)
        with self._decoder(model, features, batch["lengths"]) as decoder:
            return decode(decoder, batch["lengths"], self._vocabulary, language)

    def _transcribe_once(self, model: Any, clip: Samples) -> list[Phrase]:
        """A model's first hypothesis of an English clip, on the CPU."""
        return self._hypotheses(model, self._collate([_Piece(0, 0, clip)]), None)[0].phrases

    @abstractmethod
    def _load(self, dtype: torch.dtype) -> torch.nn.Module: ...

    @property
    @abstractmethod
    def _bands(self) -> int:
        """How many mel bands the encoder takes."""

    @abstractmethod
    def _decoder(self, model: Any, features: torch.Tensor, lengths: torch.Tensor) -> AbstractContextManager[Decoder]:
        """Run the encoder, and lend a decoder over its output."""

    @property
    @abstractmethod
    def _vocabulary(self) -> Vocabulary: ...


def _rest(piece: _Piece, hypothesis: Hypothesis) -> list[_Piece]:
    """What follows the last phrase, if it may hold words.

    Whisper leaves out a phrase that it takes to run past the end, and invents one if made to go on.
    """
    if not (phrases := hypothesis.phrases):
        return []
    shortest = _SHORTEST_ANNOUNCED_REST_SECONDS if hypothesis.broke_off else _SHORTEST_REST_SECONDS
    end = phrases[-1].end
    return [piece.cut(round(end * SPEECH_RATE))] if hypothesis.seconds - end >= shortest else []
