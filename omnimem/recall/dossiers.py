"""Who and where a namespace's records tell of, and all that they hold on one person or place."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice

from more_itertools import map_reduce, split_when, unique_everseen

from omnimem.base.checks import checked_text
from omnimem.base.errors import InputError
from omnimem.base.storage import Heading
from omnimem.base.types import Fact, Media, Record, Utterance
from omnimem.base.voices import is_named, is_other, voice_prefix
from omnimem.ingest.catalogue import key_of
from omnimem.knowledge.entities import Entity, entities
from omnimem.knowledge.profile import restatements
from omnimem.knowledge.sentences import is_withheld
from omnimem.knowledge.versions import to_facts, versions_of
from omnimem.recall.browsing import Narrowing, Pictures, narrowed, pictures
from omnimem.recall.query import View
from omnimem.runtime.tables import Tables

_ROLES = ("user", "assistant")
_SAMPLED_VOICES, _SAMPLED_RECORDS, _SAMPLE_CHARACTERS = 6, 3, 200
_SEARCHED, _WEIGHED_FACTS, _NAME_CHARACTERS = 200, 200, 500


@dataclass(frozen=True)
class Name:
    """Its `kind` is "person" or "place"."""

    name: str
    kind: str


@dataclass(frozen=True)
class Sample:
    """The longest thing that a voice says in its latest records: `said` in the file `media` of `record`."""

    record: str
    media: str
    said: Utterance


@dataclass(frozen=True)
class Listed:
    """A person, voice or place, and in how many `records` it is. The most heard unnamed voices have a `sample`."""

    name: str
    records: int
    aliases: list[str]
    sample: Sample | None = None


@dataclass(frozen=True)
class Directory:
    """Each list has those with the most records first. `voices` are the unnamed ones."""

    people: list[Listed]
    voices: list[Listed]
    places: list[Listed]


@dataclass(frozen=True)
class Some:
    """The newest of so many records in `total`."""

    total: int
    records: list[Record]


@dataclass(frozen=True)
class Visit:
    """Days in a row at a place, with so many `records`, of which `record` is the first."""

    first: date
    last: date
    records: int
    record: str


@dataclass(frozen=True)
class Dossier:
    """`facts` are those that hold and are no mere events. `mentions` has the records that name it."""

    name: str
    aliases: list[str]
    facts: list[Fact]
    mentions: Some
    pictures: Pictures


@dataclass(frozen=True)
class Person(Dossier):
    """What they `said` is under the names `speaks_as`. One whose voice is known has a `sample` of it."""

    speaks_as: list[str]
    said: Some
    sample: Sample | None


@dataclass(frozen=True)
class Place(Dossier):
    """`visits` are the latest of `all_visits`, as the positions of records tell them."""

    visits: list[Visit]
    all_visits: int


def directory(tables: Tables, view: View) -> Directory:
    """Return speakers, voices and the towns of records, joined with the people and places that facts name."""
    seen, known = _seen(tables, view), entities(tables.knowledge)
    spoken, located = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
    for one in seen:
        for speaker in one.speakers:
            spoken[speaker].add(one.key)
        if one.location:
            located[one.location.name].add(one.key)
    keys = {one.key for one in seen}
    heard = _by_size({name: its for name, its in spoken.items() if name and not is_named(name)})
    speakers = {name: its for name, its in spoken.items() if is_named(name)}
    people = _joined(tables, speakers, [one for one in known if one.kind == "person"], keys)
    return Directory(
        [one for one in people if one.name.casefold() not in _ROLES],
        [
            Listed(name, len(spoken[name]), [], _sample(tables, name, spoken[name]) if at < _SAMPLED_VOICES else None)
            for at, name in enumerate(heard)
        ],
        _with_towns(tables, located, [one for one in known if one.kind == "place"], keys),
    )


def person(tables: Tables, name: str, view: View, limit: int) -> Person:
    """Return what there is on someone, by any of their spellings. Each list has up to `limit`."""
    seen, entity = _seen(tables, view), _entity(tables, _checked(name), "person")
    spellings = {one.casefold() for one in entity.spellings}
    speakers = sorted(one for one in {one for its in seen for one in its.speakers} if one.casefold() in spellings)
    theirs = {*speakers}
    said = [one for one in seen if not theirs.isdisjoint(one.speakers)]
    own, by_or_about = {one.key for one in said}, tables.knowledge.naming(entity.spellings, speakers=True)
    naming = {turn for _, turn in tables.knowledge.naming(entity.spellings, speakers=False)}
    naming |= {turn for _, turn in by_or_about} - own  # their words, which someone passed on
    naming |= _spelling_out(tables, entity.name, view) if is_other(entity.name) else set()
    voices = tables.voices.turns_by_speaker()
    samples = (_sample(tables, one, voices[one] & own) for one in speakers if one in voices)
    return Person(
        *_dossier(tables, entity, by_or_about, seen, naming, own | naming, view, limit),
        speakers,
        _some(tables, said, limit),
        next(filter(None, samples), None),
    )


def place(tables: Tables, name: str, view: View, limit: int) -> Place:
    """Return what there is on a town, a region or a country. It is mentioned by the first part of its name."""
    there = narrowed(tables.turns, Narrowing(before=view.scope.before, place=_checked(name)))
    entity = _entity(tables, _town(name), "place")
    about = tables.knowledge.naming(entity.spellings, speakers=False)
    naming = {turn for _, turn in about} | _spelling_out(tables, entity.name, view)
    entity = Entity(name, "place", [one for one in entity.spellings if one != _town(name)])
    days = [(date.fromisoformat(one.at[:10]), one.id) for one in there]
    runs = [*split_when(days, lambda later, earlier: (later[0] - earlier[0]).days > 1)]
    return Place(
        *_dossier(tables, entity, about, _seen(tables, view), naming, {one.key for one in there}, view, limit),
        [Visit(run[-1][0], run[0][0], len(run), run[-1][1]) for run in runs[:limit]],
        len(runs),
    )


def names_in(tables: Tables, id: str) -> list[Name]:
    """Return the people and places that a record's facts name."""
    facts = tables.knowledge.facts([key_of(tables, id)])
    kinds = {name: kind for one in facts for name, kind in one.content.names.items()}
    return [Name(name, kind) for name, kind in kinds.items() if kind in ("person", "place")]


