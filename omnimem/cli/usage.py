"""Commands that tell a memory what to keep at hand."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from omnimem.cli.options import DEFAULT_NAMESPACE, Config, Device, Json, Namespace, Store, open_existing
from omnimem.cli.output import say, say_json, status

if TYPE_CHECKING:
    from omnimem.memory import Memory

Id = Annotated[str, Argument(help="The record's id.")]


def pin(
    id: Id,
    off: Annotated[bool, Option("--off", help="Let it age again.")] = False,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Keep a record from ageing."""
    with open_existing(store, namespace, config, device) as memory:
        memory.pin(id, not off)
        _say_retention(memory, id, json)


def restore(
    id: Id,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Bring an aged record back to the short tier."""
    with open_existing(store, namespace, config, device) as memory:
        memory.restore(id)
        _say_retention(memory, id, json)


def feedback(
    id: Id,
    useful: Annotated[bool, Option("--useful/--not-useful", help="Whether it helped.")] = True,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Say whether a recalled record was of use."""
    with open_existing(store, namespace, config, device) as memory:
        memory.feedback(id, useful)
        status("Noted.")
        _say_retention(memory, id, json)


def _say_retention(memory: "Memory", id: str, as_json: bool) -> None:
    found = memory.retention(id)
    if as_json:
        say_json(found)
    else:
        say(f"{id} is {'pinned ' * found.pinned}in the {found.tier} tier, and scores {found.score:.2f}.")
