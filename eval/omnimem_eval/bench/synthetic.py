"""As many turns as a benchmark wants, with vectors that cost nothing to make.

A passage is a few stock phrases among common words, and its vector a blend of those phrases' real ones. So
real queries find them, and there are no tidy clusters to flatter an index.
"""

import re
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from omnimem import Turn
from omnimem.protocols import Encoder, Vectors
from omnimem.runtime import stock

_PHRASES_PER_TURN, _WORDS_PER_TURN = 4, 16
_TURNS_PER_SESSION = 20
_NOISE = 0.3
_BEGINNING = datetime(2020, 1, 1, tzinfo=UTC)


def turns(numbers: range, passages: int = 1) -> list[Turn]:
    """Each passage is a line."""
    phrases, words = stock.texts("pictures"), re.findall(r"\w+", " ".join(stock.texts("queries")))

    def passage(number: int) -> str:
        rng = np.random.default_rng(number)
        topics = ", ".join(phrases[at] for at in rng.integers(len(phrases), size=_PHRASES_PER_TURN))
        return f"{topics}: {' '.join(words[at] for at in rng.integers(len(words), size=_WORDS_PER_TURN))} {number}"

    return [
        Turn(
            "\n".join(map(passage, range(number * passages, (number + 1) * passages))),
            at=_BEGINNING + timedelta(minutes=number),
            session=str(number // _TURNS_PER_SESSION),
        )
        for number in numbers
    ]


def queries(count: int) -> list[str]:
    phrases, rng = stock.texts("pictures"), np.random.default_rng(0)
    pairs = rng.integers(len(phrases), size=(count, 2))
    return [f"What did I say about the {phrases[one]} and the {phrases[other]}?" for one, other in pairs]


class BlendingEncoder:
    """Stands in for an encoder's passages. Queries go to the real one."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        vectors = stock.vectors(encoder, stock.texts("pictures"))
        self._centre = vectors.mean(axis=0)
        self._phrases = dict(zip(stock.texts("pictures"), vectors - self._centre, strict=True))
        self._noise = _NOISE * float(vectors.std(axis=0).mean())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._encoder, name)

    def split(self, text: str) -> list[str]:
        return text.splitlines()

    def encode_passages(self, texts: Sequence[str]) -> Vectors:
        rows = np.stack([self._blend(text) for text in texts]).astype(np.float32)
        unit: Vectors = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return unit

    def _blend(self, text: str) -> Any:
        topics = [self._phrases.get(topic, 0) for topic in text.partition(":")[0].split(", ")]
        noise = np.random.default_rng(zlib.crc32(text.encode())).normal(0, self._noise, len(self._centre))
        return self._centre + sum(topics) / np.sqrt(len(topics)) + noise
