"""The Constructor: draw facts from the turns that are new or have changed."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from omnimem.base.knowledge_storage import Knowledge, Outline, StoredFact
from omnimem.base.storage import Entry, Store, Turns, speakers_around
from omnimem.base.types import Consolidation, OnProgress, warn
from omnimem.knowledge.extraction import contents, identify_fact
from omnimem.knowledge.rewriting import DraftFact, rewrite
from omnimem.knowledge.understanding import understood
from omnimem.knowledge.vectors import encoded
from omnimem.runtime.config import Config
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_BATCH_TURNS, _BATCH_FACTS = 16, 1024
_REACH = 3
_STAGE = "Deriving facts"


def uses_chat(config: Config) -> bool:
    return config.chat_reads_turns


def construct(tables: Tables, models: Models, report: Consolidation, progress: OnProgress) -> None:
    due = [*tables.knowledge.outlines(tables.knowledge.due()).values()]
    for keys in _batches(due, by_conversation=uses_chat(models.config)):
        progress(_STAGE, report.turns, len(due))
        entries = tables.turns.entries(keys)
        drafts = drafts_of(tables.store, tables.turns, entries)
        written = rewrite(models, entries, drafts, report) if uses_chat(models.config) else drafts
        if written is None:
            warn(
                report,
                f"The chat model's facts for the conversation of {entries[0].record.id!r} could not be read, so they "
                "were extracted without it. The next consolidation asks again; chat = false in [knowledge] stops that.",
            )
        report.facts += save(tables, models, entries, drafts if written is None else written, final=written is not None)
        report.turns += len(keys)
        progress(_STAGE, report.turns, len(due))


def drafts_of(store: Store, turns: Turns, entries: Sequence[Entry]) -> list[DraftFact]:
    return [
        DraftFact(entry.key, content)
        for entry in entries
        for content in contents(store.files, entry, speakers_around(turns, entry.key, _REACH))
    ]


def save(tables: Tables, models: Models, entries: Sequence[Entry], drafts: Sequence[DraftFact], final: bool) -> int:
    """Make facts of the drafts that hold any, and return how many are new. Unless `final`, the turns stay due."""
    records = {entry.key: entry.record for entry in entries}
    found = understood(models, tables.turns, records, drafts)
    vectors = [*encoded(models, [one.content.words for one in found])] if found else []
    facts = [
        StoredFact(identify_fact(records[one.turn], one.content), one.turn, one.context, one.content, vector)
        for one, vector in zip(found, vectors, strict=True)
    ]
    versions = {entry.key: entry.version for entry in entries}
    return tables.knowledge.save_facts(versions, facts, final)


def encode_again(models: Models, knowledge: Knowledge) -> None:
    """Facts keep their words and verdicts when the text encoder changes."""
    while batch := knowledge.unencoded(_BATCH_FACTS):
        vectors = encoded(models, [one.content.words for one in batch])
        knowledge.save_vectors(dict(zip((one.id for one in batch), vectors, strict=True)))


def _batches(due: Sequence[Outline], by_conversation: bool) -> list[list[int]]:
    groups: defaultdict[str | date | int, list[int]] = defaultdict(list)
    for place, outline in enumerate(due):
        groups[outline.conversation if by_conversation else place // _BATCH_TURNS].append(outline.key)
    return [*groups.values()]