def _checked(name: str) -> str:
    if not checked_text(name, "name").strip() or len(name) > _NAME_CHARACTERS:
        raise InputError(f"A name has from 1 to {_NAME_CHARACTERS} characters. The list of names shows them.")
    return name


def _seen(tables: Tables, view: View) -> Sequence[Heading]:
    return narrowed(tables.turns, Narrowing(before=view.scope.before))


def _town(place: str) -> str:
    return place.partition(",")[0].strip()


def _by_size(groups: dict[str, set[int]]) -> list[str]:
    return sorted(groups, key=lambda name: (-len(groups[name]), name))


def _joined(tables: Tables, groups: dict[str, set[int]], known: Iterable[Entity], keys: set[int]) -> list[Listed]:
    """Add to each entity's turns those of the speakers that have one of its spellings."""
    left, found, aliases = map_reduce(groups, str.casefold), {}, {}
    for one in known:
        speakers = [name for spelling in one.spellings for name in left.pop(spelling.casefold(), ())]
        naming = {turn for _, turn in tables.knowledge.naming(one.spellings, speakers=not speakers)}
        found[one.name], aliases[one.name] = (naming & keys).union(*map(groups.__getitem__, speakers)), _aliases(one)
    found |= {names[0]: set().union(*map(groups.__getitem__, names)) for names in left.values()}
    return [Listed(name, len(found[name]), aliases.get(name, [])) for name in _by_size(found) if found[name]]


