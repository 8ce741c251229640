"""What this machine has of the packages and models that a config needs, and how long indexing will take on it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib import metadata
from importlib.util import find_spec
from typing import Literal

from omnimem.base.errors import OmnimemError
from omnimem.protocols import Hardware
from omnimem.runtime.config import Config, ModelSpec
from omnimem.runtime.plugins import build_backend

_PACKAGES = ["torch", "transformers", "accelerate", "lancedb", "av", "pillow", "onnxruntime", "rapidocr", "silero-vad"]
_EXTRAS = {"openclip": "open_clip", "whisper": "whisper", "decord": "decord", "ray": "ray", "bench": "faster_whisper"}
_REFERENCE_GFLOPS = 200.0
_SECONDS = {"turn": 0.02, "image": 0.11, "video": 0.55, "audio": 0.3, "ocr": 0.3, "caption": 2.6}
_BYTES = {"turn": 12_000, "image": 12_000, "video": 40_000, "audio": 8_000}
_MAX_SPEED_UP = 100.0  # beyond it, decoding and storing set the pace


@dataclass(frozen=True)
class ModelState:
    """`ready` needs no download; `download` will be fetched, at `bytes`; `unchecked` cannot say."""

    role: str
    model: str
    state: Literal["ready", "download", "unavailable", "unchecked"]
    bytes: int = 0
    problem: str | None = None


def model_states(config: Config, device: str) -> list[ModelState]:
    """Return whether each role's model is at hand. It downloads nothing."""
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


@dataclass
class Workload:
    """Turns, and distinct files by kind. A file is encoded once, but has rows wherever it is used."""

    turns: int = 0
    files: dict[str, str] = field(default_factory=dict)
    uses: Counter[str] = field(default_factory=Counter)

    def add(self, turns: int, files: Iterable[tuple[str, str]]) -> None:
        self.turns += turns
        for source, kind in files:
            self.files[source] = kind
            self.uses[kind] += 1

    def seconds(self, describe: str, hardware: Hardware) -> float:
        kinds = Counter(self.files.values())
        shots = kinds["image"] + 3 * kinds["video"]
        counts = {
            "turn": self.turns,
            **kinds,
            "ocr": shots * (describe != "off"),
            "caption": shots * (describe in ("all", "captions")),
        }
        return _scaled(sum(_SECONDS[kind] * count for kind, count in counts.items()), hardware)

    def disk_bytes(self) -> int:
        return sum(_BYTES[kind] * count for kind, count in {"turn": self.turns, **self.uses}.items())


def caption_seconds(shots: int, hardware: Hardware) -> float:
    return _scaled(shots * (_SECONDS["caption"] + _SECONDS["ocr"]), hardware)


def _scaled(seconds: float, hardware: Hardware) -> float:
    """Return roughly what a measured time would be on this machine."""
    return seconds / min(_MAX_SPEED_UP, hardware.gflops / _REFERENCE_GFLOPS)
