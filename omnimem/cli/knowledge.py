"""Commands that derive facts, episodes and the graph, and that list them."""

from typing import Annotated

from typer import Argument, Option

from omnimem.base.times import first_day, last_day
from omnimem.base.types import Fact, Record
from omnimem.cli.options import Options
from omnimem.cli.output import counted, duration, one_line, progress_bars

Limit = Annotated[int, Option(help="How many to show at most.")]
Id = Annotated[str, Argument(help="A record's id, or a fact's.")]

_NONE = "There are none. If turns are new, `omnimem consolidate` derives them."


def consolidate(
    options: Options,
    now: Annotated[str | None, Option(help="The day to age to. Default: today.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Change nothing, and show what ageing would move.")] = False,
) -> None:
    """Derive facts and episodes from what is new, settle conflicts, and age."""
    with options.open() as memory, progress_bars() as progress:
        report = memory.consolidate(now=now, dry_run=dry_run, progress=progress)
    turns, moves = counted(report.turns, "turn"), counted(len(report.moves), "record")
    if dry_run:
        lines = [f"Would read {turns}, and move {moves} between tiers. Active then: {report.active:,}."]
        lines += [f"    {id} to {tier}" for id, tier in report.moves.items()]
    else:
        made = f"{counted(report.facts, 'new fact')}, {report.closed:,} closed, {counted(report.episodes, 'episode')}"
        lines = [
            f"Read {turns} in {duration(report.seconds)}: {made}.",
            f"Moved {moves} between tiers. New summaries: {report.summaries:,}. Active: {report.active:,}.",
        ]
        if report.chat_calls:
            lines.append(f"Chat calls: {report.chat_calls:,}. Facts dropped as unsupported: {report.dropped:,}.")
    options.show(report, lines)


def facts(
    options: Options,
    query: Annotated[str, Argument(help="What they are about. Default: all, newest first.")] = "",
    as_of: Annotated[str | None, Option(help="Those that were true then. Default: now.")] = None,
    after: Annotated[str | None, Option(help="Those that were true at any time from this day on.")] = None,
    before: Annotated[str | None, Option(help="Those that were true at any time up to this day.")] = None,
    everything: Annotated[bool, Option("--all", help="Those that were ever true, or will be.")] = False,
    known_on: Annotated[str | None, Option(help="Go by what had been stored by then.")] = None,
    speaker: Annotated[str | None, Option(help="Only this speaker's.")] = None,
    limit: Limit = 20,
) -> None:
    """List what is true now, or was true then."""
    overlapping = (after, before) if after or before or everything else None
    with options.open() as memory:
        found = memory.facts(
            query, as_of=as_of, overlapping=overlapping, known_on=known_on, speaker=speaker, limit=limit
        )
    if speaker or known_on:
        hint = "None matches. --speaker takes the exact name, and --known-on goes by when turns were stored, not said."
    elif query:
        hint = "No fact matches. `omnimem search` looks in every turn, and `omnimem consolidate` reads new ones."
    else:
        hint = _NONE
    options.show(found, [*map(_fact_text, found)], hint)


def profile(
    options: Options,
    as_of: Annotated[str | None, Option(help="What held then. Default: now.")] = None,
    speaker: Annotated[str | None, Option(help="Only this speaker's.")] = None,
) -> None:
    """Show the standing facts and instructions, each with the turn to correct or forget if it is wrong."""
    with options.open() as memory:
        found = memory.profile(as_of, speaker)
    sources = (f"  turn {one_line(fact.turns[0])}" for fact in found.facts)
    lines = [one_line(line) + (next(sources) if line.startswith("- ") else "") for line in found.text.split("\n")]
    hint = "No standing fact is known. `omnimem consolidate` reads every turn, and --speaker takes the exact name."
    options.show(found, lines if found.facts else [], hint)


def history(options: Options, id: Id) -> None:
    """Show every version of a fact, with the turn that changed it, and those of a record that was corrected."""
    with options.open() as memory:
        found, versions = memory.fact_history(id), memory.history(id)
    lines = [f"Version {number}  {one.at:%Y-%m-%d %H:%M}  {_said(one)}" for number, one in enumerate(versions, start=1)]
    options.show(found, [*(lines if len(versions) > 1 else ()), *map(_fact_text, found)], _NONE)


def episodes(
    options: Options,
    level: Annotated[
        int, Option(help="0 for episodes; 1, 2 or 3 for the summaries of aged days, weeks or months.")
    ] = 0,
    limit: Limit = 20,
) -> None:
    """List episodes or summaries, newest first."""
    with options.open() as memory:
        found = memory.episodes(limit, level=level)
    lines = []
    for one in found:
        lines += [f"{one.start.date()} to {one.end.date()}  {counted(len(one.turns), 'turn')}  {one_line(one.title)}"]
        lines += [f"    {one_line(line)}" for line in one.text.splitlines()]
    options.show(found, lines, _NONE)


def graph(
    options: Options,
    kind: Annotated[
        str | None, Argument(help="person, place, organisation, project, decision or topic. Default: all.")
    ] = None,
) -> None:
    """List the people, places, organisations, projects, decisions and topics."""
    with options.open() as memory:
        found = memory.graph(kind)
    lines = []
    for one in found:
        turns = counted(len(one.turns), "turn")
        lines += [f"{one.kind:<9}{one.first.date()} to {one.last.date()}  {turns:<10} {one_line(one.name)}"]
    options.show(found, lines, _NONE)


def related(options: Options, id: Id, k: Annotated[int, Option("-k", "--k", help="How many to show.")] = 10) -> None:
    """Show a record's neighbours, and why each is one."""
    with options.open() as memory:
        found = memory.related(id, k)
    lines = []
    for one in found:
        lines += [f"{one.record.at.date()}  turn {one.record.id}  {one_line('; '.join(one.reasons))}"]
        lines += [f"    {one_line(one.record.text or ', '.join(item.name for item in one.record.media))}"]
    options.show(found, lines, _NONE)


def _fact_text(fact: Fact) -> str:
    until = f"to {last_day(fact)}, changed by turn {fact.closed_by}" if fact.valid_to else "on"
    return f"{_said(fact)}\n    {fact.kind}, from {first_day(fact)} {until}  ({fact.id}, turn {fact.turns[0]})"


def _said(item: Fact | Record) -> str:
    return one_line(f"{item.speaker}: {item.text}" if item.speaker else item.text)
