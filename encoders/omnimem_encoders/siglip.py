"""SigLIP and fixed-resolution SigLIP 2, through transformers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from omnimem.protocols import Geometry, Pixels, Space, Vectors
from omnimem_encoders.pixels import collate_frames, normalise
from omnimem_encoders.siglip_int8 import PictureRecipe, TowerRecipe, sample_frames, sample_texts
from omnimem_models.runtime.batching import Runner, Tensors
from omnimem_models.runtime.checkpoint import Checkpoint, FromCheckpoint
from omnimem_models.runtime.conversion import converted
from omnimem_models.runtime.hardware import PrecisionOrInt8, place

_PILLOW_BICUBIC = 3


class SiglipEncoder(FromCheckpoint):
    """Each tower loads only when it is needed: a search never loads the vision tower.

    In any precision but int8, `compile` hands the vision tower to `torch.compile`.
    """

    _MODEL_TYPE = "siglip"
    _ADVICE = 'The siglip back end runs fixed-resolution SigLIP and SigLIP 2; for CLIP models set backend = "openclip".'

    def __init__(
        self,
        model: str,
        revision: str | None = None,
        device: str = "auto",
        precision: PrecisionOrInt8 = "auto",
        batch_size: int | None = None,
        compile: bool = False,
    ) -> None:
        self._checkpoint = Checkpoint(model, revision)
        self._compile = compile
        placement = place(device, precision, has_int8=True)
        # In int8, a larger batch spends more on fresh memory than it gains.
        size = batch_size or (max(4, torch.get_num_threads()) if placement.int8 else 8 if placement.on_cpu else 256)
        self._vision = Runner(self._load_vision, placement, size)
        self._text = Runner(self._load_text, placement, 4 * size)

    @cached_property
    def space(self) -> Space:
        shape = self.geometry
        preprocessing = f"{shape.fit} {shape.width}x{shape.height} {shape.resample}, lower case"
        dimension = self._config.vision_config.hidden_size
        return Space(self._checkpoint.model, self._checkpoint.revision, preprocessing, dimension)

    @cached_property
    def geometry(self) -> Geometry:
        side = self._config.vision_config.image_size
        bicubic = self._preprocessor.get("resample") == _PILLOW_BICUBIC
        return Geometry(side, side, "squash", "bicubic" if bicubic else "bilinear")

    @property
    def batch_size(self) -> int:
        return self._vision.items_per_call

    def encode_frames(self, frames: Pixels) -> Vectors:
        def forward(model: Any, batch: Tensors) -> Any:
            return model(self._pixel_values(batch, model.dtype)).pooler_output

        return self._vision.embed(list(frames), collate_frames, forward)

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._text.embed(texts, self._tokenise, lambda model, batch: model(**batch).pooler_output)

    def _pixel_values(self, batch: Tensors, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        mean, std = (self._preprocessor.get(key, [0.5] * 3) for key in ("image_mean", "image_std"))
        return normalise(batch, mean, std, dtype)

    def _tokenise(self, texts: Sequence[str]) -> Tensors:
        """Lower case, padded to the full length and unmasked: the model knows no other form."""
        length = self._config.text_config.max_position_embeddings
        options = {"padding": "max_length", "max_length": length, "truncation": True, "return_tensors": "pt"}
        return {"input_ids": self._tokenizer([text.lower() for text in texts], **options)["input_ids"]}

    @cached_property
    def _preprocessor(self) -> dict[str, Any]:
        return self._checkpoint.settings("preprocessor_config.json") or {}

    def _load_vision(self, dtype: torch.dtype) -> Any:
        model = self._checkpoint.load_model("SiglipVisionModel", config=self._config.vision_config, dtype=dtype)
        if self._vision.placement.int8:
            return converted(model, self._checkpoint, PictureRecipe("picture tower", self._sample_pictures))
        if self._compile:
            model.compile()
        return model

    def _load_text(self, dtype: torch.dtype) -> Any:
        model = self._checkpoint.load_model("SiglipTextModel", config=self._config.text_config, dtype=dtype)
        if self._text.placement.int8:
            return converted(model, self._checkpoint, TowerRecipe("text tower", self._sample_tokens))
        return model

    def _sample_pictures(self) -> list[torch.Tensor]:
        return [self._pixel_values(collate_frames(frames)) for frames in sample_frames(self.geometry)]

    def _sample_tokens(self) -> list[torch.Tensor]:
        return [self._tokenise(texts)["input_ids"] for texts in sample_texts()]
