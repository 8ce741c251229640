"""Whisper for CPUs: int8 layers, and little work spent on the silence that pads a clip to 30 seconds.

Whisper loops if the padding is cut off. So one position of it in every few is kept, and attention
weighs that one for all of them.

Clips are not packed into one window, which could give one file's words to another.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from omnimem.protocols import SPEECH_RATE, Phrase, Samples
from omnimem.runtime.demo import MEDIA
from omnimem_models.runtime.conversion import Layers
from omnimem_models.runtime.int8 import Int8Linear, quantise

_SAMPLES_PER_POSITION = 320
_MARGIN_POSITIONS = 25
_STRIDE = 20
_MAX_DRIFT_SECONDS, _MIN_LIKENESS = 1.0, 0.9


@dataclass(frozen=True)
class WhisperRecipe:
    """`transcribe` gives the phrases that a model finds in a clip."""

    transcribe: Callable[[Any, Samples], Sequence[Phrase]]
    name = "encoder and decoder"

    def quantise(self, original: Any) -> Layers:
        groups: dict[str, list[nn.Linear]] = {"logits": [original.proj_out]}
        for side in ("encoder", "decoder"):
            for at, block in enumerate(getattr(original.model, side).layers):
                own = block.self_attn
                parts = {"in": [own.q_proj, own.k_proj, own.v_proj], "out": [own.out_proj]}
                parts |= {"up": [block.fc1], "down": [block.fc2]}
                if side == "decoder":
                    cross = block.encoder_attn
                    parts |= {"ask": [cross.q_proj], "heard": [cross.k_proj, cross.v_proj], "told": [cross.out_proj]}
                groups |= {f"{side} {at} {name}": layers for name, layers in parts.items()}
        return {name: quantise(layers) for name, layers in groups.items()}

    def assemble(self, original: Any, layers: Layers) -> nn.Module:
        return Int8Whisper(original, layers)

    def agrees(self, original: Any, converted: Any) -> bool:
        """Nearly the same words for the demo's voicemail, between the same seconds."""
        samples = _voicemail()
        wanted, heard = (self.transcribe(model, samples) for model in (original, converted))
        if not (wanted and heard):
            return False
        drift = max(abs(wanted[0].start - heard[0].start), abs(wanted[-1].end - heard[-1].end))
        said, echo = (re.findall(r"\w+", " ".join(one.text for one in phrases).lower()) for phrases in (wanted, heard))
        return drift <= _MAX_DRIFT_SECONDS and SequenceMatcher(None, said, echo).ratio() >= _MIN_LIKENESS


