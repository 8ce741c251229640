"""SigLIP's vision tower for CPUs, with int8 layers in its blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, scaled_dot_product_attention

from omnimem.protocols import Geometry
from omnimem_encoders.pixels import collate_frames
from omnimem_encoders.samples import sample_frames
from omnimem_models.runtime.batching import Tensors
from omnimem_models.runtime.conversion import Layers
from omnimem_models.runtime.int8 import Gelu, Int8Linear, quantise

_MIN_COSINE = 0.98
_HEADS = "batch token (kind head width) -> kind batch head token width"
_GELUS: dict[str, Gelu] = {"gelu": "none", "gelu_pytorch_tanh": "tanh"}


@dataclass(frozen=True)
class VisionRecipe:
    geometry: Geometry
    pixel_values: Callable[[Tensors], Tensor]
    name = "siglip vision 1"

    def quantise(self, original: Any) -> Layers:
        """Only what comes from a layer norm gets a fixed scale. The other inputs are too spiky for one."""
        states, layers = original.embeddings(self.pixel_values(collate_frames(sample_frames(self.geometry)))), {}
        for at, block in enumerate(original.encoder.layers):
            attention, normed = block.self_attn, block.layer_norm1(states)
            layers[f"{at} in"] = quantise([attention.q_proj, attention.k_proj, attention.v_proj], normed)
            layers[f"{at} out"] = quantise([attention.out_proj])
            states = states + attention(normed)[0]
            normed = block.layer_norm2(states)
            layers[f"{at} up"] = quantise([block.mlp.fc1], normed)
            layers[f"{at} down"] = quantise([block.mlp.fc2])
            states = states + block.mlp(normed)
        return layers

    def assemble(self, original: Any, layers: Layers) -> nn.Module:
        return Int8Vision(original, layers)

    def agrees(self, original: Any, converted: Any) -> bool:
        """Judged on other views of the samples than those that set the scales."""
        pixels = self.pixel_values(collate_frames(sample_frames(self.geometry, zoom=1.6)))
        return bool(cosine_similarity(original(pixels).pooler_output, converted(pixels)).mean() >= _MIN_COSINE)


class Int8Vision(nn.Module):
    """Takes pixel values and returns pooled features."""

    dtype = torch.float32

    def __init__(self, original: Any, layers: Layers) -> None:
        super().__init__()
        gelu = _GELUS.get(original.config.hidden_act, "tanh")  # a wrong guess fails the comparison
        blocks = (_Block(block, layers, at, gelu) for at, block in enumerate(original.encoder.layers))
        self._stages = nn.Sequential(original.embeddings, *blocks, original.post_layernorm, original.head)

    def forward(self, pixels: Tensor) -> Tensor:
        features: Tensor = self._stages(pixels)
        return features


class _Block(nn.Module):
    def __init__(self, original: Any, layers: Layers, at: int, gelu: Gelu) -> None:
        super().__init__()
        self._first_norm, self._second_norm = original.layer_norm1, original.layer_norm2
        self._in, self._out, self._down = (Int8Linear(layers[f"{at} {name}"]) for name in ("in", "out", "down"))
        self._up = Int8Linear(layers[f"{at} up"], gelu)
        self._heads = original.self_attn.num_heads

    def forward(self, states: Tensor) -> Tensor:
        states = states.contiguous()
        queries, keys, values = rearrange(self._in(self._first_norm(states)), _HEADS, kind=3, head=self._heads)
        states += self._out(scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2))
        states += self._down(self._up(self._second_norm(states)))
        return states
