"""Keep the weights in a CPU process within a budget, by unloading the models used longest ago.

Weights are mapped from disk, so a model comes back in about a second.
"""

import gc
import os
import threading
from typing import Protocol
from weakref import WeakKeyDictionary

import torch

from omnimem.base.errors import ConfigError

_VARIABLE = "OMNIMEM_WEIGHTS_GB"
_DEFAULT_GB = 5.0  # holds all that the default preset needs to answer, and leaves the process under 6


class Resident(Protocol):
    def unload(self) -> None: ...


_sizes: WeakKeyDictionary[Resident, int] = WeakKeyDictionary()  # in order of last use
_lock = threading.Lock()


def use(owner: Resident, model: torch.nn.Module) -> None:
    """Note that a model is about to run, and make room for it."""
    with _lock:
        _sizes[owner] = _sizes.pop(owner, 0) or sum(weight.nbytes for weight in model.parameters())
        unloaded = False
        for idle in list(_sizes)[:-1]:
            if sum(_sizes.values()) <= _budget():
                break
            idle.unload()
            del _sizes[idle]
            unloaded = True
    if unloaded:
        gc.collect()


def _budget() -> float:
    try:
        return float(os.environ.get(_VARIABLE) or _DEFAULT_GB) * 1e9
    except ValueError as error:
        raise ConfigError(f"{_VARIABLE} must be a number of gigabytes, such as 16.") from error
