"""CLAP, fused or unfused, through transformers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from omnimem.base.errors import InputError
from omnimem.protocols import Samples, Space, Vectors
from omnimem_models.runtime.batching import Runner, Tensors
from omnimem_models.runtime.checkpoint import Checkpoint, FromCheckpoint
from omnimem_models.runtime.hardware import Precision, place

_QUERY_TOKENS = 77  # the longest text that CLAP was trained on


class ClapEncoder(FromCheckpoint):
    """Each tower loads only when it is needed: a search never loads the audio tower."""

    _MODEL_TYPE = "clap"
    _ADVICE = "The clap back end runs CLAP models, such as laion/clap-htsat-unfused."

    def __init__(
        self,
        model: str = "laion/clap-htsat-unfused",
        revision: str | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        batch_size: int | None = None,
    ) -> None:
        self._checkpoint = Checkpoint(model, revision)
        placement = place(device, precision, cpu_bf16=False)
        size = batch_size or (8 if placement.on_cpu else 64)
        self._audio = Runner(self._load_audio, placement, size)
        self._text = Runner(self._load_text, placement, 4 * size)

    @cached_property
    def space(self) -> Space:
        preprocessing = f"{self.window_seconds:g} s at {self.sample_rate} Hz, {self._extractor.padding}"
        dimension = self._config.projection_dim
        return Space(self._checkpoint.model, self._checkpoint.revision, preprocessing, dimension)

    @property
    def sample_rate(self) -> int:
        return int(self._extractor.sampling_rate)

    @property
    def window_seconds(self) -> float:
        return float(self._extractor.max_length_s)

    @property
    def batch_size(self) -> int:
        return self._audio.items_per_call

    def encode_windows(self, windows: Sequence[Samples]) -> Vectors:
        for window in windows:
            if not 0 < len(window) <= self._extractor.nb_max_samples:  # longer would be cropped at random
                raise InputError(
                    f"A window of sound lasts {len(window) / self.sample_rate} s. Cut windows of more "
                    f"than 0 and at most {self.window_seconds:g} s."
                )
        return self._audio.embed(windows, self._extract, lambda model, batch: model(**batch).audio_embeds)

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._text.embed(texts, self._tokenise, lambda model, batch: model(**batch).text_embeds, len)

    def _extract(self, windows: Sequence[Samples]) -> Tensors:
        """No window is marked as long. For fused models the extractor would mark one at random."""
        layout = "fusion" if self._config.audio_config.enable_fusion else "rand_trunc"
        features = self._extractor(list(windows), sampling_rate=self.sample_rate, truncation=layout)
        return {
            "input_features": torch.from_numpy(np.stack(features["input_features"], dtype=np.float32)),
            "is_longer": torch.zeros(len(windows), 1, dtype=torch.bool),
        }

    def _tokenise(self, texts: Sequence[str]) -> Tensors:
        tokens = self._tokenizer(
            list(texts), padding=True, max_length=_QUERY_TOKENS, truncation=True, return_tensors="pt"
        )
        return {name: tokens[name] for name in ("input_ids", "attention_mask")}

    @cached_property
    def _extractor(self) -> Any:
        return self._checkpoint.load("ClapFeatureExtractor")

    def _load_audio(self, dtype: torch.dtype) -> Any:
        config = self._config.audio_config
        return self._checkpoint.load_model("ClapAudioModelWithProjection", config=config, dtype=dtype)

    def _load_text(self, dtype: torch.dtype) -> Any:
        config = self._config.text_config
        return self._checkpoint.load_model("ClapTextModelWithProjection", config=config, dtype=dtype)