def _with_towns(tables: Tables, towns: dict[str, set[int]], known: Iterable[Entity], keys: set[int]) -> list[Listed]:
    """A place that is named joins the towns of that name."""
    namesakes, found = map_reduce(towns, lambda name: _town(name).casefold()), dict(towns)
    for one in known:
        naming = {turn for _, turn in tables.knowledge.naming(one.spellings, speakers=False)} & keys
        for name in namesakes.get(one.name.casefold(), [one.name]):
            found[name] = naming.union(found.get(name, ()))
    return [Listed(name, len(found[name]), []) for name in _by_size(found) if found[name]]


def _aliases(entity: Entity) -> list[str]:
    return sorted(one for one in entity.spellings if one.casefold() != entity.name.casefold())


def _entity(tables: Tables, name: str, kind: str) -> Entity:
    """One that facts do not name has just this spelling."""
    found = (one for one in entities(tables.knowledge) if name.casefold() in map(str.casefold, one.spellings))
    return next((one for one in found if kind == "person" or one.kind != "person"), Entity(name, kind, [name]))


def _spelling_out(tables: Tables, name: str, view: View) -> set[int]:
    """Return turns whose words or files have a name. Questions, and turns that are not read yet, have no facts."""
    rows = [one for one, _ in tables.segments.keyword(name, view.scope, _SEARCHED)] if tables.has_segments else []
    in_files = ((one.turn, one.text.removeprefix(voice_prefix(name))) for one in rows if one.file)
    whole = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    return {
        key for key, text in (*tables.turns.texts(one.turn for one in rows).items(), *in_files) if whole.search(text)
    }


def _dossier(
    tables: Tables,
    entity: Entity,
    facts: Sequence[tuple[str, int]],
    seen: Sequence[Heading],
    naming: Collection[int],
    pictured: Collection[int],
    view: View,
    limit: int,
) -> tuple[str, list[str], list[Fact], Some, Pictures]:
    return (
        entity.name,
        _aliases(entity),
        _holding(tables, facts, seen, view)[:limit],
        _some(tables, [one for one in seen if one.key in naming], limit),
        pictures(tables.turns, [one for one in seen if one.key in pictured], None, limit, 0, None),
    )


def _holding(tables: Tables, facts: Sequence[tuple[str, int]], seen: Sequence[Heading], view: View) -> list[Fact]:
    """Return those of the newest facts that hold, each once: the profile's first, and then the newest first."""
    ranks, standing = {one.key: rank for rank, one in enumerate(seen)}, {*tables.knowledge.standing()}
    ranked = sorted((one for one in facts if one[1] in ranks), key=lambda one: (one[0] not in standing, ranks[one[1]]))
    known = versions_of(tables.knowledge, ids := [id for id, _ in islice(ranked, _WEIGHED_FACTS)])

    def was_said(fact: int) -> bool:
        return known.facts[fact].turn in ranks

    held: list[int] = []
    for fact in (known.places[id] for id in ids if id in known.places):
        one = known.facts[fact]
        lasts = one.content.kind != "event" and known.holds(fact, view.moment, was_said)
        if lasts and {*held}.isdisjoint(restatements(known, fact)) and not is_withheld(tables, one):
            held.append(fact)
    found = to_facts(tables.knowledge, known, held, was_said).values()
    return [*unique_everseen(found, lambda fact: (fact.speaker, fact.text))]


def _some(tables: Tables, found: Sequence[Heading], limit: int) -> Some:
    return Some(len(found), [entry.record for entry in tables.turns.entries(one.key for one in found[:limit])])


def _sample(tables: Tables, voice: str, keys: Collection[int]) -> Sample | None:
    def samples(record: Record, item: Media) -> Iterable[Sample]:
        own = (one for one in item.utterances if one.speaker == voice)
        return (Sample(record.id, item.id, replace(one, text=one.text[:_SAMPLE_CHARACTERS])) for one in own)

    records = (entry.record for entry in tables.turns.entries(sorted(keys)[-_SAMPLED_RECORDS:]))
    found = (one for record in records for item in record.media for one in samples(record, item))
    return max(found, key=lambda one: one.said.end - one.said.start, default=None)
