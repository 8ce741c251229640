"""Cut conversations into episodes, and put a group of turns into a few of their own facts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta

import numpy as np
from more_itertools import chunked

from omnimem.base.knowledge_storage import Knowledge, Outline, StoredEpisode
from omnimem.base.types import Episode
from omnimem.knowledge.extraction import identify
from omnimem.knowledge.vectors import cosine, unit
from omnimem.knowledge.versions import FactVersions
from omnimem.protocols import Vectors
from omnimem.runtime.tables import Tables

_MIN_TURNS, _MAX_TURNS = 3, 15
_PAUSE = timedelta(minutes=30)
_SHIFT = 0.12
_FACTS_TOLD = (6, 5, 7, 9)  # by level
_TITLE_WORDS = 14
_BATCH = 256


def keep_episodes(knowledge: Knowledge, outlines: Sequence[Outline]) -> int:
    """Cut each conversation again from just before its first turn that has no episode. Return how many are new."""
    kept = knowledge.episode_ids(0)
    conversations: defaultdict[str | date, list[Outline]] = defaultdict(list)
    for outline in outlines:
        conversations[outline.conversation].append(outline)
    groups: list[Sequence[Outline]] = []
    for turns in conversations.values():
        if (first := next((place for place, one in enumerate(turns) if one.key not in kept), None)) is not None:
            start = max(0, first - 2)  # a cut looks two turns ahead
            while start and kept[turns[start - 1].key] == kept[turns[start].key]:
                start -= 1
            groups += _cut(FactVersions(knowledge.facts(one.key for one in turns[start:]), []), turns[start:])
    return _save(knowledge, 0, groups, {*kept.values()})


def keep_summaries(knowledge: Knowledge, level: int, groups: Sequence[Sequence[Outline]]) -> int:
    """Make these groups the summaries of a level, and return how many are new."""
    kept = {*knowledge.episode_ids(level).values()}
    if outdated := kept - {_id(level, group) for group in groups}:
        knowledge.drop_episodes(outdated)
    return _save(knowledge, level, groups, kept)


def reopen(knowledge: Knowledge, turns: Sequence[int]) -> None:
    """Have the next consolidation cut these turns' episodes again."""
    knowledge.drop_episodes(one.id for one in knowledge.episodes(0, turns))


def to_episode(tables: Tables, stored: StoredEpisode, outlines: Mapping[int, Outline]) -> Episode:
    turns = sorted((outlines[key] for key in stored.turns), key=lambda one: (one.at, one.key))
    entries = tables.turns.entries(one.key for one in turns if one.has_media)
    media = [*dict.fromkeys(item.id for entry in entries for item in entry.record.media)]
    ids = [one.id for one in turns]
    return Episode(stored.id, stored.level, stored.title, stored.text, turns[0].at, turns[-1].at, ids, media)


def _cut(known: FactVersions, turns: Sequence[Outline]) -> Iterator[Sequence[Outline]]:
    start = 0
    for place in range(1, len(turns)):
        if _has_ended(known, turns[start:place], turns[place : place + 2]):
            yield turns[start:place]
            start = place
    yield turns[start:]


def _id(level: int, group: Sequence[Outline]) -> str:
    return f"episode-{identify(level, [one.id for one in group])}"


def _save(knowledge: Knowledge, level: int, groups: Sequence[Sequence[Outline]], kept: set[str]) -> int:
    due = [group for group in groups if _id(level, group) not in kept]
    for batch in chunked(due, _BATCH):
        versions = {one.key: one.version for group in batch for one in group}
        known = FactVersions(knowledge.facts(versions), [])
        stored = [_summarised(known, _id(level, group), level, group) for group in batch]
        knowledge.save_episodes(versions, stored)
    return len(due)


def _has_ended(known: FactVersions, so_far: Sequence[Outline], coming: Sequence[Outline]) -> bool:
    """Return whether an episode ends here: by request, length, a pause, or a new topic that lasts two turns."""
    if so_far[-1].ends_episode or len(so_far) >= _MAX_TURNS or coming[0].at - so_far[-1].at > _PAUSE:
        return True
    if len(so_far) < _MIN_TURNS or len(coming) < 2:
        return False
    before, after = _direction(known, so_far), [_direction(known, [turn]) for turn in coming]
    return bool(before.any() and after[0].any() and max(cosine(before, one) for one in after) < _SHIFT)


def _facts(known: FactVersions, turns: Sequence[Outline]) -> list[int]:
    found = (fact for turn in turns for fact in known.of_turn.get(turn.key, ()))
    return [fact for fact in found if known.facts[fact].vector is not None]


def _direction(known: FactVersions, turns: Sequence[Outline]) -> Vectors:
    return unit(_rows(known, _facts(known, turns)).sum(axis=0))


def _rows(known: FactVersions, facts: Sequence[int]) -> Vectors:
    return np.array([known.facts[fact].vector for fact in facts] or np.zeros((0, 0)), dtype=np.float32)


def _summarised(known: FactVersions, id: str, level: int, turns: Sequence[Outline]) -> StoredEpisode:
    """Summarise turns by a few of their facts: those that are central, have names, and differ from each other."""
    facts = _facts(known, turns)
    rows, contents = _rows(known, facts), [known.facts[fact].content for fact in facts]
    merit = rows @ _direction(known, turns) + np.array([0.15 * bool(one.names) for one in contents])
    picked: list[int] = []
    while len(picked) < min(len(facts), _FACTS_TOLD[level]):
        worth = merit - 0.5 * (rows @ rows[picked].T).max(axis=1, initial=0)
        worth[picked] = -np.inf
        picked.append(int(worth.round(4).argmax()))
    said = {turn.key: turn.at.date() for turn in turns}
    lines = []
    for at in sorted(picked):
        day = "Undated" if contents[at].undated else str(said[known.facts[facts[at]].turn])
        heading = filter(None, [day, contents[at].speaker])
        lines.append(f"{', '.join(heading)}: {contents[at].text}")
    words = contents[picked[0]].words.split() if picked else [str(turns[0].at.date())]
    title = " ".join(words[:_TITLE_WORDS]) + "…" * (len(words) > _TITLE_WORDS)
    return StoredEpisode(id, level, title, "\n".join(lines), [turn.key for turn in turns], _direction(known, turns))
