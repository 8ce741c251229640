"""Which models keep their weights loaded: on the CPU within a budget, and on a GPU until it is full."""

import gc
import os
import threading
from typing import Protocol
from weakref import WeakKeyDictionary

import torch

from omnimem.base.errors import ConfigError
from omnimem_models.runtime.hardware import Placement

_BUDGET_VARIABLE = "OMNIMEM_WEIGHTS_GB"
_DEFAULT_BUDGET_GB = 5.0  # holds all that the default preset needs to answer, and leaves the process under 6


class Resident(Protocol):
    placement: Placement

    def unload(self) -> None: ...


_loaded_bytes: WeakKeyDictionary[Resident, int] = WeakKeyDictionary()  # in order of last use
_lock = threading.Lock()


def note_use(user: Resident, model: torch.nn.Module) -> None:
    """Keep the weights on the CPU within the budget, by unloading the models used longest ago.

    Weights are mapped from disk, so a model comes back in about a second.
    """
    with _lock:
        _loaded_bytes[user] = _loaded_bytes.pop(user, 0) or sum(weight.nbytes for weight in model.parameters())
        others = _neighbours(user) if user.placement.on_cpu else []
        count = len(others)
        while others and sum(_loaded_bytes[one] for one in (user, *others)) > _budget_bytes():
            _unload(others.pop(0))
    if len(others) < count:
        gc.collect()


def evict_others(user: Resident) -> bool:
    """Unload every other model on a model's devices, and return whether there was any."""
    with _lock:
        others = _neighbours(user)
        for other in others:
            _unload(other)
    return bool(others)


def _neighbours(user: Resident) -> list[Resident]:
    devices = set(user.placement.devices)
    return [one for one in _loaded_bytes if one is not user and not devices.isdisjoint(one.placement.devices)]


def _unload(idle: Resident) -> None:
    idle.unload()
    del _loaded_bytes[idle]


def _budget_bytes() -> float:
    try:
        return float(os.environ.get(_BUDGET_VARIABLE) or _DEFAULT_BUDGET_GB) * 1e9
    except ValueError as error:
        raise ConfigError(f"{_BUDGET_VARIABLE} must be a number of gigabytes, such as 16.") from error
