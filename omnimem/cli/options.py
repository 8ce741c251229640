"""The options that commands share, in groups, and opening the memory that they name."""

import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from omnimem.base.disk import has_store, store_path
from omnimem.base.errors import InputError
from omnimem.base.types import Filters
from omnimem.cli.output import say, say_json, status

if TYPE_CHECKING:
    from omnimem.memory import Memory

DEFAULT_NAMESPACE = "default"

Store = Annotated[Path | None, Option(help="The store's folder. Default: $OMNIMEM_STORE, else your data folder.")]
Namespace = Annotated[str, Option(help="Whose memory, within the store.")]
WholeStore = Annotated[str | None, Option(help="Has no effect: this covers every namespace.")]
Config = Annotated[str | None, Option(help="A preset or a TOML file. Default: what the store recorded.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda (every GPU) or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@dataclass(frozen=True)
class MemoryOptions:
    """Which memory a command works on."""

    store: Store = None
    namespace: Annotated[str | None, Option(help="Whose memory, within the store.")] = DEFAULT_NAMESPACE
    config: Config = None
    device: Device = "auto"

    def open_or_create(self, engine: str = "local") -> "Memory":
        from omnimem.memory import Memory

        namespace = DEFAULT_NAMESPACE if self.namespace is None else self.namespace
        return Memory(self.store, namespace, self.config, device=self.device, engine=engine)

    def open_store(self) -> "Memory":
        """Refuses a store that does not exist, where a command would silently do nothing."""
        path = store_path(self.store)
        if has_store(path):
            return self.open_or_create()
        if (path / "media").is_dir():
            raise InputError(
                f"{path} has media, but no catalogue.sqlite. If it is a store, restore that from a backup."
            )
        raise InputError(f"There is no store at {path}. Check --store, or make one with `omnimem index` or `add`.")

    def open(self) -> "Memory":
        """Also refuses a namespace that is empty while others are not, since its name is probably mistyped."""
        from omnimem.runtime.plugins import suggest

        memory, name = self.open_store(), self.namespace
        if name is not None and (known := memory.namespaces()) and name not in known:
            memory.close()
            raise InputError(f"The namespace {name!r} is empty; name another with --namespace. {suggest(name, known)}")
        return memory


@dataclass(frozen=True)
class Options(MemoryOptions):
    """What most commands take."""

    json: Json = False

    def show(self, result: object, lines: Sequence[str], if_empty: str = "") -> None:
        """Prints the result as JSON, or else these lines. Without lines, `if_empty` goes to standard error."""
        if self.json:
            say_json(result)
        elif lines:
            say("\n".join(lines))
        else:
            status(if_empty)


@dataclass(frozen=True)
class StoreOptions(Options):
    namespace: WholeStore = None


@dataclass(frozen=True)
class FilterOptions:
    after: Annotated[str | None, Option(help="Only from this day or time on.")] = None
    before: Annotated[str | None, Option(help="Only up to and including this day or time.")] = None
    modality: Annotated[list[str] | None, Option(help="Only text, image, audio, video or document. Repeatable.")] = None
    speaker: Annotated[str | None, Option(help="Only this speaker's turns.")] = None
    session: Annotated[str | None, Option(help="Only this session's turns.")] = None
    place: Annotated[str | None, Option(help="Only what was taken in this town, region or country.")] = None
    where: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Only turns with this metadata. Repeatable.")
    ] = None
    now: Annotated[str | None, Option(help='The day that "last week" is relative to.')] = None
    as_of: Annotated[str | None, Option(help="Hide later turns, and take this as now.")] = None

    def parsed(self) -> Filters:
        return cast(Filters, {**vars(self), "where": pairs(self.where, "--where")})


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: a parameter that is a dataclass becomes its fields, after the other options."""
    groups: dict[str, Any] = {name: kind for name, kind in command.__annotations__.items() if is_dataclass(kind)}

    @wraps(command)
    def expanded(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field.name: arguments.pop(field.name) for field in fields(group)})
        command(**arguments)

    parameters = [one for one in inspect.signature(command).parameters.values() if one.name not in groups]
    parameters += [one for group in groups.values() for one in inspect.signature(group).parameters.values()]
    signature = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in parameters])
    expanded.__signature__ = signature  # type: ignore[attr-defined]
    expanded.__annotations__ = {one.name: one.annotation for one in parameters}
    return expanded


def pairs(values: list[str] | None, option: str) -> dict[str, object]:
    """KEY=VALUE options. A value is JSON where it can be, so that `n=3` is a number."""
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
