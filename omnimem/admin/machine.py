"""Find out what this machine has of the packages and models that a config needs. Downloads nothing."""

from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from typing import Literal

from omnimem.base.errors import OmnimemError
from omnimem.runtime.config import Config, ModelSpec
from omnimem.runtime.plugins import build_backend

_PACKAGES = ["torch", "transformers", "accelerate", "lancedb", "av", "pillow", "onnxruntime", "rapidocr", "silero-vad"]
_EXTRAS = {"openclip": "open_clip", "whisper": "whisper", "decord": "decord", "ray": "ray", "bench": "faster_whisper"}


@dataclass(frozen=True)
class ModelState:
    """`ready` needs no download; `download` will be fetched, at `bytes`; `unchecked` cannot say."""

    role: str
    model: str
    state: Literal["ready", "download", "unavailable", "unchecked"]
    bytes: int = 0
    problem: str | None = None


def model_states(config: Config, device: str) -> list[ModelState]:
    return [_state(role, spec, device) for role, spec in config.models().items()]


def package_versions() -> dict[str, str | None]:
    return {name: next((found.version for found in metadata.distributions(name=name)), None) for name in _PACKAGES}


def extras() -> dict[str, bool]:
    return {extra: find_spec(module) is not None for extra, module in _EXTRAS.items()}


def _state(role: str, spec: ModelSpec, device: str) -> ModelState:
    try:
        backend = build_backend(role, spec, spec.revision, device)
        if not hasattr(backend, "download_bytes"):
            return ModelState(role, spec.model, "unchecked")
        missing = backend.download_bytes()
    except OmnimemError as error:
        return ModelState(role, spec.model, "unavailable", problem=str(error))
    return ModelState(role, spec.model, "download" if missing else "ready", missing)
