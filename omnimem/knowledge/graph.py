"""The context graph. It is not stored, but worked out from facts, episodes, vectors and uses."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import TypeAlias

import numpy as np

from omnimem.base.checks import checked_text
from omnimem.base.errors import InputError
from omnimem.base.knowledge_storage import Knowledge, StoredEpisode
from omnimem.base.storage import EncoderRole, Scope
from omnimem.base.types import Node, Relation
from omnimem.ingest.catalogue import key_of
from omnimem.ingest.perceive import mean_direction
from omnimem.knowledge.entities import entities
from omnimem.knowledge.usage import links
from omnimem.knowledge.vectors import cosine, turns_near
from omnimem.knowledge.versions import FactVersions, versions_in, versions_of
from omnimem.runtime.models import Models
from omnimem.runtime.plugins import suggest
from omnimem.runtime.tables import Tables

KINDS = ("person", "place", "organisation", "project", "decision", "topic")

Edge: TypeAlias = tuple[int, float, str]
"""A neighbouring turn, the edge's strength, and its reason."""
Group: TypeAlias = tuple[str, str, Collection[int]]
"""A node's name, its kind and its turns."""

_SAME_TOPIC, _SAME_TOPIC_OF_EPISODES, _SAME_MEDIA = 0.5, 0.8, 0.8
_LOOK_ALIKES = 10
_SENSES: dict[EncoderRole, str] = {"visual": "looks alike", "sound": "sounds alike"}


def nodes(knowledge: Knowledge, kind: str | None) -> list[Node]:
    """Return the nodes of one kind or of all, those with the most turns first."""
    if kind not in (None, *KINDS):
        raise InputError(f"{kind!r} is not a kind of node. {suggest(str(kind), KINDS)}")
    outlines = knowledge.outlines()
    places = {key: place for place, key in enumerate(outlines)}
    found = []
    for name, its_kind, keys in [*_named(knowledge), *_decisions(knowledge), *_topics(knowledge, places)]:
        turns = [outlines[key] for key in sorted(places.keys() & keys, key=places.__getitem__)]
        if turns and kind in (None, its_kind):
            found.append(Node(name, its_kind, turns[0].at, turns[-1].at, [turn.id for turn in turns]))
    return sorted(found, key=lambda node: (-len(node.turns), node.name))


def related(tables: Tables, models: Models, id: str, k: int, now: datetime) -> list[Relation]:
    """Return the strongest neighbours of a record, or of a fact's record."""
    fact = versions_of(tables.knowledge, [checked_text(id, "id")])
    key = fact.facts[fact.places[id]].turn if id in fact.places else key_of(tables, id)
    known = versions_in(tables.knowledge, [key])
    together = links(tables.usage, key, now.timestamp(), counted=False)
    edges = [
        *_versions(known, key),
        *_in_common(tables.knowledge, known, key),
        *_same_topic(tables, models, known, key),
        *(
            (other, 0.3, f"comes just {'before' if way < 0 else 'after'}")
            for way, other in tables.turns.neighbours(key, 1).items()
        ),
        *_look_alikes(tables, models, key),
        *((other, 3 * weight / (1 + 3 * weight), "used together") for other, weight in together.items()),
    ]
    reasons: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for other, strength, reason in edges:
        if other != key:
            reasons[other][reason] = max(strength, reasons[other].get(reason, 0.0))
    scores = {other: round(math.hypot(*found.values()), 4) for other, found in reasons.items()}
    return [
        Relation(entry.record, scores[entry.key], sorted(reasons[entry.key], key=lambda one: -reasons[entry.key][one]))
        for entry in tables.turns.entries(sorted(scores, key=lambda other: (-scores[other], other))[:k])
    ]


def _versions(known: FactVersions, key: int) -> Iterator[Edge]:
    for fact in known.of_turn.get(key, ()):
        for other in known.chain(fact):
            if known.replaced_by(fact) == other:
                reason = "replaces it"
            elif known.replaced_by(other) == fact:
                reason = "is replaced by it"
            else:
                reason = "says the same" if other in known.repetitions(fact) else "is another version of it"
            yield known.facts[other].turn, 1.5, reason


