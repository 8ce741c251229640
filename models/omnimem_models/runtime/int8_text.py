"""A language model in 8-bit integers, converted without any sample data.

A few channels of such a model's activations are far larger than the rest. A Hadamard matrix spreads each over its
neighbours, and the weights are rotated alike, which leaves their product as it was (QuaRot, Ashkboos et al., 2024).
"""

import copy
import weakref
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import torch
from torch import Tensor, nn

from omnimem_models.runtime.conversion import Layers
from omnimem_models.runtime.int8 import Int8Linear, Quantised, largest_level, to_levels

_BLOCK = 64
_ROWS_AT_ONCE = 1024
_CHECKED_TEXT = "The ferry to Harris leaves at ten on Monday. Question: When does the ferry leave? Answer: At ten."
_MOST_DIVERGENCE = 0.1  # in nats a token


class TextRecipe:
    name = "language model"

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def quantise(self, original: Any) -> Layers:
        linear = ((name, one) for name, one in original.named_modules() if isinstance(one, nn.Linear))
        return {name: _quantised(one) for name, one in linear if one.in_features % _BLOCK == 0}

    def assemble(self, original: Any, layers: Layers) -> nn.Module:
        """The table of embeddings stays mapped from the disk, where only the rows in use are read."""
        from transformers.activations import NewGELUActivation

        last, words = _LastInput(), original.get_input_embeddings().num_embeddings
        tables = (one for one in original.modules() if isinstance(one, nn.Embedding) and one.num_embeddings == words)
        replacements: dict[int, Any] = {id(table): _FloatEmbedding(table) for table in tables}
        replacements |= {id(original.get_submodule(name)): _RotatedLinear(one, last) for name, one in layers.items()}
        stepwise = (one for one in original.modules() if isinstance(one, NewGELUActivation))
        replacements |= {id(one): nn.GELU() for one in stepwise}  # one pass in place of eight, and within 0.0005
        converted: nn.Module = copy.deepcopy(original, replacements).float()
        return converted

    def agrees(self, original: Any, converted: Any) -> bool:
        tokens = self._tokenizer(_CHECKED_TEXT, return_tensors="pt").input_ids
        wanted, got = (
            model(tokens, labels=tokens).logits[0].float().log_softmax(dim=-1) for model in (original, converted)
        )
        return float(nn.functional.kl_div(got, wanted, log_target=True, reduction="batchmean")) < _MOST_DIVERGENCE


class _LastInput:
    """Rotates and quantises an input once, however many layers in a row read it, as queries, keys and values do."""

    def __init__(self) -> None:
        self._rows: Callable[[], Tensor | None] = lambda: None

    def levels(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if rows is not self._rows():
            self._rows, self._levels = weakref.ref(rows), to_levels(_rotated(rows))
        return self._levels


class _RotatedLinear(Int8Linear):
    weight = None  # T5 looks at its type

    def __init__(self, quantised: Quantised, last: _LastInput) -> None:
        super().__init__(quantised)
        self._last = last

    def forward(self, rows: Tensor) -> Tensor:
        return self.of_levels(*self._last.levels(rows))


class _FloatEmbedding(nn.Module):
    def __init__(self, table: nn.Module) -> None:
        super().__init__()
        self._look_up = table.forward

    def forward(self, tokens: Tensor) -> Tensor:
        rows: Tensor = self._look_up(tokens)
        return rows.float()


def _quantised(layer: nn.Linear) -> Quantised:
    """A few rows at a time, so that a large layer is never held in fp32."""
    levels, scales, sums = [], [], []
    for rows in layer.weight.split(_ROWS_AT_ONCE):
        rotated = _rotated(rows.float())
        scales.append(rotated.abs().amax(dim=1).clamp(min=1e-12) / largest_level())
        levels.append(rotated.div_(scales[-1][:, None]).round_().to(torch.int8))
        sums.append(rotated.sum(dim=1) * scales[-1])
    bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.float()
    return {"levels": torch.cat(levels), "scales": torch.cat(scales), "sums": torch.cat(sums), "bias": bias}


def _rotated(rows: Tensor) -> Tensor:
    return (rows.reshape(-1, _BLOCK) @ _hadamard()).view(rows.shape)


@cache
def _hadamard() -> Tensor:
    with torch.inference_mode(False):
        pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
        return reduce(torch.kron, [pair] * (_BLOCK.bit_length() - 1))
