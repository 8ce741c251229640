"""Commands that read a memory."""

from typing import Annotated, Any

from typer import Argument, Option

from omnimem.base.errors import InputError
from omnimem.base.types import Filters
from omnimem.cli.options import (
    DEFAULT_NAMESPACE,
    Config,
    Device,
    Json,
    Namespace,
    Store,
    open_existing,
    pairs,
)
from omnimem.cli.output import counted, say, say_answer, say_hits, say_json, status
from omnimem.cli.remote import reach
from omnimem.sources.documents import parse_json

K = Annotated[int, Option("-k", "--k", help="How many records to retrieve.")]
After = Annotated[str | None, Option(help="Only from this day or time on.")]
Before = Annotated[str | None, Option(help="Only up to and including this day or time.")]
Modality = Annotated[list[str] | None, Option(help="Only text, image, audio or video. Repeatable.")]
Speaker = Annotated[str | None, Option(help="Only this speaker's turns.")]
Session = Annotated[str | None, Option(help="Only this session's turns.")]
Where = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Only turns with this metadata. Repeatable.")]
Now = Annotated[str | None, Option(help='The day that "last week" is relative to.')]
AsOf = Annotated[str | None, Option(help="Hide later turns, and take this as now.")]


def search(
    query: Annotated[str, Argument(help="Words to look for.")] = "",
    media: Annotated[list[str] | None, Option(help="A file to find the like of. Repeatable.")] = None,
    k: K = 10,
    after: After = None,
    before: Before = None,
    modality: Modality = None,
    speaker: Speaker = None,
    session: Session = None,
    where: Where = None,
    now: Now = None,
    as_of: AsOf = None,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Find records by what was said, seen or heard."""
    filters = _filters(locals())
    if not (query.strip() or media):
        raise InputError("There is nothing to search for. Give words, or a file with --media.")
    with reach(store, namespace, config, device, media or (), k=k) as memory:
        hits = memory.search(query, k, media=media or (), **filters)
    if json:
        say_json(hits)
    elif hits:
        say_hits(hits)
    else:
        status("Nothing matches." + " --speaker takes the exact name, with its capitals." * bool(speaker))


def ask(
    question: Annotated[str, Argument(help="The question.")],
    media: Annotated[list[str] | None, Option(help="A file that it is about. Repeatable.")] = None,
    history: Annotated[str, Option(help="The OpenAI-style messages that it follows, as a JSON array.")] = "[]",
    k: K = 10,
    after: After = None,
    before: Before = None,
    modality: Modality = None,
    speaker: Speaker = None,
    session: Session = None,
    where: Where = None,
    now: Now = None,
    as_of: AsOf = None,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Answer a question, with its evidence."""
    filters = _filters(locals())
    messages = parse_json(history, "--history")
    with reach(store, namespace, config, device, media or (), k=k) as memory:
        answer = memory.ask(question, k, history=messages, media=media or (), **filters)
    (say_json if json else say_answer)(answer)


def stats(
    store: Store = None,
    namespace: Annotated[str | None, Option(help="One namespace. Default: all of them.")] = None,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Count what a store holds, and the work that is left."""
    with open_existing(store, namespace, config, device) as memory:
        path, names = memory.path, [namespace] if namespace else memory.namespaces()
        found = [memory.for_namespace(name).stats() for name in names]
    if json:
        say_json({"store": path, "namespaces": found})
        return
    say(f"Store: {path}" + ("" if found else " (empty)"))
    for one in found:
        held = [
            counted(one["records"], "record"),
            *(counted(n, f"{kind} file") for kind, n in one["media"].items()),
        ]
        say(f"{one['namespace']}: {', '.join(held)}")
        for work, count in one["pending"].items():
            if count:
                say(f"    {work.replace('_', ' ')}: {count:,}")
    for role, model in found[0]["encoders"].items() if found else ():
        say(f"{role.capitalize()} encoder: {model}")


def _filters(arguments: dict[str, Any]) -> Filters:
    """The query filters among a command's arguments."""
    filters: Any = {name: arguments[name] for name in Filters.__annotations__}
    filters["where"] = pairs(filters["where"], "--where")
    checked: Filters = filters
    return checked
