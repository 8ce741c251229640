"""Derive facts from new turns (AMA's Constructor), settle their conflicts (its Refresher), and age the turns.

Each stage finds its own work, so any can be cut short.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import partial

from omnimem.base.errors import StoreError
from omnimem.base.knowledge_storage import Knowledge, Outline, StoredFact
from omnimem.base.storage import Entry, Scope
from omnimem.base.types import Consolidation, OnProgress, quietly, warn
from omnimem.knowledge import ageing
from omnimem.knowledge.chat_conflicts import outdates
from omnimem.knowledge.chat_facts import rewrite
from omnimem.knowledge.classification import classify
from omnimem.knowledge.conflicts import fact_similarity, judge, may_conflict
from omnimem.knowledge.episodes import keep_episodes, keep_summaries
from omnimem.knowledge.extraction import DraftFact, drafts_of, identify_fact
from omnimem.knowledge.vectors import fact_vectors, turns_near
from omnimem.knowledge.versions import in_time, versions_of
from omnimem.runtime.config import Config
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

log = logging.getLogger("omnimem")
_BATCH_TURNS, _ENCODED_AT_ONCE = 16, 1024
_DERIVING = "Deriving facts"
_TURNS, _NEAREST, _ALIKE = 30, 4, 0.27
_SETTLED_AT_ONCE = 8
_SETTLING = "Settling conflicts"


def consolidate(tables: Tables, models: Models, now: datetime, dry_run: bool, progress: OnProgress) -> Consolidation:
    """Run every stage, and report what changed. The store's lock is held for one batch's writes at a time."""
    began, report = time.monotonic(), Consolidation()
    if dry_run:
        report.turns = len(tables.knowledge.due())
    else:
        _derive_facts(tables, models, report, progress)
        _encode_again(models, tables.knowledge)
        report.closed = _settle_conflicts(tables, models, tables.knowledge.unsettled(), report, progress)
        tables.usage.count_uses()
    _summarise_and_age(tables, models.config, now, dry_run, report)
    report.seconds = time.monotonic() - began
    return report


def catch_up(tables: Tables, models: Models, turns: Iterable[int]) -> None:
    """Derive and settle the facts of a few turns that a query needs. No chat model is asked, and it does not fail."""
    outlines = tables.knowledge.outlines(turns).values()
    due = [
        one.key
        for one in outlines
        if one.derived is None or (one.derived != one.version and not models.config.chat_restates)
    ]
    try:
        if entries := tables.turns.entries(due):
            _save_facts(
                tables,
                models,
                entries,
                drafts_of(tables.store, tables.turns, entries),
                final=not models.config.chat_restates,
            )
            waiting = [one.id for one in tables.knowledge.facts(due) if not one.settled]
            _settle_conflicts(tables, models, waiting, None, quietly)
    except StoreError as error:
        log.warning("The profile may lack what is new, since its facts cannot be stored. %s", error)


def _derive_facts(tables: Tables, models: Models, report: Consolidation, progress: OnProgress) -> None:
    due = [*tables.knowledge.outlines(tables.knowledge.due()).values()]
    for keys in _batches(due, by_conversation=models.config.chat_restates):
        progress(_DERIVING, report.turns, len(due))
        entries = tables.turns.entries(keys)
        drafts = drafts_of(tables.store, tables.turns, entries)
        written = rewrite(models, entries, drafts, report) if models.config.chat_restates else drafts
        if written is None:
            warn(
                report,
                f"The chat model's facts for the conversation of {entries[0].record.id!r} could not be read, so they "
                "were extracted without it. The next consolidation asks again; restating = false in [knowledge] stops "
                "that.",
            )
        report.facts += _save_facts(
            tables, models, entries, drafts if written is None else written, final=written is not None
        )
        report.turns += len(keys)
        progress(_DERIVING, report.turns, len(due))


def _save_facts(
    tables: Tables, models: Models, entries: Sequence[Entry], drafts: Sequence[DraftFact], final: bool
) -> int:
    """Make facts of the drafts that hold any, and return how many are new. Unless `final`, the turns stay due."""
    records = {entry.key: entry.record for entry in entries}
    found = classify(models, tables.turns, records, drafts)
    vectors = [*fact_vectors(models, [one.content.words for one in found])] if found else []
    facts = [
        StoredFact(identify_fact(records[one.turn], one.content), one.turn, one.context, one.content, vector)
        for one, vector in zip(found, vectors, strict=True)
    ]
    versions = {entry.key: entry.version for entry in entries}
    return tables.knowledge.save_facts(versions, facts, final)


def _encode_again(models: Models, knowledge: Knowledge) -> None:
    """Encode the facts whose vectors are of an earlier text encoder. They keep their words and verdicts."""
    while batch := knowledge.unencoded(_ENCODED_AT_ONCE):
        vectors = fact_vectors(models, [one.content.words for one in batch])
        knowledge.save_vectors(dict(zip((one.id for one in batch), vectors, strict=True)))


def _settle_conflicts(
    tables: Tables, models: Models, due: Sequence[str], report: Consolidation | None, progress: OnProgress
) -> int:
    """Judge these facts against the few most like them. Return how many were closed.

    Without a report, no chat model is asked. The facts that it should have judged then still wait for it.
    """
    if models.config.knowledge.refresher == "off":
        return 0
    by_chat, closed = models.config.chat_refreshes, 0
    opinion = partial(outdates, models, report) if by_chat and report else None
    seen: set[tuple[str, str]] = set()
    for start in range(0, len(due), _SETTLED_AT_ONCE):
        progress(_SETTLING, start, len(due))
        batch = due[start : start + _SETTLED_AT_ONCE]
        facts = [one for one in versions_of(tables.knowledge, batch).facts if one.id in batch]
        pairs = {(old.id, new.id): (old, new) for old, new in _candidates(tables, models, facts)}
        verdicts = judge(models, [pair for key, pair in pairs.items() if key not in seen], opinion)
        seen.update(pairs)
        involved = [id for one in verdicts for id in (one.earlier, one.later)]
        before = versions_of(tables.knowledge, involved).closed()
        tables.knowledge.settle([] if by_chat and not opinion else batch, verdicts)
        closed += len(versions_of(tables.knowledge, involved).closed() - before)
        progress(_SETTLING, start + len(batch), len(due))
    return closed


def _summarise_and_age(tables: Tables, config: Config, now: datetime, dry_run: bool, report: Consolidation) -> None:
    """Update episodes, summaries and tiers. A turn that changes meanwhile gets into no episode."""
    outlines = [one for one in tables.knowledge.outlines().values() if dry_run or one.derived is not None]
    tiers = ageing.tiers(tables.usage, config, outlines, now)
    summaries = ageing.periods_to_summarise(outlines, tiers, now)
    moved = [one for one in outlines if tiers[one.key] != one.tier]
    report.moves = {one.id: tiers[one.key] for one in moved}
    report.active = ageing.count_active(tiers, summaries)
    if not dry_run:
        report.episodes = keep_episodes(tables.knowledge, outlines)
        report.summaries = sum(keep_summaries(tables.knowledge, level, groups) for level, groups in summaries.items())
        for tier in {*report.moves.values()}:
            tables.usage.mark((one.key for one in moved if tiers[one.key] == tier), tier=tier)


def _batches(due: Sequence[Outline], by_conversation: bool) -> list[list[int]]:
    groups: defaultdict[str | date | int, list[int]] = defaultdict(list)
    for place, outline in enumerate(due):
        groups[outline.conversation if by_conversation else place // _BATCH_TURNS].append(outline.key)
    return [*groups.values()]


def _candidates(tables: Tables, models: Models, facts: Sequence[StoredFact]) -> Iterator[tuple[StoredFact, StoredFact]]:
    """Yield the pairs of facts that may conflict, each with the earlier first. A mere event is never replaced."""
    near = turns_near(tables, models, [one.content.gist for one in facts], _TURNS, Scope())
    for fact, turns in zip(facts, near, strict=True):
        alike = [(fact_similarity(fact, one), one) for one in tables.knowledge.facts(turns)]
        ranked = (one for value, one in sorted(alike, key=lambda pair: (-pair[0], pair[1].id)) if value >= _ALIKE)
        pairs = (sorted((fact, other), key=in_time) for other in ranked)
        yield from [(old, new) for old, new in pairs if old.content.question and may_conflict(old, new)][:_NEAREST]
