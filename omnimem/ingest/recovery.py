"""Finish what an interrupted write left half done, and keep queries whole while the store changes under them."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from omnimem.base.errors import OmnimemError, StoreError
from omnimem.base.storage import ENCODER_ROLES
from omnimem.ingest.publish import notice_loss, publish, remove_rows
from omnimem.runtime.workspace import Workspace

MAX_TURNS_CAUGHT_UP = 2000  # a query should not turn into a long job

T = TypeVar("T")
log = logging.getLogger("omnimem")


def steadily(current: Callable[[], Workspace], query: Callable[[Workspace], T]) -> T:
    """Run a query on a mended store, and again if a re-embedding took its tables away meanwhile."""
    while True:
        workspace = current()
        _catch_up(workspace)
        try:
            found = query(workspace)
        except StoreError:
            if workspace.is_current:
                raise
        else:
            if workspace.is_current:
                return found


def mend(workspace: Workspace, interruptions: Sequence[str]) -> None:
    """Publish every turn's words and what has been perceived, and remove the rows of turns that have gone."""
    if interruptions:
        publish(workspace, workspace.turns.keys())
        with workspace.store.locked():
            with_rows = {turn for role in ENCODER_ROLES for turn in workspace.segments.census(role)}
            remove_rows(workspace, sorted(with_rows.difference(workspace.turns.keys())))
        workspace.writes.dismiss(interruptions)


def _catch_up(workspace: Workspace) -> None:
    """What was acknowledged is searchable without this, unless its tables were deleted. So failing is a warning."""
    tried: set[str] = workspace.memo.setdefault("interruptions", set())
    interruptions: list[str] = []
    try:
        notice_loss(workspace)
        interruptions = workspace.writes.interrupted()
        if tried.issuperset(interruptions):
            return
        stale = len(workspace.turns.stale(workspace.turns.keys(), workspace.edition))
        if stale > MAX_TURNS_CAUGHT_UP:
            log.warning("%s turns are not fully searchable yet. `omnimem index` finishes them.", f"{stale:,}")
        else:
            mend(workspace, interruptions)
    except OmnimemError as error:
        log.warning("An interrupted write cannot be finished now; `omnimem index` tries again. %s", error)
    tried.update(interruptions)
