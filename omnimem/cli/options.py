"""The options that commands share, and opening the memory that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from omnimem.base.errors import InputError

if TYPE_CHECKING:
    from omnimem.memory import Memory

DEFAULT_NAMESPACE = "default"

Store = Annotated[Path | None, Option(help="The store's folder. Default: $OMNIMEM_STORE, else your data folder.")]
Namespace = Annotated[str, Option(help="Whose memory, within the store.")]
WholeStore = Annotated[str | None, Option(help="Has no effect: this covers every namespace.")]
Config = Annotated[str | None, Option(help="A preset or a TOML file. Default: what the store recorded.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda (every GPU) or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def open_existing(
    store: Path | None, namespace: str | None, config: str | None, device: str, *, may_be_empty: bool = False
) -> "Memory":
    """For commands that would do nothing in a mistyped store or namespace. None is any namespace."""
    from omnimem.base.disk import has_store, store_path
    from omnimem.memory import Memory
    from omnimem.runtime.plugins import suggest

    path = store_path(store)
    if not has_store(path):
        if (path / "media").is_dir():
            raise InputError(
                f"{path} has media, but no catalogue.sqlite. If it is a store, restore that from a backup."
            )
        raise InputError(f"There is no store at {path}. Check --store, or make one with `omnimem index` or `add`.")
    memory = Memory(path, namespace or DEFAULT_NAMESPACE, config, device=device)
    known = memory.namespaces()
    if namespace is not None and not may_be_empty and known and namespace not in known:
        memory.close()
        raise InputError(
            f"The namespace {namespace!r} is empty; name another with --namespace. {suggest(namespace, known)}"
        )
    return memory


def pairs(values: list[str] | None, option: str) -> dict[str, object]:
    """KEY=VALUE options. A value is JSON where it can be, so that `n=3` is a number."""
    import json

    found: dict[str, object] = {}
    for pair in values or ():
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise InputError(f"{option} takes KEY=VALUE, not {pair!r}.")
        try:
            found[key] = json.loads(value, parse_constant=str)
        except (ValueError, RecursionError):
            found[key] = value
    return found
