"""An encoder that nobody measured gets the default's scale of evidence from stock pairs."""

from types import SimpleNamespace

import numpy as np
import pytest

from omnimem import Turn
from omnimem.protocols import Geometry, Space
from omnimem.recall.calibration import calibration, equated
from omnimem.runtime import stock

WORDS = {"backend": "toy", "model": "other words"}


class Knowing:
    """Knows which stock pairs match. All its similarities lie between `base` and 1."""

    geometry = Geometry(8, 8)

    def __init__(self, base):
        self.base, self.space, self.calls = base, Space("knowing", "1", str(base), 41), 0
        self.topics = {text: at for name in ("queries", "answers") for at, text in enumerate(stock.texts(name))}
        captions = [entry.split(": ") for entry in stock.texts("captions")]
        pictures = sorted({name for name, _ in captions})
        self.topics |= {text: 32 + pictures.index(name) for name, text in captions}

    def _vectors(self, topics):
        self.calls += 1
        return np.sqrt((1 - self.base) * np.eye(41)[topics] + self.base * np.eye(41)[40], dtype=np.float32)

    def encode_queries(self, texts):
        return self._vectors([self.topics[text] for text in texts])

    encode_passages = encode_queries

    def encode_frames(self, frames):
        return self._vectors([32 + at for at in range(len(frames))])


def with_only(encoder):
    return SimpleNamespace(text=encoder, visual=encoder, get=lambda role: encoder, memo={})


@pytest.mark.parametrize("base", [0.0, 0.7])
def test_the_evidence_of_a_text_encoder_does_not_depend_on_its_range(base):
    fit = equated(with_only(Knowing(base)), "text")
    assert [(one - fit.floor) / fit.scale for one in (base, 1)] == pytest.approx([-0.48, 0.72], abs=0.01)


def test_a_picture_encoder_is_equated_once_for_each_machine():
    wide, narrow = (equated(with_only(Knowing(base)), "visual") for base in (0.1, 0.55))
    assert wide.scale == pytest.approx(2 * narrow.scale)
    assert not wide.is_guess
    assert equated(with_only(again := Knowing(0.1)), "visual") == wide
    assert again.calls == 0


def test_an_encoder_that_fails_the_stock_pairs_is_calibrated_from_the_store(open_memory, monkeypatch):
    memory = open_memory(text=WORDS)
    memory.add_many(Turn(f"{topic} lesson") for topic in ("pottery", "gardening", "bicycle"))
    tables, models, _ = memory.workspace
    monkeypatch.setattr(models.text, "encode_passages", lambda texts: np.zeros((len(texts), 512), np.float32))
    assert calibration(tables, models, "text", 3).is_guess
    assert memory.search("pottery")[0].record.text == "pottery lesson"
