"""A text encoder or cross-encoder of BERT's family, with int8 layers in its blocks.

A batch runs without its padding, and each text attends by itself. So a text's result does not depend on its batch,
though rounding to int8 would magnify the least difference. Stock texts calibrate and check it, and none of a user's.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from omnimem.base.errors import ConfigError
from omnimem_models.runtime.batching import Forward, Tensors
from omnimem_models.runtime.checkpoint import Checkpoint
from omnimem_models.runtime.conversion import Layers, converted
from omnimem_models.runtime.int8 import Int8Linear, Quantised, quantise

_FAMILY = ("bert", "camembert", "roberta", "xlm-roberta")
_MOST_ERROR = 0.2  # as a share of how far the samples' results lie from their mean


@dataclass(frozen=True)
class BertRecipe:
    """`prepare` makes a batch of pairs of a question and a passage, and `forward` gives the results that must agree.

    With `first_token_only`, the last block works out no other token.
    """

    prepare: Callable[[Sequence[tuple[str, str]]], Tensors]
    forward: Forward
    first_token_only: bool
    name: str = "blocks"

    def apply(self, original: Any, checkpoint: Checkpoint, demanded: bool) -> nn.Module:
        """Return the converted model. One of another family stays as it is, unless int8 was `demanded`."""
        config = original.config
        if config.model_type in _FAMILY and config.hidden_act == "gelu" and not config.is_decoder:
            return converted(original, checkpoint, self)
        if demanded:
            raise ConfigError(f'{checkpoint.model} is not of BERT\'s family, and has no int8. Set precision = "auto".')
        unchanged: nn.Module = original
        return unchanged

    def quantise(self, original: Any) -> Layers:
        """What comes from a layer norm gets a fixed scale, and the rest a scale for each token."""
        batch, blocks = self.prepare(_samples()[0::2]), original.base_model.encoder.layer
        parts = {f"{at} {name}": part for at, block in enumerate(blocks) for name, part in _parts(block).items()}
        layers: Layers = {}

        def convert(name: str) -> Callable[[nn.Module, tuple[Tensor]], None]:
            def hook(layer: nn.Module, inputs: tuple[Tensor]) -> None:
                seen = inputs[0][batch["attention_mask"].bool()]
                is_normed = name.endswith(("in", "up"))
                layers[name] = quantise(parts[name], seen) if is_normed else _unbiased(parts[name][0], seen)

            return hook

        hooks = [part[0].register_forward_pre_hook(convert(name)) for name, part in parts.items()]
        original(**batch)
        for hook in hooks:
            hook.remove()
        return layers

    def assemble(self, original: Any, layers: Layers) -> nn.Module:
        """A copy that shares all the original's weights but those of its blocks."""
        body = Int8Bert(original.base_model, layers, self.first_token_only)
        shared = {id(weight): weight for weight in original.parameters()}
        model: nn.Module = deepcopy(original, {**shared, id(original.base_model): body})
        return model

    def agrees(self, original: Any, converted: Any) -> bool:
        batch = self.prepare(_samples()[1::2])
        wanted, got = (self.forward(model, batch) for model in (original, converted))
        return bool((got - wanted).norm() <= _MOST_ERROR * (wanted - wanted.mean(dim=0)).norm())


class Int8Bert(nn.Module):
    """Stands in for a base model of transformers. Padding must be on the right."""

    def __init__(self, original: Any, layers: Layers, first_token_only: bool) -> None:
        super().__init__()
        self._embeddings, self._pooler, self._first_token_only = original.embeddings, original.pooler, first_token_only
        self._blocks = nn.ModuleList(_Block(one, layers, at) for at, one in enumerate(original.encoder.layer))

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None, **unused: Any
    ) -> Any:
        from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions as Output

        padded, real = self._embeddings(input_ids=input_ids, token_type_ids=token_type_ids), attention_mask.bool()
        states, lengths = padded[real], real.sum(dim=1).tolist()
        for block in self._blocks:
            states = block(states, lengths, self._first_token_only and block is self._blocks[-1])
        padded = states[:, None] if self._first_token_only else padded.index_put_((real,), states)
        return Output(last_hidden_state=padded, pooler_output=self._pooler and self._pooler(padded))


class _Block(nn.Module):
    def __init__(self, original: Any, layers: Layers, at: int) -> None:
        super().__init__()
        self._in, self._out = Int8Linear(layers[f"{at} in"]), Int8Linear(layers[f"{at} out"])
        self._up, self._down = Int8Linear(layers[f"{at} up"], gelu=True), Int8Linear(layers[f"{at} down"])
        self._first_norm, self._second_norm = original.attention.output.LayerNorm, original.output.LayerNorm
        self._heads = original.attention.self.num_attention_heads

    def forward(self, states: Tensor, lengths: list[int], first_token_only: bool) -> Tensor:
        """`states` has a row for each token of each text."""
        attended = torch.cat([*self._attended(self._in(states), lengths, 1 if first_token_only else None)])
        if first_token_only:
            states = torch.stack([text[0] for text in states.split(lengths)])
        states = self._first_norm(self._out(attended).add_(states))
        result: Tensor = self._second_norm(self._down(self._up(states)).add_(states))
        return result

    def _attended(self, projected: Tensor, lengths: list[int], asking: int | None) -> Iterator[Tensor]:
        """Yield the rows of the first `asking` tokens of each text. Neighbours of one length share a call."""
        runs = [(len([*run]), length) for length, run in groupby(lengths)]
        for run, rows in zip(runs, projected.split([count * length for count, length in runs]), strict=True):
            queries, keys, values = rows.view(*run, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            attended = scaled_dot_product_attention(queries[:, :, :asking], keys, values)
            yield attended.transpose(1, 2).flatten(2).flatten(0, 1)


def _parts(block: Any) -> dict[str, list[nn.Linear]]:
    attention = block.attention.self
    return {
        "in": [attention.query, attention.key, attention.value],
        "out": [block.attention.output.dense],
        "up": [block.intermediate.dense],
        "down": [block.output.dense],
    }


def _unbiased(layer: nn.Linear, seen: Tensor) -> Quantised:
    """The bias makes up for what the rounded weights get wrong about the mean input."""
    found = quantise([layer])
    return found | {"bias": found["bias"] + (layer.weight - found["levels"] * found["scales"][:, None]) @ seen.mean(0)}


def _samples() -> list[tuple[str, str]]:
    """Every other pair calibrates, and the rest judge. Some passages answer their question, and some do not."""
    lines = files(__package__).joinpath("int8_samples.txt").read_text(encoding="utf-8").splitlines()
    return [(question, passage) for question, _, passage in (line.partition(" | ") for line in lines)]
