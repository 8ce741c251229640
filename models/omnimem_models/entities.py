"""Find names in texts with a token classifier that was trained on CoNLL's labels."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch

from omnimem_models.runtime.batching import Runner, Tensors
from omnimem_models.runtime.checkpoint import Checkpoint, FromCheckpoint
from omnimem_models.runtime.hardware import Precision, place

_KINDS = {"PER": "person", "LOC": "place", "ORG": "organisation"}
_OPTIONS = {"truncation": True, "max_length": 256}


class EntityTagger(FromCheckpoint):
    def __init__(
        self,
        model: str,
        revision: str | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        batch_size: int | None = None,
    ) -> None:
        self._checkpoint = Checkpoint(model, revision)
        placement = place(device, precision, cpu_bf16=False)
        self._runner = Runner(self._load, placement, batch_size or (8 if placement.on_cpu else 128))

    def find(self, texts: Sequence[str]) -> list[list[tuple[str, str]]]:
        labelled = self._runner.map(texts, self._tokenise, _labels, length=len)
        return [self._names(text, labels) for text, labels in zip(texts, labelled, strict=True)]

    def _names(self, text: str, labels: Sequence[str]) -> list[tuple[str, str]]:
        """A word has the label of its first token, and a name the kind of its first word."""
        tokens = self._tokenizer(text, **_OPTIONS)
        spans: list[tuple[int, int, str]] = []
        for word, places in groupby(range(len(tokens.input_ids)), tokens.word_ids().__getitem__):
            if word is not None and (label := labels[next(places)]) != "O":
                start, end = tokens.word_to_chars(word)
                if spans and label.startswith("I-") and not text[spans[-1][1] : start].strip():
                    start, _, label = spans.pop()
                spans.append((start, end, label))
        found = ((text[start:end], _KINDS.get(label[2:], "other")) for start, end, label in spans)
        return [*dict.fromkeys(one for one in found if len(one[0]) > 1)]

    def _tokenise(self, texts: Sequence[str]) -> Tensors:
        options = {"padding": True, "return_token_type_ids": False, "return_tensors": "pt", **_OPTIONS}
        return dict(self._tokenizer(list(texts), **options))

    def _load(self, dtype: torch.dtype) -> Any:
        return self._checkpoint.load_model("AutoModelForTokenClassification", dtype=dtype)


def _labels(model: Any, batch: Tensors) -> list[list[str]]:
    return [[model.config.id2label[one] for one in row] for row in model(**batch).logits.argmax(dim=-1).tolist()]
