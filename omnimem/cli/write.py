"""Commands that change single records, or a store's encoders."""

import sys
from typing import Annotated

from typer import Argument, Option

from omnimem.base.errors import InputError, NotFoundError
from omnimem.base.limits import MAX_TEXT_CHARACTERS
from omnimem.cli.options import (
    DEFAULT_NAMESPACE,
    Config,
    Device,
    Json,
    Namespace,
    Store,
    WholeStore,
    open_existing,
    pairs,
)
from omnimem.cli.output import counted, progress_bars, say, say_json
from omnimem.cli.remote import reach
from omnimem.cli.summary import say_problems


def add(
    text: Annotated[str, Argument(help="What to remember, or - for standard input.")] = "",
    media: Annotated[list[str] | None, Option(help="A path or URL to copy in. Repeatable.")] = None,
    at: Annotated[str | None, Option(help="When it happened, like 2024-03-02. Default: now.")] = None,
    speaker: Annotated[str | None, Option(help="Who said it.")] = None,
    session: Annotated[str | None, Option(help="The conversation it belongs to.")] = None,
    metadata: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Repeatable.")] = None,
    id: Annotated[str | None, Option(help="Adding the same id and content again changes nothing.")] = None,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Remember one turn, and print its id."""
    text, facts = _standard_input() if text == "-" else text, pairs(metadata, "--metadata")
    with reach(store, namespace, config, device, media or (), new=True) as memory:
        record = memory.add(text, media or (), at=at, speaker=speaker, session=session, metadata=facts, id=id)
    if json:
        say_json(record)
    else:
        say(record.id)


def correct(
    id: Annotated[str, Argument(help="The record to correct.")],
    text: Annotated[str | None, Argument(help="Its new text, or - for standard input.")] = None,
    at: Annotated[str | None, Option(help="When it really happened.")] = None,
    speaker: Annotated[str | None, Option(help="Who really said it.")] = None,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Change a record's text, time or speaker. The earlier version stays in its history."""
    given = {"text": _standard_input() if text == "-" else text, "at": at, "speaker": speaker}
    if not (changes := {name: value for name, value in given.items() if value is not None}):
        raise InputError("There is nothing to correct. Give the new text, --at or --speaker.")
    with open_existing(store, namespace, config, device) as memory:
        record = memory.update(id, **changes)
    if json:
        say_json(record)
    else:
        say(f"Corrected {record.id}. `omnimem history` shows its earlier versions.")


def _standard_input() -> str:
    try:
        return sys.stdin.read(MAX_TEXT_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise InputError(
            f"The input is not {error.encoding}. Convert it, or give its file to `omnimem index`."
        ) from error


def forget(
    ids: Annotated[list[str] | None, Argument(help="The records to forget.")] = None,
    everything: Annotated[bool, Option("--all", help="Forget the whole namespace.")] = False,
    allow_reimport: Annotated[
        bool, Option("--allow-reimport", help="With --all: let its sources be indexed again.")
    ] = False,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Remove records, and everything derived from them."""
    if everything == bool(ids) or (allow_reimport and not everything):
        raise InputError("Name the records to forget, or pass --all (with or without --allow-reimport).")
    with open_existing(store, namespace, config, device, may_be_empty=True) as memory:
        before = len(memory)
        if everything:
            memory.forget_all(allow_reimport=allow_reimport)
        if unknown := [id for id in ids or () if memory.get(id) is None]:
            raise NotFoundError(
                f"The namespace {namespace!r} has no record {unknown[0]!r}, so nothing was forgotten. "
                'Give the id that `omnimem search` or `facts` prints after "turn".'
            )
        for id in ids or ():
            memory.forget(id)
        count = before - len(memory)
    if json:
        say_json({"forgotten": count})
    else:
        say(f"Forgot {counted(count, 'record')} of {namespace}.")


def reembed(
    config: Annotated[str, Option(help="The preset or TOML file to switch to.")],
    skip_missing: Annotated[bool, Option("--skip-missing", help="Switch even if indexed files have moved.")] = False,
    store: Store = None,
    namespace: WholeStore = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Switch a store to other encoders. It stays searchable meanwhile."""
    with open_existing(store, None, None, device) as memory, progress_bars() as progress:
        report = memory.reembed(config, skip_missing=skip_missing, progress=progress)
    if json:
        say_json(report)
    else:
        say(f"Switched to {config}: {counted(report.updated, 'turn')}, {counted(report.encoded, 'file')} encoded.")
        say_problems(report)
