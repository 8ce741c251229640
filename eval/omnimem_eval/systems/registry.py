"""Find systems by entry point, or as `module:Class`."""

import pkgutil
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from typing import TypeAlias

from omnimem.base.errors import InputError
from omnimem.runtime.plugins import suggest
from omnimem_eval.systems.history import History

Factory: TypeAlias = Callable[[History], object]

_GROUP = "omnimem.system"


def find_systems(names: Sequence[str]) -> dict[str, Factory]:
    """`all` stands for every registered system, omnimem first."""
    registered = {entry.name: entry.value for entry in entry_points(group=_GROUP)}
    everything = sorted(registered, key=lambda name: name != "omnimem")
    chosen = [one for name in names for one in (everything if name == "all" else [name])]
    for name in chosen:
        if name not in registered and ":" not in name:
            raise InputError(f"There is no system {name!r}. {suggest(name, registered)} Name your own as module:Class.")
    return {name: _load(name, registered.get(name, name)) for name in chosen}


def _load(name: str, target: str) -> Factory:
    try:
        factory: Factory = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The system {name!r} cannot be imported ({error}). Install its package, or put its folder on PYTHONPATH."
        ) from error
    return factory
