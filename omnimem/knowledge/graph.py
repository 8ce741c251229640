"""The context graph. It is not stored, but worked out from facts, episodes, vectors and uses."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import TypeAlias

import numpy as np

from omnimem.errors import InputError
from omnimem.ingest.checks import checked_text
from omnimem.ingest.operations import key_of
from omnimem.ingest.perceive import mean_direction
from omnimem.knowledge.habits import links
from omnimem.knowledge.known import Known, known_in
from omnimem.knowledge.storage import Digest
from omnimem.plugins import suggest
from omnimem.storage import EncoderRole, Scope
from omnimem.types import Node, Relation
from omnimem.workspace import Workspace

KINDS = ("person", "place", "project", "decision", "topic")

Edge: TypeAlias = tuple[int, float, str]
"""A neighbouring turn, the edge's strength, and its reason."""
Group: TypeAlias = tuple[str, str, Collection[int]]
"""A node's name, its kind and its turns."""

_SAME_TOPIC, _SAME_MEDIA = 0.55, 0.8
_LOOK_ALIKES = 10
_SENSES: dict[EncoderRole, str] = {"visual": "looks alike", "sound": "sounds alike"}


def nodes(workspace: Workspace, kind: str | None) -> list[Node]:
    """Those with the most turns first."""
    if kind not in (None, *KINDS):
        raise InputError(f"{kind!r} is not a kind of node. {suggest(str(kind), KINDS)}")
    known, outlines = known_in(workspace), workspace.knowledge.outlines()
    places = {key: place for place, key in enumerate(outlines)}
    found = []
    for name, its_kind, keys in [*_named(known), *_decisions(known), *_topics(known)]:
        turns = [outlines[key] for key in sorted(places.keys() & keys, key=places.__getitem__)]
        if turns and kind in (None, its_kind):
            found.append(Node(name, its_kind, turns[0].at, turns[-1].at, [turn.id for turn in turns]))
    return sorted(found, key=lambda node: (-len(node.turns), node.name))


def related(workspace: Workspace, id: str, k: int, now: datetime) -> list[Relation]:
    """Of a record, or of a fact's record."""
    known = known_in(workspace)
    is_fact = checked_text(id, "id") in known.places
    key = known.statements[known.places[id]].turn if is_fact else key_of(workspace, id)
    together = links(workspace, key, now.timestamp(), counted=False)
    edges = [
        *_versions(known, key),
        *_in_common(known, key),
        *(
            (other, 0.3, f"comes just {'before' if way < 0 else 'after'}")
            for way, other in workspace.turns.neighbours(key, 1).items()
        ),
        *_look_alikes(workspace, key),
        *((other, 3 * weight / (1 + 3 * weight), "used together") for other, weight in together.items()),
    ]
    reasons: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for other, strength, reason in edges:
        if other != key:
            reasons[other][reason] = max(strength, reasons[other].get(reason, 0.0))
    scores = {other: round(math.hypot(*found.values()), 4) for other, found in reasons.items()}
    return [
        Relation(entry.record, scores[entry.key], sorted(reasons[entry.key], key=lambda one: -reasons[entry.key][one]))
        for entry in workspace.turns.entries(sorted(scores, key=lambda other: (-scores[other], other))[:k])
    ]


def _versions(known: Known, key: int) -> Iterator[Edge]:
    for fact in known.of_turn.get(key, ()):
        for other in known.chain(fact):
            if known.closer(fact) == other:
                reason = "replaces it"
            elif known.closer(other) == fact:
                reason = "is replaced by it"
            else:
                reason = "says the same" if other in known.twins(fact) else "is another version of it"
            yield known.statements[other].turn, 1.5, reason


def _in_common(known: Known, key: int) -> Iterator[Edge]:
    """The fewer turns share something, the more it links them."""
    groups = [(f"also names {name}", 1.0, turns) for name, _, turns in _named(known, speakers=False)]
    groups += [("is in the same episode", 0.7, one.turns) for one in known.digests if not one.level]
    groups += [("is on the same topic", 0.5, turns) for _, _, turns in _topics(known)]
    for reason, strength, turns in groups:
        if key in turns:
            yield from ((other, strength / math.log2(1 + len(turns)), reason) for other in turns)


def _look_alikes(workspace: Workspace, key: int) -> Iterator[Edge]:
    media = [item for entry in workspace.turns.entries([key]) for item in entry.record.media]
    for role, reason in _SENSES.items():
        for item in media if role in workspace.models.spaces else ():
            pieces = workspace.store.files.pieces(
                item.id, "visual" if role == "visual" else "sound", workspace.models.producer(role)
            )
            if vectors := [piece.vector for piece in pieces if piece.vector is not None]:
                found = workspace.segments.nearest(role, mean_direction(np.stack(vectors)), Scope(), _LOOK_ALIKES)
                yield from ((segment.turn, likeness, reason) for segment, likeness in found if likeness >= _SAME_MEDIA)


def _named(known: Known, speakers: bool = True) -> list[Group]:
    """A name's kind is the one that most of its mentions have. A name may also start a sentence.

    A word that is more often in lower case is no name.
    """
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    turns: defaultdict[str, set[int]] = defaultdict(set)
    for one in known.statements:
        for name, kind in one.claim.names.items():
            votes[name][kind] += 1
            turns[name].add(one.turn)
    words = Counter(" ".join(one.claim.words for one in known.statements).split())
    for name in [name for name, found in votes.items() if words[name.lower()] > found.total() and not name.islower()]:
        del votes[name], turns[name]
    for one in known.statements:
        if (opening := one.claim.words.split()[0].removesuffix("'s").rstrip(",:")) in votes:
            turns[opening].add(one.turn)
        if (speaker := one.claim.speaker) and speakers:
            votes[speaker]["person"] += 2
            turns[speaker].add(one.turn)
    kinds = {name: found.most_common(1)[0][0] for name, found in votes.items()}
    return [(name, kind, turns[name]) for name, kind in kinds.items() if kind in KINDS or not speakers]


def _decisions(known: Known) -> list[Group]:
    """Each goes by the words of its current version."""
    chains = {tuple(known.chain(fact)) for fact, one in enumerate(known.statements) if one.claim.kind == "decision"}
    current = {chain: next(fact for fact in chain if known.closer(fact) is None) for chain in chains}
    return [
        (known.statements[fact].claim.text, "decision", {known.statements[one].turn for one in chain})
        for chain, fact in current.items()
    ]


def _topics(known: Known) -> list[Group]:
    """Each episode joins the cluster whose first episode is most like it, or starts one."""
    episodes = [one for one in known.digests if not one.level and one.vector is not None and one.vector.any()]
    episodes.sort(
        key=lambda one: min((known.of_turn[turn][0] for turn in one.turns if turn in known.of_turn), default=0)
    )
    vectors = np.array([one.vector for one in episodes])
    leaders = np.zeros_like(vectors)
    clusters: list[list[Digest]] = []
    for episode, vector in zip(episodes, vectors, strict=True):
        likeness = leaders[: len(clusters)] @ vector
        if likeness.max(initial=0) >= _SAME_TOPIC:
            clusters[int(likeness.argmax())].append(episode)
        else:
            leaders[len(clusters)] = vector
            clusters.append([episode])
    return [
        (group[0].title, "topic", {turn for one in group for turn in one.turns}) for group in clusters if len(group) > 1
    ]
