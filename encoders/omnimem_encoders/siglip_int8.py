"""Either tower of SigLIP, with int8 layers in its blocks.

The inputs that calibrate and check it are the demo's, so nothing of a user's gets into the cache.

Only inputs from layer norms have fixed scales: fixing all lowers the mean cosine with fp32 from 0.997 to 0.91.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from einops import rearrange
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, normalize, one_hot, scaled_dot_product_attention

from omnimem.protocols import Geometry, Pixels
from omnimem.runtime import demo
from omnimem_models.runtime.conversion import Layers
from omnimem_models.runtime.int8 import Int8Linear, quantise

_CALIBRATING_TEXTS = 7  # of the demo, which may grow without changing any vector
_MIN_COSINE = 0.98
_MERGED_SHARE = 0.36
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
        shared = {id(weight): weight for weight in original.parameters()}
        tower: nn.Module = deepcopy(original, {**shared, id(original.encoder): Int8Encoder(original.encoder, layers)})
        return tower

    def agrees(self, original: Any, converted: Any) -> bool:
        inputs = self.samples()[1]
        cosines = cosine_similarity(original(inputs).pooler_output, converted(inputs).pooler_output)
        return bool(cosines.mean() >= _MIN_COSINE)


class PictureRecipe(TowerRecipe):
    """Also merges patches, if the model still agrees then."""

    def quantise(self, original: Any) -> Layers:
        layers = super().quantise(original)
        merging = layers | {"merging": {"share": torch.tensor(_MERGED_SHARE)}}
        return merging if self.agrees(original, self.assemble(original, merging).eval()) else layers


class Int8Encoder(nn.Module):
    """From the middle block on, patches that have become alike may count as one (ToMe, Bolya et al., 2023)."""

    def __init__(self, original: Any, layers: Layers) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(Int8Block(one, layers, at) for at, one in enumerate(original.layers))
        self._share = float(layers["merging"]["share"]) if "merging" in layers else 0.0

    def forward(self, inputs_embeds: Tensor, attention_mask: Tensor | None = None, **unused: Any) -> Any:
        from transformers.modeling_outputs import BaseModelOutput

        states, mask, groups = inputs_embeds.contiguous(), attention_mask, None
        for at, block in enumerate(self.layers):
            states = block.attend(states, mask)
            if self._share and at == len(self.layers) // 2:
                groups = _groups(block.second_norm(states), round(self._share * states.shape[1]))
                states, mask = _merged(states, groups)
            states = block.feed(states)
        return BaseModelOutput(states if groups is None else states.take_along_dim(groups[..., None], dim=1))


class Int8Block(nn.Module):
    """Both halves add to their input in place."""

    def __init__(self, original: Any, layers: Layers, at: int) -> None:
        super().__init__()
        self.first_norm, self.second_norm = original.layer_norm1, original.layer_norm2
        self._in, self._out = Int8Linear(layers[f"{at} in"]), Int8Linear(layers[f"{at} out"])
        self._up = Int8Linear(layers[f"{at} up"], gelu=True)  # any other activation fails the comparison
        self._down = Int8Linear(layers[f"{at} down"], consumes_gelu=True)
        self._heads = original.self_attn.num_heads

    def attend(self, states: Tensor, mask: Tensor | None) -> Tensor:
        queries, keys, values = rearrange(self._in(self.first_norm(states)), _HEADS, kind=3, head=self._heads)
        attended = scaled_dot_product_attention(queries, keys, values, mask)
        return states.add_(self._out(attended.transpose(1, 2).flatten(2)))

    def feed(self, states: Tensor) -> Tensor:
        return states.add_(self._down(self._up(self.second_norm(states))))


def _groups(features: Tensor, count: int) -> Tensor:
    """Return each patch's group. Of the even patches, the `count` that are likest to an odd one join that."""
    unit, own = normalize(features, dim=-1), torch.arange(features.shape[1]).repeat(len(features), 1)
    likeness, partners = (unit[:, ::2] @ unit[:, 1::2].mT).max(dim=-1)
    joining = likeness.topk(count).indices
    leaders = own.scatter(1, 2 * joining, 2 * partners.gather(1, joining) + 1)
    return ((leaders == own).cumsum(dim=1) - 1).gather(1, leaders)


def _merged(states: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Return each group's mean, and a mask by which it draws the attention of all its members."""
    members = one_hot(groups).mT.float()
    sizes = members.sum(dim=-1, keepdim=True)
    return members @ states / sizes, sizes.log().mT[:, None]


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
