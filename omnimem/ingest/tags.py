"""Zero-shot tags, from vectors that are already computed."""

from collections.abc import Sequence

import numpy as np

from omnimem.base.captions import TAG_MARK
from omnimem.protocols import Encoder, Vectors
from omnimem.runtime import stock


class Tagger:
    def __init__(self, encoder: Encoder, names: Sequence[str], template: str, count: int) -> None:
        self._names = names
        self._vectors = stock.vectors(encoder, [template.format(name) for name in names])
        self._count = count

    def __call__(self, vector: Vectors) -> str:
        nearest = np.argsort(-(self._vectors @ vector))[: self._count]
        return TAG_MARK + ", ".join(self._names[index] for index in nearest)


def picture_tagger(encoder: Encoder) -> Tagger:
    return Tagger(encoder, stock.texts("pictures") + stock.texts("writing"), "an image of {}.", count=3)


def sound_tagger(encoder: Encoder) -> Tagger:
    return Tagger(encoder, stock.texts("sounds"), "the sound of {}", count=1)


def suggests_writing(tags: str) -> bool:
    """Whether a picture's tags make it a document, a chart or a screen."""
    return not set(tags.removeprefix(TAG_MARK).split(", ")).isdisjoint(stock.texts("writing"))
