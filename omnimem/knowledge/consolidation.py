"""Bring all that is derived in line with the turns. Each stage finds its own work, so any can be cut short."""

import logging
import time
from collections.abc import Iterable
from datetime import datetime

from omnimem.base.errors import StoreError
from omnimem.base.types import Consolidation, OnProgress, quietly
from omnimem.knowledge import ageing
from omnimem.knowledge.constructor import construct, drafts_of, encode_again, save, uses_chat
from omnimem.knowledge.episodes import keep_digests, keep_episodes
from omnimem.knowledge.refresher import refresh
from omnimem.runtime.config import Config
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

log = logging.getLogger("omnimem")


def consolidate(tables: Tables, models: Models, now: datetime, dry_run: bool, progress: OnProgress) -> Consolidation:
    """Models run outside the store's lock, which is held for one batch's writes at a time."""
    began, report = time.monotonic(), Consolidation()
    if dry_run:
        report.turns = len(tables.knowledge.due())
    else:
        construct(tables, models, report, progress)
        encode_again(models, tables.knowledge)
        report.closed = refresh(tables, models, progress)
        tables.usage.count_uses()
    _digest_and_age(tables, models.config, now, dry_run, report)
    report.seconds = time.monotonic() - began
    return report


def catch_up(tables: Tables, models: Models, turns: Iterable[int]) -> None:
    """Derive and settle the facts of a few turns that a query needs. No chat model is asked, and it does not fail."""
    outlines = tables.knowledge.outlines(turns).values()
    due = [
        one.key
        for one in outlines
        if one.derived is None or (one.derived != one.version and not uses_chat(models.config))
    ]
    try:
        if entries := tables.turns.entries(due):
            save(
                tables,
                models,
                entries,
                drafts_of(tables.store, tables.turns, entries),
                final=not uses_chat(models.config),
            )
            refresh(tables, models, quietly, [one.id for one in tables.knowledge.facts(due) if not one.settled])
    except StoreError as error:
        log.warning("The profile may lack what is new, since its facts cannot be stored. %s", error)


def _digest_and_age(tables: Tables, config: Config, now: datetime, dry_run: bool, report: Consolidation) -> None:
    """The outlines are read first: a turn that changes after that has another version, and gets into no digest."""
    outlines = [one for one in tables.knowledge.outlines().values() if dry_run or one.derived is not None]
    tiers = ageing.tiers(tables.usage, config, outlines, now)
    summaries = ageing.periods_to_summarise(outlines, tiers, now)
    moved = [one for one in outlines if tiers[one.key] != one.tier]
    report.moves = {one.id: tiers[one.key] for one in moved}
    report.active = ageing.count_active(tiers, summaries)
    if not dry_run:
        report.episodes = keep_episodes(tables.knowledge, outlines)
        report.summaries = sum(keep_digests(tables.knowledge, level, groups) for level, groups in summaries.items())
        for tier in {*report.moves.values()}:
            tables.usage.mark((one.key for one in moved if tiers[one.key] == tier), tier=tier)
