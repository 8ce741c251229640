"""Find back ends by entry point, ours and strangers' alike."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from omnimem.base.errors import ConfigError, ModelUnavailableError
from omnimem.protocols import Hardware

if TYPE_CHECKING:
    from omnimem.runtime.config import ModelSpec

_GROUPS = {"captioner": "chat", "reader": "chat"}


@cache
def load_backend(role: str, name: str) -> Any:
    """Return the class or function registered under a name for a role. Looking reads every package's metadata."""
    group = f"omnimem.{_GROUPS.get(role, role)}"
    found = {entry.name: entry for entry in entry_points(group=group)}
    if name not in found:
        hint = suggest(name, found) if found else "Install omnimem with pip, so that its back ends register."
        raise ConfigError(f"No {role} back end named {name!r} is installed. {hint}")
    try:
        return found[name].load()
    except ImportError as error:
        raise ModelUnavailableError(
            f"The {role} back end {name!r} cannot be imported ({error}). Reinstall the package that has it."
        ) from error


def build_backend(role: str, spec: "ModelSpec", revision: str | None, device: str) -> Any:
    arguments = {"model": spec.model, "revision": revision, "device": device, **spec.options}
    return load_backend(role, spec.backend)(**arguments)


def probe_hardware(device: str) -> Hardware:
    found: Hardware = load_backend("runtime", "torch")(device)
    return found


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice to a misspelt word, or else all of them."""
    options = sorted(choices)
    near = get_close_matches(word.lower(), options, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(options)}."
