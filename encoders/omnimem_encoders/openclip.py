"""Any picture-and-text model of OpenCLIP. We find its files ourselves: its loader cannot pin a revision of the hub."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch

from omnimem.base.errors import ConfigError, ModelUnavailableError
from omnimem.protocols import Geometry, Pixels, Space, Vectors
from omnimem_encoders.pixels import collate_frames, normalise
from omnimem_models.runtime.batching import Runner, Tensors
from omnimem_models.runtime.checkpoint import Checkpoint
from omnimem_models.runtime.hardware import Precision, place

_FITS: dict[str, Literal["squash", "crop", "pad"]] = {"squash": "squash", "shortest": "crop", "longest": "pad"}
_DEFAULT_SIDE = 224
_HUB = "hf-hub:"
_FOLDER = "local-dir:"
_CONFIG = "open_clip_config.json"
_STEM = "open_clip_pytorch_model"


@dataclass(frozen=True)
class _Source:
    """A model whose files are all on this machine.

    `create` holds the arguments of `open_clip.create_model`, `tokenizer` the name for `get_tokenizer`.
    """

    revision: str
    architecture: dict[str, Any]
    preprocess: dict[str, Any]
    create: dict[str, Any]
    tokenizer: str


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
        mean = self._source.preprocess.get("mean") or _package().OPENAI_DATASET_MEAN
        std = self._source.preprocess.get("std") or _package().OPENAI_DATASET_STD

        def forward(model: Any, batch: Tensors) -> Any:
            return model.encode_image(normalise(batch, mean, std, self._runner.placement.dtype))

        return self._runner.embed(list(frames), collate_frames, forward)

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        return self._runner.embed(texts, self._tokenise, lambda model, batch: model.encode_text(batch["ids"]))

    def _tokenise(self, texts: Sequence[str]) -> Tensors:
        return {"ids": self._tokenizer(list(texts))}

    @cached_property
    def _source(self) -> _Source:
        source = _find_source(self._model, self._pretrained, self._revision)
        if "vision_cfg" not in source.architecture:
            raise ConfigError(f"{self._name} does not encode pictures. Choose a model that does.")
        return source

    @cached_property
    def _tokenizer(self) -> Any:
        try:
            return _package().get_tokenizer(self._source.tokenizer)
        except (OSError, ValueError, ImportError) as error:
            raise self._unavailable("tokenizer", error) from error

    def _load(self, dtype: torch.dtype) -> Any:
        arguments = self._source.create
        try:
            model = _package().create_model(**arguments, require_pretrained=True)
        except Exception as error:  # each weights format and each kind of tower fails its own way
            raise self._unavailable("weights", error) from error
        return model.to(dtype)

    def _unavailable(self, part: str, error: Exception) -> ModelUnavailableError:
        return ModelUnavailableError(
            f"OpenCLIP cannot load the {part} of {self._name} ({error}). Check the connection, and "
            "that the files are whole and belong to this architecture."
        )


def _package() -> Any:
    try:
        import open_clip
    except ImportError as error:
        raise ModelUnavailableError('The openclip back end needs an extra: pip install "omnimem[openclip]".') from error
    return open_clip


def _find_source(model: str, pretrained: str | None, revision: str | None) -> _Source:
    """Resolve an architecture with a tag or a weights file, a repository, or a folder."""
    architecture = model.replace("/", "-")
    if architecture in _package().list_models():
        return _from_architecture(architecture, pretrained or "", revision)
    if pretrained is not None:
        raise ConfigError(
            f"{model} is not among open_clip.list_models(). Correct the name, or leave out "
            "`pretrained` if it is a repository or a folder."
        )
    return _from_repository(model, revision)


def _from_repository(model: str, revision: str | None) -> _Source:
    checkpoint = _OpenClipCheckpoint(model.removeprefix(_HUB).removeprefix(_FOLDER), revision)
    settings = checkpoint.settings(_CONFIG) or {}
    if "model_cfg" not in settings:
        raise ModelUnavailableError(
            f"{model} is not in OpenCLIP's format: it has no {_CONFIG} with a model_cfg. Name a model "
            "that is, or an architecture and its `pretrained` tag."
        )
    name = f"{_FOLDER}{checkpoint.weights().parent}"
    borrows_tokenizer = model.startswith(_HUB) and _lacks_tokenizer(checkpoint)
    return _Source(
        revision=checkpoint.revision,
        architecture=settings["model_cfg"],
        preprocess=settings.get("preprocess_cfg") or {},
        create={"model_name": name},
        tokenizer=model if borrows_tokenizer else name,
    )


def _from_architecture(name: str, pretrained: str, revision: str | None) -> _Source:
    open_clip = _package()
    architecture = open_clip.get_model_config(name)
    if tag := open_clip.get_pretrained_cfg(name, pretrained):
        repository, _, file = tag["hf_hub"].rpartition("/")
        checkpoint = _OpenClipCheckpoint(repository, revision, Path(file).stem or _STEM)
        create = {
            "model_name": name,
            "pretrained": str(checkpoint.weights()),
            "force_quick_gelu": tag.get("quick_gelu", False),  # OpenAI's weights need it, whatever the name
        }
        complete = checkpoint.settings(_CONFIG) and not _lacks_tokenizer(checkpoint)
        tokenizer = f"{_FOLDER}{checkpoint.folder}" if complete else name
        return _Source(checkpoint.revision, architecture, tag, create, tokenizer)
    path = Path(pretrained).expanduser()
    if not path.is_file():
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(name)) or "it has none"
        raise ConfigError(f"Set `pretrained` to a weights file for {name}, or to one of its tags: {tags}.")
    with path.open("rb") as weights:
        digest = hashlib.file_digest(weights, "sha256").hexdigest()[:40]
    return _Source(digest, architecture, {}, {"model_name": name, "pretrained": str(path)}, name)


def _lacks_tokenizer(checkpoint: Checkpoint) -> bool:
    """Whether the model uses a tokenizer of the hub, and has no copy of it among its files."""
    text = (checkpoint.settings(_CONFIG) or {}).get("model_cfg", {}).get("text_cfg", {})
    return "hf_tokenizer_name" in text and checkpoint.settings("tokenizer_config.json") is None


class _OpenClipCheckpoint(Checkpoint):
    """Fetches only OpenCLIP's weights: many repositories also hold them in transformers' format."""

    def __init__(self, model: str, revision: str | None, stem: str = _STEM) -> None:
        super().__init__(model, revision)
        self._names = ["open_clip_model.safetensors", f"{stem}.safetensors", f"{stem}.bin"]

    def weights(self) -> Path:
        if path := self._weights_in(self.folder):
            return path
        raise self._unavailable(f"it has none of {', '.join(self._names)}")

    def cached(self) -> Path | None:
        folder = super().cached()
        return folder if folder and (self._is_local or self._weights_in(folder)) else None

    def _weights_in(self, folder: Path) -> Path | None:
        return next((folder / name for name in self._names if (folder / name).is_file()), None)

    def _filters(self, weights: str) -> dict[str, Any]:
        filters = super()._filters(weights)
        filters["allow_patterns"].remove(weights)
        filters["allow_patterns"] += [name for name in self._names if Path(name).match(weights)]
        return filters
