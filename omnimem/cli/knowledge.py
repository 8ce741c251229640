"""Commands that consolidate a memory, and read what came of that."""

from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Option

from omnimem.base.types import Fact
from omnimem.cli.options import DEFAULT_NAMESPACE, Config, Device, Json, Namespace, Store, open_existing
from omnimem.cli.output import counted, duration, one_line, progress_bars, say, say_json, status

Limit = Annotated[int, Option(help="How many to show at most.")]
Id = Annotated[str, Argument(help="A record's id, or a fact's.")]

_NOTHING = "There are none. If turns are new, `omnimem consolidate` derives them."


def consolidate(
    now: Annotated[str | None, Option(help="The day to age to. Default: today.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Change nothing, and show what ageing would move.")] = False,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Derive facts and episodes from what is new, settle conflicts, and age."""
    with open_existing(store, namespace, config, device) as memory, progress_bars() as progress:
        report = memory.consolidate(now=now, dry_run=dry_run, progress=progress)
    if json:
        say_json(report)
        return
    turns, moves = counted(report.turns, "turn"), counted(len(report.moves), "record")
    if dry_run:
        say(f"Would read {turns}, and move {moves} between tiers. Active then: {report.active:,}.")
        for id, tier in report.moves.items():
            say(f"    {id} to {tier}")
        return
    made = f"{counted(report.facts, 'new fact')}, {report.closed:,} closed, {counted(report.episodes, 'episode')}"
    say(f"Read {turns} in {duration(report.seconds)}: {made}.")
    say(f"Moved {moves} between tiers. New summaries: {report.summaries:,}. Active: {report.active:,}.")
    if report.chat_calls:
        say(f"Chat calls: {report.chat_calls:,}. Facts dropped as unsupported: {report.dropped:,}.")


def facts(
    query: Annotated[str, Argument(help="What they are about. Default: all, newest first.")] = "",
    as_of: Annotated[str | None, Option(help="Those that were true then. Default: now.")] = None,
    after: Annotated[str | None, Option(help="Those that were true at any time from this day on.")] = None,
    before: Annotated[str | None, Option(help="Those that were true at any time up to this day.")] = None,
    everything: Annotated[bool, Option("--all", help="Those that were ever true, or will be.")] = False,
    known_on: Annotated[str | None, Option(help="Go by what had been stored by then.")] = None,
    speaker: Annotated[str | None, Option(help="Only this speaker's.")] = None,
    limit: Limit = 20,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """List what is true now, or was true then."""
    overlapping = (after, before) if after or before or everything else None
    with open_existing(store, namespace, config, device) as memory:
        found = memory.facts(
            query, as_of=as_of, overlapping=overlapping, known_on=known_on, speaker=speaker, limit=limit
        )
    if not (found or json) and (speaker or known_on):
        status("None matches. --speaker takes the exact name, and --known-on goes by when turns were stored, not said.")
    elif not (found or json) and query:
        status("No fact matches. `omnimem search` looks in every turn, and `omnimem consolidate` reads new ones.")
    else:
        _say_facts(found, json)


def profile(
    as_of: Annotated[str | None, Option(help="What held then. Default: now.")] = None,
    speaker: Annotated[str | None, Option(help="Only this speaker's.")] = None,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Show the standing facts and instructions, each with the turn to correct or forget if it is wrong."""
    with open_existing(store, namespace, config, device) as memory:
        found = memory.profile(as_of, speaker)
    if json:
        say_json(found)
    elif not found.facts:
        status("No standing fact is known. `omnimem consolidate` reads every turn, and --speaker takes the exact name.")
    else:
        facts = iter(found.facts)
        for line in found.text.split("\n"):
            say(one_line(line) + (f"  turn {one_line(next(facts).turns[0])}" if line.startswith("- ") else ""))


def history(
    id: Id,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Show every version of a fact, with the turn that changed it, and those of a record that was corrected."""
    with open_existing(store, namespace, config, device) as memory:
        found, versions = memory.fact_history(id), memory.history(id)
    if was_corrected := len(versions) > 1 and not json:
        for number, one in enumerate(versions, start=1):
            said = f"{one.speaker}: {one.text}" if one.speaker else one.text
            say(f"Version {number}  {one.at:%Y-%m-%d %H:%M}  {one_line(said)}")
    if found or not was_corrected:
        _say_facts(found, json)


def episodes(
    level: Annotated[
        int, Option(help="0 for episodes; 1, 2 or 3 for the summaries of aged days, weeks or months.")
    ] = 0,
    limit: Limit = 20,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """List episodes or summaries, newest first."""
    with open_existing(store, namespace, config, device) as memory:
        found = memory.episodes(limit, level=level)
    if _is_to_be_listed(found, json):
        for one in found:
            say(f"{one.start.date()} to {one.end.date()}  {counted(len(one.turns), 'turn')}  {one_line(one.title)}")
            for line in one.text.splitlines():
                say(f"    {one_line(line)}")


def graph(
    kind: Annotated[
        str | None, Argument(help="person, place, organisation, project, decision or topic. Default: all.")
    ] = None,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """List the people, places, organisations, projects, decisions and topics."""
    with open_existing(store, namespace, config, device) as memory:
        found = memory.graph(kind)
    if _is_to_be_listed(found, json):
        for one in found:
            turns = counted(len(one.turns), "turn")
            say(f"{one.kind:<9}{one.first.date()} to {one.last.date()}  {turns:<10} {one_line(one.name)}")


def related(
    id: Id,
    k: Annotated[int, Option("-k", "--k", help="How many to show.")] = 10,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Show a record's neighbours, and why each is one."""
    with open_existing(store, namespace, config, device) as memory:
        found = memory.related(id, k)
    if _is_to_be_listed(found, json):
        for one in found:
            say(f"{one.record.at.date()}  turn {one.record.id}  {one_line('; '.join(one.reasons))}")
            say(f"    {one_line(one.record.text or ', '.join(item.name for item in one.record.media))}")


def _say_facts(found: Sequence[Fact], as_json: bool) -> None:
    if _is_to_be_listed(found, as_json):
        for one in found:
            until = f"to {one.valid_to.date()}, changed by turn {one.closed_by}" if one.valid_to else "on"
            say(one_line(f"{one.speaker}: {one.text}" if one.speaker else one.text))
            say(f"    {one.kind}, from {one.valid_from.date()} {until}  ({one.id}, turn {one.turns[0]})")


def _is_to_be_listed(found: Sequence[object], as_json: bool) -> bool:
    if as_json:
        say_json(found)
    elif not found:
        status(_NOTHING)
    return not as_json
