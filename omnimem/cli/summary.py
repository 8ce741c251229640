"""What a run of indexing prints when it ends."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from omnimem.base.errors import MediaError
from omnimem.base.types import Failure, Report
from omnimem.cli.output import counted, duration, say
from omnimem.sources.folders import JUNK

if TYPE_CHECKING:
    from omnimem.memory import Memory

_LISTED = 20


def say_summary(memory: "Memory", report: Report) -> None:
    say(f"Indexed {memory.namespace} in {duration(report.seconds)}: {counted(len(memory), 'record')} in {memory.path}")
    say("  turns: " + _figures(report, "added", "updated", "unchanged", "forgotten"))
    say("  files: " + _figures(report, "encoded", "reused", "described"))
    for line in problem_lines(report):
        say(line)


def say_round(report: Report) -> None:
    """Prints what one round of changes in a watched folder came to."""
    say(f"{time.strftime('%H:%M:%S')}  turns: {_figures(report, 'added', 'updated')}")
    for line in problem_lines(report):
        say(line)


def say_what_is_left(memory: "Memory", report: Report, device: str) -> None:
    from omnimem.admin.machine import caption_seconds
    from omnimem.runtime.plugins import probe_hardware

    pending = memory.stats()["pending"]
    if pending["turns_to_consolidate"]:
        say("  To derive facts, the whole profile and the graph, run `omnimem consolidate`.")
    shots = pending["shots_to_caption"]
    if shots and report.encoded and memory.config.captioner.enabled:  # the estimate would load PyTorch
        seconds = caption_seconds(shots, probe_hardware(device))
        say(f"  Pictures and shots with only tags: {shots:,}. --describe all would take about {duration(seconds)}.")


def problem_lines(report: Report) -> Iterator[str]:
    unreadable = [failure for failure in report.failed if not failure.missing]
    missing = [failure for failure in report.failed if failure.missing]
    skipped = [failure for failure in report.skipped if failure.reason != JUNK]
    if junk := Counter(Path(failure.source).name for failure in report.skipped if failure.reason == JUNK):
        yield f"  passed over: {counted(junk.total(), 'folder')} of thumbnails or deleted files ({', '.join(junk)})"
    for label, failures in (("skipped in whole or part", skipped), ("unreadable", unreadable), ("missing", missing)):
        if reasons := {failure.source: failure.reason for failure in failures}:
            yield f"  {label}: {counted(len(reasons), 'file')}"
            yield from [f"    {source}: {reason}" for source, reason in reasons.items()][:_LISTED]
        if len(reasons) > _LISTED:
            yield f"    and {len(reasons) - _LISTED:,} more, which --json lists"
    if report.removed:
        ids = ", ".join(report.removed[:_LISTED]) + (", …" if len(report.removed) > _LISTED else "")
        yield f"  deleted: {counted(len(report.removed), 'file')}, whose records are in the bin: {ids}"
    if report.warnings:
        yield f"  {counted(len(set(report.warnings)), 'warning')}, shown above"


def fail_for_files(failures: Sequence[Failure], done: str) -> None:
    if failed := {failure.source for failure in failures}:
        more = f" and {len(failed) - 1:,} more" if len(failed) > 1 else ""
        raise MediaError(f"Could not read {min(failed)}{more}. The rest is {done}.")


def _figures(report: Report, *names: str) -> str:
    return ", ".join(f"{getattr(report, name):,} {name}" for name in names if getattr(report, name)) or "none"
