"""Judge pairs of texts with a cross-encoder: a passage against a question, or a hypothesis against a premise."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from omnimem.base.errors import ConfigError
from omnimem_models.runtime.batching import Forward, Tensors
from omnimem_models.runtime.checkpoint import Checkpoint, FromCheckpoint
from omnimem_models.runtime.hardware import PrecisionOrInt8
from omnimem_models.runtime.int8_bert import BertRecipe
from omnimem_models.runtime.tokens import Tokens, count, padded, text_runner, tokenised

_MAX_TOKENS = 384


class _PairModel(FromCheckpoint):
    def __init__(
        self,
        model: str,
        revision: str | None = None,
        device: str = "auto",
        precision: PrecisionOrInt8 = "auto",
        batch_size: int | None = None,
    ) -> None:
        self._checkpoint = Checkpoint(model, revision)
        self._precision = precision
        self._runner = text_runner(self._load, device, precision, batch_size)
        self._tokenising = threading.Lock()

    def _map(self, pairs: Sequence[tuple[str, str]], forward: Forward) -> list[Any]:
        return self._runner.map(self._tokenise(pairs), partial(padded, self._tokenizer), forward, count)

    def _tokenise(self, pairs: Sequence[tuple[str, str]]) -> list[Tokens]:
        with self._tokenising:
            return tokenised(self._tokenizer, [one[0] for one in pairs], [one[1] for one in pairs], limit=_MAX_TOKENS)

    def _load(self, dtype: torch.dtype) -> Any:
        model = self._checkpoint.load_model("AutoModelForSequenceClassification", dtype=dtype)
        if not self._runner.placement.int8:
            return model
        recipe = BertRecipe(lambda pairs: padded(self._tokenizer, self._tokenise(pairs)), _logits, True)
        return recipe.apply(model, self._checkpoint, demanded=self._precision == "int8")


class CrossEncoder(_PairModel):
    def score(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return [float(row[-1]) for row in self._map(pairs, _logits)]


class EntailmentEncoder(_PairModel):
    def score(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        def forward(model: Any, batch: Tensors) -> Any:
            labels = {name.lower(): column for column, name in model.config.id2label.items()}
            if not labels.keys() >= {"entailment", "contradiction"}:
                raise ConfigError(
                    f"{self._checkpoint.model} has no labels for entailment and contradiction. "
                    "Set a model trained on natural language inference in [entailment]."
                )
            return _logits(model, batch).softmax(dim=-1)[:, [labels["entailment"], labels["contradiction"]]]

        return [[float(chance) for chance in row] for row in self._map(pairs, forward)]


def _logits(model: Any, batch: Tensors) -> Any:
    return model(**batch).logits.float()
