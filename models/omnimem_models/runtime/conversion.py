"""Convert a model to int8 once for each machine, and use the result only if it agrees with the original."""

import hashlib
import logging
import pickle
import platform
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import torch

from omnimem.base.disk import cache_path, keep
from omnimem_models.runtime.checkpoint import Checkpoint
from omnimem_models.runtime.int8 import Quantised, largest_level

Layers: TypeAlias = dict[str, Quantised]

_EDITION = 2  # raise it whenever a recipe changes

log = logging.getLogger("omnimem")


class Recipe(Protocol):
    @property
    def name(self) -> str:
        """The part of the model that it converts."""

    def quantise(self, original: Any) -> Layers: ...

    def assemble(self, original: Any, layers: Layers) -> torch.nn.Module: ...

    def agrees(self, original: Any, converted: Any) -> bool: ...


def converted(original: torch.nn.Module, checkpoint: Checkpoint, recipe: Recipe) -> torch.nn.Module:
    """The converted model, or else the original. A refusal is cached too, as no layers."""
    path = cache_path(f"int8-{_key(checkpoint, recipe)}.pt")
    layers = _read(path)
    if layers is None:
        log.info("Converting %s (%s) to int8, once.", checkpoint.model, recipe.name)
        layers = _checked(original.eval(), recipe, path)
    if not layers:
        log.warning("In int8, %s disagrees with its original here, so it runs in fp32.", checkpoint.model)
        return original
    return recipe.assemble(original, layers)


@torch.no_grad()
def _checked(original: torch.nn.Module, recipe: Recipe, path: Path) -> Layers:
    """The layers are written before they are checked, and mapped from there: a large model must not be held twice."""
    layers = recipe.quantise(original)
    verdict: bool | None = None

    def agrees() -> bool:
        return recipe.agrees(original, recipe.assemble(original, layers).eval())

    def write(aside: Path) -> None:
        nonlocal layers, verdict
        _write(layers, aside)
        layers = _read(aside) or layers
        if not (verdict := agrees()):
            aside.unlink()
            _write({}, aside)

    keep(path, write)
    if verdict is None:  # the cache cannot be written
        verdict = agrees()
    return layers if verdict else {}


def _key(checkpoint: Checkpoint, recipe: Recipe) -> str:
    """Processors without VNNI round differently, and a home folder may be shared between machines."""
    processor = platform.machine(), torch.backends.cpu.get_cpu_capability(), largest_level()
    facts = checkpoint.model, checkpoint.revision, recipe.name, _EDITION, torch.__version__, processor
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def _read(path: Path) -> Layers | None:
    if not path.is_file():
        return None
    try:
        layers: Layers = torch.load(path, mmap=True, weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        log.warning("%s is damaged (%s), and is made again.", path, type(error).__name__)
        return None
    return layers


def _write(layers: Layers, path: Path) -> None:
    try:
        torch.save(layers, path)
    except RuntimeError as error:  # how torch reports a full disk
        raise OSError(None, str(error)) from error
