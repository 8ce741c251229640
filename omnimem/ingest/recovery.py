"""Finish what an interrupted write left half done, and keep queries whole while the store changes under them.

Looking for unfinished work takes a scan, so a query does so only on finding the mark of a write that nobody holds.
"""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from omnimem.base.errors import OmnimemError, StoreError
from omnimem.base.storage import ENCODER_ROLES
from omnimem.ingest.publish import publish, remove_rows, unpublish_if_lost
from omnimem.runtime.models import Models
from omnimem.runtime.open_store import Workspace
from omnimem.runtime.tables import Tables

MAX_TURNS_CAUGHT_UP = 2000  # a query should not turn into a long job

T = TypeVar("T")
log = logging.getLogger("omnimem")


def run_query(current: Callable[[], Workspace], query: Callable[[Workspace], T]) -> T:
    """Finish any interrupted write and run a query; and again if a re-embedding took its tables away meanwhile."""
    while True:
        workspace = current()
        try:
            with workspace.models.precedence.taken():
                _catch_up(workspace.tables, workspace.models)
                found = query(workspace)
        except StoreError:
            if workspace.tables.is_current:
                raise
        else:
            if workspace.tables.is_current:
                return found


def finish_interrupted(tables: Tables, models: Models, interruptions: Sequence[str]) -> None:
    """Publish every turn's words and what has been perceived, and remove the rows of turns that have gone."""
    if interruptions:
        publish(tables, models, tables.turns.keys())
        with tables.store.locked():
            with_rows = {turn for role in ENCODER_ROLES for turn in tables.segments.rows_by_turn(role)}
            remove_rows(tables, sorted(with_rows.difference(tables.turns.keys())))
        tables.writes.dismiss(interruptions)


def _catch_up(tables: Tables, models: Models) -> None:
    """Try once to finish each interrupted write. Failing is only a warning: what was acknowledged is searchable."""
    tried: set[str] = tables.memo.setdefault("interruptions", set())
    interruptions: list[str] = []
    try:
        unpublish_if_lost(tables)
        interruptions = tables.writes.interrupted()
        if tried.issuperset(interruptions):
            return
        stale = len(tables.turns.stale(tables.turns.keys(), tables.edition))
        if stale > MAX_TURNS_CAUGHT_UP:
            log.warning("%s turns are not fully searchable yet. `omnimem index` finishes them.", f"{stale:,}")
        else:
            finish_interrupted(tables, models, interruptions)
    except OmnimemError as error:
        log.warning("An interrupted write cannot be finished now; `omnimem index` tries again. %s", error)
    tried.update(interruptions)
