"""Judge pairs of texts with a cross-encoder: a passage against a question, or a hypothesis against a premise."""

from collections.abc import Callable, Sequence
from typing import Any

from omnimem.base.errors import ConfigError
from omnimem_models.classifier import Classifier
from omnimem_models.runtime.batching import Tensors

_MAX_TOKENS = 384


class _PairModel(Classifier):
    def _map(self, pairs: Sequence[tuple[str, str]], forward: Callable[[Any, Tensors], Any]) -> list[Any]:
        return self._runner.map(pairs, self._tokenise, forward, length=lambda pair: len(pair[0] + pair[1]))

    def _tokenise(self, pairs: Sequence[tuple[str, str]]) -> Tensors:
        questions, passages = map(list, zip(*pairs, strict=True))
        options = {"padding": True, "truncation": True, "max_length": _MAX_TOKENS, "return_tensors": "pt"}
        return dict(self._tokenizer(questions, passages, **options))


class CrossEncoder(_PairModel):
    def score(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return [float(score) for score in self._map(pairs, lambda model, batch: model(**batch).logits[:, -1].float())]


class EntailmentEncoder(_PairModel):
    def score(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        def forward(model: Any, batch: Tensors) -> Any:
            labels = {name.lower(): column for column, name in model.config.id2label.items()}
            if not labels.keys() >= {"entailment", "contradiction"}:
                raise ConfigError(
                    f"{self._checkpoint.model} has no labels for entailment and contradiction. "
                    "Set a model trained on natural language inference in [entailment]."
                )
            return model(**batch).logits.float().softmax(dim=-1)[:, [labels["entailment"], labels["contradiction"]]]

        return [[float(chance) for chance in row] for row in self._map(pairs, forward)]
