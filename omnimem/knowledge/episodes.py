"""Cut conversations into episodes, and put a group of turns into a few of their own facts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta

import numpy as np

from omnimem.knowledge.constructor import identify
from omnimem.knowledge.known import Known
from omnimem.knowledge.lens import space_of, unit
from omnimem.knowledge.storage import Digest, Outline
from omnimem.protocols import Vectors
from omnimem.types import Episode
from omnimem.workspace import Workspace

_MIN_TURNS, _MAX_TURNS = 3, 15
_PAUSE = timedelta(minutes=30)
_SHIFT = 0.12
_FACTS_TOLD = (6, 5, 7, 9)  # by level
_TITLE_WORDS = 14
_BATCH = 256


def cut(known: Known, outlines: Sequence[Outline]) -> Iterator[list[Outline]]:
    conversations: defaultdict[str | date, list[Outline]] = defaultdict(list)
    for outline in outlines:
        conversations[outline.conversation].append(outline)
    for turns in conversations.values():
        start = 0
        for place in range(1, len(turns)):
            if _has_ended(known, turns[start:place], turns[place : place + 2]):
                yield turns[start:place]
                start = place
        yield turns[start:]


def keep_digests(workspace: Workspace, known: Known, level: int, groups: Sequence[Sequence[Outline]]) -> int:
    """Make these groups the digests of a level, and return how many are new."""
    wanted = {f"episode-{identify(level, [one.id for one in group])}": group for group in groups}
    kept = {one.id: one for one in known.digests if one.level == level}
    if outdated := kept.keys() - wanted.keys():
        workspace.knowledge.drop_digests(outdated)
    due = [id for id in wanted if id not in kept or kept[id].vector is None]
    for start in range(0, len(due), _BATCH):
        batch = due[start : start + _BATCH]
        versions = {one.key: one.version for id in batch for one in wanted[id]}
        workspace.knowledge.save_digests(
            versions, [_digest(known, id, level, wanted[id]) for id in batch], space_of(workspace)
        )
    return len(wanted.keys() - kept.keys())


def to_episode(workspace: Workspace, digest: Digest, outlines: Mapping[int, Outline]) -> Episode:
    turns = sorted((outlines[key] for key in digest.turns), key=lambda one: (one.at, one.key))
    entries = workspace.turns.entries(one.key for one in turns if one.has_media)
    media = [*dict.fromkeys(item.id for entry in entries for item in entry.record.media)]
    ids = [one.id for one in turns]
    return Episode(digest.id, digest.level, digest.title, digest.text, turns[0].at, turns[-1].at, ids, media)


def _has_ended(known: Known, so_far: Sequence[Outline], coming: Sequence[Outline]) -> bool:
    """A shift of topic must last for two turns."""
    if so_far[-1].ends_episode or len(so_far) >= _MAX_TURNS or coming[0].at - so_far[-1].at > _PAUSE:
        return True
    if len(so_far) < _MIN_TURNS or len(coming) < 2:
        return False
    before, after = _direction(known, so_far), [_direction(known, [turn]) for turn in coming]
    return bool(before.any() and after[0].any() and max(before @ one for one in after) < _SHIFT)


def _facts(known: Known, turns: Sequence[Outline]) -> list[int]:
    return [fact for turn in turns for fact in known.of_turn.get(turn.key, ())]


def _direction(known: Known, turns: Sequence[Outline]) -> Vectors:
    return unit(known.gists[_facts(known, turns)].sum(axis=0))


def _digest(known: Known, id: str, level: int, turns: Sequence[Outline]) -> Digest:
    """Its facts are picked one at a time: central, with names, and unlike those picked before."""
    facts = _facts(known, turns)
    rows, claims = known.gists[facts], [known.statements[fact].claim for fact in facts]
    merit = rows @ _direction(known, turns) + np.array([0.15 * bool(one.names) for one in claims])
    picked: list[int] = []
    while len(picked) < min(len(facts), _FACTS_TOLD[level]):
        worth = merit - 0.5 * (rows @ rows[picked].T).max(axis=1, initial=0)
        worth[picked] = -np.inf
        picked.append(int(worth.round(4).argmax()))
    said = {turn.key: turn.at.date() for turn in turns}
    lines = []
    for at in sorted(picked):
        heading = filter(None, [str(said[known.statements[facts[at]].turn]), claims[at].speaker])
        lines.append(f"{', '.join(heading)}: {claims[at].text}")
    words = claims[picked[0]].words.split() if picked else [str(turns[0].at.date())]
    title = " ".join(words[:_TITLE_WORDS]) + "…" * (len(words) > _TITLE_WORDS)
    return Digest(id, level, title, "\n".join(lines), [turn.key for turn in turns], _direction(known, turns))