def _in_common(knowledge: Knowledge, known: FactVersions, key: int) -> Iterator[Edge]:
    """Yield edges to the turns with the same names or episode. The fewer share one, the stronger its edges."""
    names = {name for fact in known.of_turn.get(key, ()) for name in known.facts[fact].content.names}
    groups: list[tuple[str, float, Collection[int]]] = [
        (f"also names {one.name}", 1.0, {turn for _, turn in knowledge.naming(one.spellings, speakers=False)})
        for one in (entities(knowledge) if names else ())
        if not names.isdisjoint(one.spellings)
    ]
    groups += [("is in the same episode", 0.7, one.turns) for one in knowledge.episodes(0, [key])]
    for reason, strength, turns in groups:
        yield from ((other, strength / math.log2(1 + len(turns)), reason) for other in turns)


def _same_topic(tables: Tables, models: Models, known: FactVersions, key: int) -> Iterator[Edge]:
    own = [known.facts[fact] for fact in known.of_turn.get(key, ())][:_LOOK_ALIKES]
    for fact, turns in zip(
        own, turns_near(tables, models, [one.content.gist for one in own], _LOOK_ALIKES, Scope()), strict=True
    ):
        alike = ((one.turn, cosine(fact.vector, one.vector)) for one in tables.knowledge.facts(turns))
        yield from ((turn, value / 2, "is on the same topic") for turn, value in alike if value >= _SAME_TOPIC)


def _look_alikes(tables: Tables, models: Models, key: int) -> Iterator[Edge]:
    media = [item for entry in tables.turns.entries([key]) for item in entry.record.media]
    for role, reason in _SENSES.items():
        for item in media if role in models.spaces else ():
            pieces = tables.store.files.pieces(
                item.id, "visual" if role == "visual" else "sound", models.producer(role)
            )
            if vectors := [piece.vector for piece in pieces if piece.vector is not None]:
                found = tables.segments.nearest(role, mean_direction(np.stack(vectors)), Scope(), _LOOK_ALIKES)
                yield from ((segment.turn, likeness, reason) for segment, likeness in found if likeness >= _SAME_MEDIA)


def _named(knowledge: Knowledge) -> list[Group]:
    return [
        (one.name, one.kind, {turn for _, turn in knowledge.naming(one.spellings, speakers=True)})
        for one in entities(knowledge)
        if one.kind in KINDS and one.name.casefold() != "user"
    ]


def _decisions(knowledge: Knowledge) -> list[Group]:
    """Return a group for each decision, named by the words of its current version."""
    known = versions_of(knowledge, knowledge.decisions())
    chains = {tuple(known.chain(fact)) for fact, one in enumerate(known.facts) if one.content.kind == "decision"}
    current = {chain: next(fact for fact in chain if known.replaced_by(fact) is None) for chain in chains}
    return [
        (known.facts[fact].content.text, "decision", {known.facts[one].turn for one in chain})
        for chain, fact in current.items()
    ]


def _topics(knowledge: Knowledge, places: Mapping[int, int]) -> list[Group]:
    """Cluster the episodes: each joins the cluster whose first episode is most like it, or starts one."""
    stored = knowledge.episodes(0)
    episodes = [one for one in stored if one.vector is not None and one.vector.any()]
    episodes.sort(key=lambda one: min(places.get(turn, 0) for turn in one.turns))
    vectors = np.array([one.vector for one in episodes])
    leaders = np.zeros_like(vectors)
    clusters: list[list[StoredEpisode]] = []
    for episode, vector in zip(episodes, vectors, strict=True):
        alike = leaders[: len(clusters)] @ vector
        if alike.max(initial=0) >= _SAME_TOPIC_OF_EPISODES:
            clusters[int(alike.argmax())].append(episode)
        else:
            leaders[len(clusters)] = vector
            clusters.append([episode])
    return [
        (group[0].title, "topic", {turn for one in group for turn in one.turns}) for group in clusters if len(group) > 1
    ]
