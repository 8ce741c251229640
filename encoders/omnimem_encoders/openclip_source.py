"""Find an OpenCLIP model's files ourselves: its own loader cannot pin a revision of the hub."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omnimem.base.errors import ConfigError, ModelUnavailableError
from omnimem_models.runtime.checkpoint import Checkpoint

_HUB = "hf-hub:"
_FOLDER = "local-dir:"
_CONFIG = "open_clip_config.json"
_STEM = "open_clip_pytorch_model"


@dataclass(frozen=True)
class Source:
    """A model whose files are all on this machine.

    `create` holds the arguments of `open_clip.create_model`, `tokenizer` the name for `get_tokenizer`.
    """

    revision: str
    architecture: dict[str, Any]
    preprocess: dict[str, Any]
    create: dict[str, Any]
    tokenizer: str


def package() -> Any:
    try:
        import open_clip
    except ImportError as error:
        raise ModelUnavailableError('The openclip back end needs an extra: pip install "omnimem[openclip]".') from error
    return open_clip


def find_source(model: str, pretrained: str | None, revision: str | None) -> Source:
    """Resolve an architecture with a tag or a weights file, a repository, or a folder."""
    architecture = model.replace("/", "-")
    if architecture in package().list_models():
        return _from_architecture(architecture, pretrained or "", revision)
    if pretrained is not None:
        raise ConfigError(
            f"{model} is not among open_clip.list_models(). Correct the name, or leave out "
            "`pretrained` if it is a repository or a folder."
        )
    return _from_repository(model, revision)


def _from_repository(model: str, revision: str | None) -> Source:
    checkpoint = _OpenClipCheckpoint(model.removeprefix(_HUB).removeprefix(_FOLDER), revision)
    settings = checkpoint.settings(_CONFIG) or {}
    if "model_cfg" not in settings:
        raise ModelUnavailableError(
            f"{model} is not in OpenCLIP's format: it has no {_CONFIG} with a model_cfg. Name a model "
            "that is, or an architecture and its `pretrained` tag."
        )
    name = f"{_FOLDER}{checkpoint.weights().parent}"
    borrows_tokenizer = model.startswith(_HUB) and _lacks_tokenizer(checkpoint)
    return Source(
        revision=checkpoint.revision,
        architecture=settings["model_cfg"],
        preprocess=settings.get("preprocess_cfg") or {},
        create={"model_name": name},
        tokenizer=model if borrows_tokenizer else name,
    )


def _from_architecture(name: str, pretrained: str, revision: str | None) -> Source:
    open_clip = package()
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
        return Source(checkpoint.revision, architecture, tag, create, tokenizer)
    path = Path(pretrained).expanduser()
    if not path.is_file():
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(name)) or "it has none"
        raise ConfigError(f"Set `pretrained` to a weights file for {name}, or to one of its tags: {tags}.")
    with path.open("rb") as weights:
        digest = hashlib.file_digest(weights, "sha256").hexdigest()[:40]
    return Source(digest, architecture, {}, {"model_name": name, "pretrained": str(path)}, name)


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
