"""Keep what has been forgotten since, by any process, out of the results of jobs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from omnimem.base.types import Checkup, Consolidation, Report
from omnimem.memory import Memory

_WITHHELD = "This is no longer shown, since it may name a record that has been forgotten. Run the job again."


def reader_of(result: Any, memory: Memory) -> Callable[[], Any]:
    """A function that returns as much of a new result as may still be shown. Its counts stay."""
    if isinstance(result, Report):
        return partial(_report, result, memory)
    if isinstance(result, Consolidation):
        return lambda: replace(result, moves={id: tier for id, tier in result.moves.items() if _has(memory, id)})
    if isinstance(result, Checkup) and result != Checkup():
        return partial(_checkup, result, memory, _records(memory))
    return lambda: result


def _report(report: Report, memory: Memory) -> Report:
    gone = {id for id in report.ids if not _has(memory, id)}
    return replace(
        report,
        ids=[id for id in report.ids if id not in gone],
        failed=[one for one in report.failed if one.id not in gone],
        skipped=[one for one in report.skipped if one.id not in gone],
        warnings=_withheld(report.warnings) if gone else report.warnings,
    )


def _checkup(checkup: Checkup, memory: Memory, checked: set[tuple[str, int]]) -> Checkup:
    if checked <= _records(memory):
        return checkup
    return Checkup(_withheld(checkup.problems), _withheld(checkup.repaired), _withheld(checkup.notes))


def _withheld(messages: list[str]) -> list[str]:
    return [_WITHHELD] * bool(messages)


def _has(memory: Memory, id: str) -> bool:
    return memory.workspace.tables.turns.key_of(id) is not None


def _records(memory: Memory) -> set[tuple[str, int]]:
    keys = {name: memory.for_namespace(name).workspace.tables.turns.keys() for name in memory.namespaces()}
    return {(name, key) for name in keys for key in keys[name]}