class Int8Whisper(nn.Module):
    def __init__(self, original: Any, layers: Layers) -> None:
        super().__init__()
        encoder, decoder = original.model.encoder, original.model.decoder
        self._convolutions = nn.ModuleList([encoder.conv1, encoder.conv2])
        self._encoder_positions, self._last_encoder_norm = encoder.embed_positions, encoder.layer_norm
        self._tokens, self._decoder_positions = decoder.embed_tokens, decoder.embed_positions
        self._last_decoder_norm, self._logits = decoder.layer_norm, Int8Linear(layers["logits"])
        self._encoder: Any = nn.ModuleList(
            _Block(one, layers, f"encoder {at}") for at, one in enumerate(encoder.layers)
        )
        self.blocks: Any = nn.ModuleList(_Block(one, layers, f"decoder {at}") for at, one in enumerate(decoder.layers))

    def encode(self, spectrogram: Tensor, samples: int) -> tuple[Tensor, Tensor]:
        """One clip's states, and the logarithm of the number of positions that each stands for."""
        positions = self._encoder_positions.weight
        skipped = max(0, len(positions) - samples // _SAMPLES_PER_POSITION - _MARGIN_POSITIONS) // _STRIDE * _STRIDE
        whole = len(positions) - skipped
        states = spectrogram[None, :, : 2 * whole + 4]
        for convolution in self._convolutions:
            states = gelu(convolution(states))
        sound = states[0].T
        padding = sound[whole : whole + 1] + positions[whole + _STRIDE // 2 :: _STRIDE] if skipped else positions[:0]
        states = torch.cat([sound[:whole] + positions[:whole], padding])[None]
        weights = torch.cat([torch.zeros(whole), torch.full([len(padding)], math.log(_STRIDE))])[None, None, None]
        for block in self._encoder:
            states = block.feed_forward(block.attend(states, *block.project(states), weights))
        return self._last_encoder_norm(states), weights

    def embed(self, tokens: Tensor, position: int) -> Tensor:
        states: Tensor = self._tokens(tokens[:, None]) + self._decoder_positions.weight[position]
        return states

    def predict(self, states: Tensor) -> Tensor:
        logits: Tensor = self._logits(self._last_decoder_norm(states[:, 0]))
        return logits


class Int8Decoder:
    """The encoder's keys and values are kept clip by clip, since their lengths differ."""

    def __init__(self, model: Int8Whisper, spectrograms: Tensor, lengths: Sequence[int]) -> None:
        self._model = model
        self._encoded = [
            [(*block.project_encoded(states), weights) for block in model.blocks]
            for states, weights in map(model.encode, spectrograms, lengths)
        ]
        self._cache: list[Tensor] = []

    def step(self, tokens: Tensor) -> Tensor:
        states, cache = self._model.embed(tokens, position=self._cache[0].shape[-2] if self._cache else 0), []
        for at, block in enumerate(self._model.blocks):
            projected = block.project(states)
            cache.append(torch.cat([self._cache[at], projected[1:]], dim=-2) if self._cache else projected[1:])
            states = block.attend(states, projected[0], *cache[at], None)
            states = block.feed_forward(block.cross_attend(states, [clip[at] for clip in self._encoded]))
        self._cache = cache
        return self._model.predict(states)

    def keep(self, rows: Tensor) -> None:
        self._encoded = [self._encoded[row] for row in rows.tolist()]
        self._cache = [layer[:, rows] for layer in self._cache]


class _Block(nn.Module):
    """Keys and values are kept together, as (2, clip, head, position, width)."""

    def __init__(self, original: Any, layers: Layers, name: str) -> None:
        super().__init__()
        self._head_count, self._width = original.self_attn.num_heads, original.self_attn.head_dim
        self._first_norm, self._last_norm = original.self_attn_layer_norm, original.final_layer_norm
        self._in, self._out = Int8Linear(layers[f"{name} in"]), Int8Linear(layers[f"{name} out"])
        self._up = Int8Linear(layers[f"{name} up"], gelu=True)
        self._down = Int8Linear(layers[f"{name} down"], consumes_gelu=True)
        if f"{name} ask" in layers:
            self._cross_norm = original.encoder_attn_layer_norm
            self._cross_query, self._cross_memory, self._cross_out = (
                Int8Linear(layers[f"{name} {part}"]) for part in ("ask", "heard", "told")
            )

    def project(self, states: Tensor) -> Tensor:
        return self._heads(self._in(self._first_norm(states)))

    def attend(self, states: Tensor, queries: Tensor, keys: Tensor, values: Tensor, weights: Tensor | None) -> Tensor:
        return states.add_(self._out(_attention(queries, keys, values, weights)))

    def project_encoded(self, encoded: Tensor) -> Tensor:
        return self._heads(self._cross_memory(encoded)).contiguous()

    def cross_attend(self, states: Tensor, clips: Sequence[tuple[Tensor, Tensor, Tensor]]) -> Tensor:
        """Each clip has its keys, values and weights."""
        [queries] = self._heads(self._cross_query(self._cross_norm(states)))
        attended = torch.cat([_attention(query[None], *clip) for query, clip in zip(queries, clips, strict=True)])
        return states.add_(self._cross_out(attended))

    def feed_forward(self, states: Tensor) -> Tensor:
        return states.add_(self._down(self._up(self._last_norm(states))))

    def _heads(self, projected: Tensor) -> Tensor:
        return projected.view(*projected.shape[:2], -1, self._head_count, self._width).permute(2, 0, 3, 1, 4)


def _attention(queries: Tensor, keys: Tensor, values: Tensor, weights: Tensor | None) -> Tensor:
    return scaled_dot_product_attention(queries, keys, values, weights).transpose(1, 2).flatten(2)


def _voicemail() -> Samples:
    import av

    resampler = av.AudioResampler("flt", "mono", SPEECH_RATE)
    with av.open(MEDIA / "voicemail.opus") as file:
        parts = [part.to_ndarray()[0] for frame in file.decode(audio=0) for part in resampler.resample(frame)]
    return np.concatenate(parts, dtype=np.float32)
