"""Bring all that is derived in line with the turns. Each stage finds its own work, so any can be cut short."""

import time
from datetime import datetime

from omnimem.knowledge import ageing
from omnimem.knowledge.constructor import construct, due_turns, encode_again
from omnimem.knowledge.episodes import cut, keep_digests
from omnimem.knowledge.known import known_in
from omnimem.knowledge.refresher import refresh
from omnimem.types import Consolidation, OnProgress
from omnimem.workspace import Workspace


def consolidate(workspace: Workspace, now: datetime, dry_run: bool, progress: OnProgress) -> Consolidation:
    """Models run outside the store's lock, which is held for one batch's writes at a time."""
    began, report = time.monotonic(), Consolidation()
    if dry_run:
        report.turns = len(due_turns(workspace))
    else:
        closed = known_in(workspace).closed()
        construct(workspace, report, progress)
        encode_again(workspace, known_in(workspace).statements)
        refresh(workspace, known_in(workspace), progress)
        report.closed = len(known_in(workspace).closed() - closed)
        workspace.usage.count_uses()
    _digest_and_age(workspace, now, dry_run, report)
    report.seconds = time.monotonic() - began
    return report


def _digest_and_age(workspace: Workspace, now: datetime, dry_run: bool, report: Consolidation) -> None:
    """The outlines are read first: a turn that changes after that has another version, and gets into no digest."""
    outlines = [one for one in workspace.knowledge.outlines().values() if dry_run or one.derived is not None]
    known = known_in(workspace)
    tiers = ageing.tiers(workspace, known, outlines, now)
    summaries = ageing.periods_to_summarise(outlines, tiers, now)
    moved = [one for one in outlines if tiers[one.key] != one.tier]
    report.moves = {one.id: tiers[one.key] for one in moved}
    report.active = ageing.count_active(tiers, summaries)
    if not dry_run:
        report.episodes = keep_digests(workspace, known, 0, [*cut(known, outlines)])
        report.summaries = sum(keep_digests(workspace, known, level, groups) for level, groups in summaries.items())
        for tier in {*report.moves.values()}:
            workspace.usage.mark((one.key for one in moved if tiers[one.key] == tier), tier=tier)
