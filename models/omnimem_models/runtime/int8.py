"""Linear layers in 8-bit integers, on the oneDNN kernels that come with PyTorch.

Inputs are unsigned, and their zero point is taken off here: for signed ones oneDNN can fall back on
reference kernels that are a thousand times slower.

These kernels need no second runtime and no export, and ONNX Runtime's were no faster.
"""

from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

import torch
from torch import Tensor, nn

Quantised: TypeAlias = dict[str, Tensor]

_HEADROOM = 1.2
_TINY = 1e-6
_LEAST_GELU = -0.171


def is_supported() -> bool:
    kernels = ("qlinear_prepack", "qlinear_pointwise")  # private, so a release may drop them
    has_kernels = torch.backends.mkldnn.is_available() and all(hasattr(torch.ops.onednn, name) for name in kernels)
    has_kernels = has_kernels and hasattr(torch.ops.quantized, "embedding_bag_byte_prepack")
    return has_kernels and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def quantise(layers: Sequence[nn.Linear], seen: Tensor | None = None) -> Quantised:
    """Join layers that share an input into one, with weights small enough not to overflow here.

    With rows of input that they have `seen`, the input's scale is fixed, and half of each channel's range moves
    into the weights (SmoothQuant, Xiao et al., 2023). Without, each row of input gets its own scale as it comes:
    slower, but safe where a few tokens are a thousand times larger than the rest.
    """
    weight = torch.cat([layer.weight for layer in layers])
    bias = torch.cat([weight.new_zeros(one.out_features) if one.bias is None else one.bias for one in layers])
    fixed = {}
    if seen is not None:
        low, high = seen.flatten(0, -2).aminmax(dim=0)
        centre, reach = (high + low) / 2, (high - low) / 2
        reach = reach.clamp(min=float(reach.median()) / 4 + _TINY)
        step = (reach / weight.abs().amax(dim=0).clamp(min=_TINY)).sqrt()
        step *= _HEADROOM * (reach / step).max() / 127
        weight, bias = weight * step, bias + weight @ centre
        fixed = {"gain": 1 / step, "offset": 128.5 - centre / step}
    scales = weight.abs().amax(dim=1).clamp(min=_TINY**2) / largest_level()
    levels = (weight / scales[:, None]).round()
    return {"levels": levels.to(torch.int8), "scales": scales, "sums": levels.sum(dim=1) * scales, "bias": bias} | fixed


class Int8Linear(nn.Module):
    """A row's result never depends on the other rows of its batch.

    `gelu` is applied to the result, always in its exact form: the tanh form is within 0.0005 of that, and on AVX2 adds
    half to the product's time. A layer that `consumes_gelu` knows its input's floor, and overwrites that input.
    """

    def __init__(self, quantised: Quantised, gelu: bool = False, consumes_gelu: bool = False) -> None:
        super().__init__()
        self._packed = torch.ops.onednn.qlinear_prepack(quantised["levels"], None)
        self._scales, self._sums, self._bias = (quantised[name].clone() for name in ("scales", "sums", "bias"))
        self._zeros = torch.zeros(len(self._scales), dtype=torch.long)
        self._gelu, self._consumes_gelu = gelu, consumes_gelu
        self._fixed = [quantised[name].clone() for name in ("offset", "gain") if name in quantised]
        if self._fixed:
            self._bias -= 128 * self._sums

    def forward(self, rows: Tensor) -> Tensor:
        if self._fixed:
            offset, gain = self._fixed
            return self.multiply(_as_bytes(torch.addcmul(offset, rows, gain).clamp_(0, 255)), self._bias, self._gelu)
        return self.of_levels(*(_with_exact_zeros(rows) if self._consumes_gelu else to_levels(rows)))

    def of_levels(self, levels: Tensor, step: Tensor, low: Tensor) -> Tensor:
        """Return the result for rows that are quantised already."""
        product = self.multiply(levels, None, False)
        result = torch.addcmul(self._bias, product, step, out=product).addcmul_(low, self._sums)
        return nn.functional.gelu(result) if self._gelu else result

    def multiply(self, levels: Tensor, bias: Tensor | None, gelu: bool) -> Tensor:
        inputs = levels, 1.0, 0
        after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            *inputs, self._packed, self._scales, self._zeros, bias, 1.0, 0, torch.float32, *after
        )
        return product


@cache
def largest_level() -> int:
    """The largest weight that cannot overflow here. Without VNNI, pairs of products are summed in 16 bits."""
    largest = {"levels": torch.full((1, 64), 127, dtype=torch.int8), "scales": torch.ones(1)}
    layer = Int8Linear(largest | {"sums": torch.zeros(1), "bias": torch.zeros(1)})
    product = layer.multiply(torch.full((1, 64), 255, dtype=torch.uint8), None, False)
    return 127 if float(product) > 64 * 127 * 254 else 63


def to_levels(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return levels, and each row's step and lowest value. The kernel, made for embeddings, appends those to rows."""
    packed = torch.ops.quantized.embedding_bag_byte_prepack(rows.contiguous())
    ends = packed[..., -8:].clone(memory_format=torch.contiguous_format).view(torch.float32)
    return packed[..., :-8].contiguous(), ends[..., :1], ends[..., 1:]


def _with_exact_zeros(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The same for what comes from a GELU, more slowly. Its many zeros must not all err alike beside a huge value."""
    step = (rows.amax(dim=-1, keepdim=True).clamp_(min=0) - _LEAST_GELU) / 254
    zero = (-_LEAST_GELU / step).ceil_()
    return _as_bytes(rows.mul_(step.reciprocal()).add_(zero + 0.5)), step, -zero * step


def _as_bytes(levels: Tensor) -> Tensor:
    return levels.to(torch.int16).to(torch.uint8)  # twice as fast as in one step
