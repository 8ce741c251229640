"""Commands that add, find, correct and forget records, and steer their ageing."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from omnimem.base.errors import InputError, NotFoundError
from omnimem.base.limits import MAX_TEXT_CHARACTERS
from omnimem.cli.options import FilterOptions, Options, pairs
from omnimem.cli.output import counted, hit_lines, say_answer, say_json, status
from omnimem.cli.remote import for_adding, for_queries
from omnimem.sources.parsing import parse_json

if TYPE_CHECKING:
    from omnimem.memory import Memory

Id = Annotated[str, Argument(help="The record's id.")]
K = Annotated[int, Option("-k", "--k", help="How many records to retrieve.")]


def add(
    options: Options,
    text: Annotated[str, Argument(help="What to remember, or - for standard input.")] = "",
    media: Annotated[list[str] | None, Option(help="A path or URL to copy in. Repeatable.")] = None,
    at: Annotated[str | None, Option(help="When it happened, like 2024-03-02. Default: now.")] = None,
    speaker: Annotated[str | None, Option(help="Who said it.")] = None,
    session: Annotated[str | None, Option(help="The conversation it belongs to.")] = None,
    metadata: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Repeatable.")] = None,
    id: Annotated[str | None, Option(help="Adding the same id and content again changes nothing.")] = None,
) -> None:
    """Remember one turn, and print its id."""
    text = _standard_input() if text == "-" else text
    parsed = pairs(metadata, "--metadata")
    with for_adding(options, media or ()) as memory:
        record = memory.add(text, media or (), at=at, speaker=speaker, session=session, metadata=parsed, id=id)
    options.show(record, [record.id])


def search(
    filters: FilterOptions,
    options: Options,
    query: Annotated[str, Argument(help="Words to look for.")] = "",
    media: Annotated[list[str] | None, Option(help="A file to find the like of. Repeatable.")] = None,
    k: K = 10,
) -> None:
    """Find records by what was said, seen or heard."""
    if not (query.strip() or media):
        raise InputError("There is nothing to search for. Give words, or a file with --media.")
    with for_queries(options, media or (), k) as memory:
        hits = memory.search(query=query, k=k, media=media or (), **filters.parsed())
    hint = " --speaker takes the exact name, with its capitals." if filters.speaker else ""
    options.show(hits, [*hit_lines(hits)], f"Nothing matches.{hint}")


def ask(
    filters: FilterOptions,
    options: Options,
    question: Annotated[str, Argument(help="The question.")],
    media: Annotated[list[str] | None, Option(help="A file that it is about. Repeatable.")] = None,
    history: Annotated[str, Option(help="The OpenAI-style messages that it follows, as a JSON array.")] = "[]",
    k: K = 10,
) -> None:
    """Answer a question, with its evidence."""
    messages = parse_json(history, "--history")
    with for_queries(options, media or (), k) as memory:
        answer = memory.ask(question=question, k=k, history=messages, media=media or (), **filters.parsed())
    (say_json if options.json else say_answer)(answer)


def correct(
    options: Options,
    id: Annotated[str, Argument(help="The record to correct.")],
    text: Annotated[str | None, Argument(help="Its new text, or - for standard input.")] = None,
    at: Annotated[str | None, Option(help="When it really happened.")] = None,
    speaker: Annotated[str | None, Option(help="Who really said it.")] = None,
) -> None:
    """Change a record's text, time or speaker. The earlier version stays in its history."""
    given = {"text": _standard_input() if text == "-" else text, "at": at, "speaker": speaker}
    if not (changes := {name: value for name, value in given.items() if value is not None}):
        raise InputError("There is nothing to correct. Give the new text, --at or --speaker.")
    with options.open() as memory:
        record = memory.update(id, **changes)
    options.show(record, [f"Corrected {record.id}. `omnimem history` shows its earlier versions."])


def forget(
    options: Options,
    ids: Annotated[list[str] | None, Argument(help="The records to forget.")] = None,
    everything: Annotated[bool, Option("--all", help="Forget the whole namespace.")] = False,
    allow_reimport: Annotated[
        bool, Option("--allow-reimport", help="With --all: let its sources be indexed again.")
    ] = False,
) -> None:
    """Remove records, and everything derived from them."""
    if everything == bool(ids) or (allow_reimport and not everything):
        raise InputError("Name the records to forget, or pass --all (with or without --allow-reimport).")
    with options.open_store() as memory:
        before = len(memory)
        if everything:
            memory.forget_all(allow_reimport=allow_reimport)
        if unknown := [id for id in ids or () if memory.get(id) is None]:
            raise NotFoundError(
                f"The namespace {memory.namespace!r} has no record {unknown[0]!r}, so nothing was forgotten. "
                'Give the id that `omnimem search` or `facts` prints after "turn".'
            )
        memory.forget_many(ids or ())
        count = before - len(memory)
    options.show({"forgotten": count}, [f"Forgot {counted(count, 'record')} of {memory.namespace}."])


def pin(options: Options, id: Id, off: Annotated[bool, Option("--off", help="Let it age again.")] = False) -> None:
    """Keep a record from ageing."""
    with options.open() as memory:
        memory.pin(id, not off)
        _show_retention(options, memory, id)


def restore(options: Options, id: Id) -> None:
    """Bring an aged record back to the short tier."""
    with options.open() as memory:
        memory.restore(id)
        _show_retention(options, memory, id)


def feedback(
    options: Options, id: Id, useful: Annotated[bool, Option("--useful/--not-useful", help="Whether it helped.")] = True
) -> None:
    """Say whether a recalled record was of use."""
    with options.open() as memory:
        memory.feedback(id, useful)
        status("Noted.")
        _show_retention(options, memory, id)


def _show_retention(options: Options, memory: "Memory", id: str) -> None:
    found = memory.retention(id)
    options.show(found, [f"{id} is {'pinned ' * found.pinned}in the {found.tier} tier, and scores {found.score:.2f}."])


def _standard_input() -> str:
    try:
        return sys.stdin.read(MAX_TEXT_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise InputError(
            f"The input is not {error.encoding}. Convert it, or give its file to `omnimem index`."
        ) from error
