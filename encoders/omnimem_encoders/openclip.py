"""Any picture-and-text model of OpenCLIP."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import torch

from omnimem.base.errors import ConfigError, ModelUnavailableError
from omnimem.protocols import Geometry, Pixels, Space, Vectors
from omnimem_encoders.openclip_source import Source, find_source, package
from omnimem_encoders.pixels import collate_frames, normalise
from omnimem_models.runtime.batching import Runner, Tensors
from omnimem_models.runtime.hardware import Precision, place

_FITS: dict[str, Literal["squash", "crop", "pad"]] = {
    "squash": "squash",
    "shortest": "crop",
    "longest": "pad",
}
_DEFAULT_SIDE = 224


class OpenClipEncoder:
    """`model` is `hf-hub:org/name`, a folder in OpenCLIP's format, or an architecture.

    An architecture, such as "ViT-B-32", needs `pretrained`: one of its tags, or a weights file.
    """

    def __init__(
        self,
        model: str,
        revision: str | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        batch_size: int | None = None,
        pretrained: str | None = None,
    ) -> None:
        self._model = model
        self._pretrained = pretrained
        self._revision = revision
        self._name = f"{model} {pretrained}" if pretrained else model
        placement = place(device, precision)
        self._runner = Runner(self._load, placement, batch_size or (8 if placement.on_cpu else 256))

    @cached_property
    def space(self) -> Space:
        shape = self.geometry
        preprocessing = f"{shape.fit} {shape.width}x{shape.height} {shape.resample}"
        return Space(self._name, self._source.revision, preprocessing, self._source.architecture["embed_dim"])

    @cached_property
    def geometry(self) -> Geometry:
        size = self._source.architecture["vision_cfg"].get("image_size", _DEFAULT_SIDE)
        height, width = (size, size) if isinstance(size, int) else size
        fit = _FITS[self._source.preprocess.get("resize_mode") or "shortest"]
        bilinear = self._source.preprocess.get("interpolation") == "bilinear"
        return Geometry(width, height, fit, "bilinear" if bilinear else "bicubic")

    @property
    def batch_size(self) -> int:
        return self._runner.items_per_call

    def encode_frames(self, frames: Pixels) -> Vectors:
        mean = self._source.preprocess.get("mean") or package().OPENAI_DATASET_MEAN
        std = self._source.preprocess.get("std") or package().OPENAI_DATASET_STD

        def forward(model: Any, batch: Tensors) -> Any:
            return model.encode_image(normalise(batch, mean, std, self._runner.placement.dtype))

        return self._runner.embed(list(frames), collate_frames, forward)

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._runner.embed(texts, self._tokenise, lambda model, batch: model.encode_text(batch["ids"]))

    def _tokenise(self, texts: Sequence[str]) -> Tensors:
        return {"ids": self._tokenizer(list(texts))}

    @cached_property
    def _source(self) -> Source:
        source = find_source(self._model, self._pretrained, self._revision)
        if "vision_cfg" not in source.architecture:
            raise ConfigError(f"{self._name} does not encode pictures. Choose a model that does.")
        return source

    @cached_property
    def _tokenizer(self) -> Any:
        try:
            return package().get_tokenizer(self._source.tokenizer)
        except (OSError, ValueError, ImportError) as error:
            raise self._unavailable("tokenizer", error) from error

    def _load(self, dtype: torch.dtype) -> Any:
        arguments = self._source.create
        try:
            model = package().create_model(**arguments, require_pretrained=True)
        except Exception as error:  # each weights format and each kind of tower fails its own way
            raise self._unavailable("weights", error) from error
        return model.to(dtype)

    def _unavailable(self, part: str, error: Exception) -> ModelUnavailableError:
        return ModelUnavailableError(
            f"OpenCLIP cannot load the {part} of {self._name} ({error}). Check the connection, and "
            "that the files are whole and belong to this architecture."
        )
