"""The Constructor: draw facts from the turns that are new or have changed."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from omnimem.knowledge.extraction import claims, dated
from omnimem.knowledge.lens import lens_of, signs, space_of, views_of
from omnimem.knowledge.rewriting import Draft, rewrite
from omnimem.knowledge.storage import Outline, Statement
from omnimem.knowledge.wording import names, tells_of_decision, values
from omnimem.protocols import Vectors
from omnimem.storage import Entry, speakers_around
from omnimem.types import Consolidation, FactKind, OnProgress, warn
from omnimem.workspace import Workspace

_BATCH_TURNS, _BATCH_FACTS = 64, 1024
_REACH = 3
_STAGE = "Deriving facts"
_SMALL_TALK, _DECISION = 0.4, 0.3


def uses_chat(workspace: Workspace) -> bool:
    return workspace.config.chat_reads_turns


def due_turns(workspace: Workspace) -> list[Outline]:
    return [one for one in workspace.knowledge.outlines().values() if one.derived != one.version]


def construct(workspace: Workspace, report: Consolidation, progress: OnProgress) -> None:
    due = due_turns(workspace)
    for keys in _batches(due, by_conversation=uses_chat(workspace)):
        progress(_STAGE, report.turns, len(due))
        entries = workspace.turns.entries(keys)
        drafts = [
            Draft(entry.key, claim)
            for entry in entries
            for claim in claims(workspace.store.files, entry, speakers_around(workspace.turns, entry.key, _REACH))
        ]
        written = rewrite(workspace, entries, drafts, report) if uses_chat(workspace) else drafts
        if written is None:
            warn(
                report,
                f"The chat model's facts for the conversation of {entries[0].record.id!r} could not be read, so they "
                "were extracted without it. The next consolidation asks again; chat = false in [knowledge] stops that.",
            )
        statements = [*_statements(workspace, entries, drafts if written is None else written)]
        versions = {entry.key: entry.version for entry in entries}
        space = space_of(workspace) if statements else ""
        report.facts += workspace.knowledge.save_statements(versions, statements, space, final=written is not None)
        report.turns += len(keys)
        progress(_STAGE, report.turns, len(due))


def encode_again(workspace: Workspace, statements: Sequence[Statement]) -> None:
    """Facts keep their words and verdicts when the text encoder changes."""
    stale = [one for one in statements if one.vector is None]
    for start in range(0, len(stale), _BATCH_FACTS):
        batch = stale[start : start + _BATCH_FACTS]
        views = views_of(workspace, [one.claim.words for one in batch])
        workspace.knowledge.save_vectors(dict(zip((one.id for one in batch), views, strict=True)), space_of(workspace))


def identify(*parts: object) -> str:
    """The same content gets the same id, in any store."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _batches(due: Sequence[Outline], by_conversation: bool) -> list[list[int]]:
    groups: defaultdict[str | date | int, list[int]] = defaultdict(list)
    for place, outline in enumerate(due):
        groups[outline.conversation if by_conversation else place // _BATCH_TURNS].append(outline.key)
    return [*groups.values()]


def _statements(workspace: Workspace, entries: Sequence[Entry], drafts: Sequence[Draft]) -> Iterator[Statement]:
    records = {entry.key: entry.record for entry in entries}
    for start in range(0, len(drafts), _BATCH_FACTS):
        batch = drafts[start : start + _BATCH_FACTS]
        mentions = [(name, one.claim.words) for one in batch for name in names(one.claim.words)]
        found = lens_of(workspace).name_kinds(workspace.models.get("text"), mentions) if mentions else []
        name_kinds = dict(zip(mentions, found, strict=True))
        for draft, view in zip(batch, views_of(workspace, [one.claim.words for one in batch]), strict=True):
            record, words = records[draft.turn], draft.claim.words
            if kind := _kind(words, view):
                named = {name: name_kinds[name, words] for name in names(words)}
                claim = replace(dated(draft.claim, record.at, kind), names=named)
                id = identify(record.id, words, claim.file, claim.start, *[claim.speaker] * claim.passed_on)
                yield Statement(f"fact-{id}", draft.turn, draft.context, claim, view)


def _kind(words: str, view: Vectors) -> FactKind | None:
    """None for a question or small talk that names nothing."""
    scores = signs(view)
    if not values(words) and (scores["pleasantry"] > _SMALL_TALK or (words.endswith("?") and ". " not in words)):
        return None
    if scores["decision"] > _DECISION or tells_of_decision(words):
        return "decision"
    return "event" if scores["event"] + scores["pleasantry"] > scores["sets"] + scores["changes"] else "state"
