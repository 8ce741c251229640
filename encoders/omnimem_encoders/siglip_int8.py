"""Either tower of SigLIP, with int8 layers in its blocks.

The inputs that calibrate and check it are the demo's, so nothing of a user's gets into the cache.

Only inputs from layer norms have fixed scales: fixing all lowers the mean cosine with fp32 from 0.997 to 0.91.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from einops import rearrange
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, scaled_dot_product_attention

from omnimem.protocols import Geometry, Pixels
from omnimem.runtime import demo
from omnimem_models.runtime.conversion import Layers
from omnimem_models.runtime.int8 import Int8Linear, quantise

_CALIBRATING_TEXTS = 7  # of the demo, which may grow without changing any vector
_MIN_COSINE = 0.98
_HEADS = "batch token (kind head width) -> kind batch head token width"
_ZOOMS = (1.0, 1.6)


@dataclass(frozen=True)
class TowerRecipe:
    """`samples` gives two batches of the tower's input: one to set the scales, and one to judge the result."""

    name: str
    samples: Callable[[], list[Tensor]]

    def quantise(self, original: Any) -> Layers:
        """Only what comes from a layer norm gets a fixed scale. The other inputs are too spiky for one."""
        states, layers = original.embeddings(self.samples()[0]), {}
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
        """A copy that shares all the original's weights but those of its blocks."""
        blocks = nn.ModuleList(Int8Block(one, layers, at) for at, one in enumerate(original.encoder.layers))
        shared = {id(weight): weight for weight in original.parameters()}
        tower: nn.Module = deepcopy(original, {**shared, id(original.encoder.layers): blocks})
        return tower

    def agrees(self, original: Any, converted: Any) -> bool:
        inputs = self.samples()[1]
        cosines = cosine_similarity(original(inputs).pooler_output, converted(inputs).pooler_output)
        return bool(cosines.mean() >= _MIN_COSINE)


class Int8Block(nn.Module):
    def __init__(self, original: Any, layers: Layers, at: int) -> None:
        super().__init__()
        self._first_norm, self._second_norm = original.layer_norm1, original.layer_norm2
        self._in, self._out = Int8Linear(layers[f"{at} in"]), Int8Linear(layers[f"{at} out"])
        self._up = Int8Linear(layers[f"{at} up"], gelu=True)  # any other activation fails the comparison
        self._down = Int8Linear(layers[f"{at} down"], consumes_gelu=True)
        self._heads = original.self_attn.num_heads

    def forward(self, states: Tensor, mask: Tensor | None = None, **unused: Any) -> Tensor:
        states = states.contiguous()
        queries, keys, values = rearrange(self._in(self._first_norm(states)), _HEADS, kind=3, head=self._heads)
        states += self._out(scaled_dot_product_attention(queries, keys, values, mask).transpose(1, 2).flatten(2))
        states += self._down(self._up(self._second_norm(states)))
        return states


def sample_frames(geometry: Geometry) -> list[list[Pixels]]:
    """The whole pictures, and then their corners: each as it is, and in other colours upside down."""
    batches: list[list[Pixels]] = [[] for _ in _ZOOMS]
    for path in sorted(demo.MEDIA.glob("photo-*")):
        with Image.open(path) as picture:
            for zoom, batch in zip(_ZOOMS, batches, strict=True):
                corner = 0, 0, picture.width / zoom, picture.height / zoom
                frame = np.asarray(picture.convert("RGB").resize((geometry.width, geometry.height), box=corner))
                batch += [frame, frame[::-1, :, ::-1]]
    return batches


def sample_texts() -> list[list[str]]:
    said = [turn.text for turn in demo.turns()[:_CALIBRATING_TEXTS]]
    return [[*said, " ".join(said), said[0].split()[-1]], demo.QUESTIONS[:_CALIBRATING_TEXTS]]
