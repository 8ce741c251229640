"""Correct or remove a line of the profile. A fact follows its turn, so this changes each turn that says it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

from more_itertools import map_reduce

from omnimem.base.checks import checked_text
from omnimem.base.errors import ConflictError, InputError, NotFoundError
from omnimem.base.knowledge_storage import StoredFact
from omnimem.base.storage import Entry, Scope
from omnimem.ingest.catalogue import record_of, revise
from omnimem.ingest.indexer import stored_already
from omnimem.ingest.publish import publish
from omnimem.knowledge.consolidation import catch_up
from omnimem.knowledge.profile import restatements
from omnimem.knowledge.sentences import WITHHELD, Cut, cut, sentence_of, sentences_of, withheld
from omnimem.knowledge.vectors import cosine, turns_near
from omnimem.knowledge.versions import versions_of
from omnimem.knowledge.words import words_in
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

Bearing: TypeAlias = Literal["same", "earlier", "alike"]

_BEARINGS: tuple[Bearing, ...] = ("same", "earlier", "alike")
_SEARCHED, _READ, _MOST_ALIKE, _ALIKE = 200, 8, 5, 0.5


@dataclass(frozen=True)
class Source:
    """A record that says the `same` as a line, that has an `earlier` version of it, or that only sounds `alike`.

    It does so in a `sentence`. `cut` parts its text around those words, and `rest` is the text without them. What is
    `heard` is in its recordings. One that `is_emptied` has nothing else, and one that `is_of_a_file` follows that file.
    """

    record: str
    version: int
    at: datetime
    bearing: Bearing
    sentence: str
    cut: Cut
    rest: str
    heard: list[str]
    is_emptied: bool
    is_of_a_file: bool


def sources(tables: Tables, models: Models, id: str) -> list[Source]:
    """Return the records that a fact rests on or could come back from: by their bearing, and then newest first."""
    fact = _found(tables, id)
    near = _read_around(tables, models, fact)
    found = []
    by_turn = map_reduce(_bearing_on(tables, fact, near), lambda one: one[0].turn)
    for entry in tables.turns.entries(by_turn):
        bearing = by_turn[entry.key][0][1]
        found.append(_source(tables, entry, bearing, [one for one, its in by_turn[entry.key] if its == bearing]))
    return sorted(
        (one for one in found if one.cut.words or one.heard),
        key=lambda one: (_BEARINGS.index(one.bearing), -one.at.timestamp()),
    )


def retract(
    tables: Tables,
    models: Models,
    id: str,
    words: str | None,
    versions: Mapping[str, int],
    forget: Callable[[str], None],
) -> None:
    """Put `words`, or nothing, in the place of a fact in some of its sources, and derive their facts anew.

    `versions` has those records, as they were seen. One of which nothing would be left is given to `forget`.
    """
    if words is not None and not (words := checked_text(words, "words").strip()):
        raise InputError("A correction needs words. To take the line out, remove it.")
    if not versions:
        raise InputError("No memory is chosen, so nothing would change. Choose at least one.")
    chosen = [one for one in sources(tables, models, id) if one.record in versions]
    emptied = [one.record for one in chosen if one.is_emptied and not words]
    with tables.writes.under_way():
        with tables.store.transaction():
            leaning = _leaning_on(tables, _unchanged(tables, chosen, versions))
            changed = [_revise(tables, one, words or "") for one in chosen if one.record not in emptied]
        with stored_already():
            publish(tables, models, changed)
    for record in emptied:
        forget(record)
    catch_up(tables, models, [*changed, *leaning])


def _unchanged(tables: Tables, chosen: Sequence[Source], versions: Mapping[str, int]) -> list[int]:
    """Return the sources' keys, if they are those that were seen."""
    keys = {one.record: key for one in chosen if (key := tables.turns.key_of(one.record))}
    if {record: len(tables.turns.history(key)) for record, key in keys.items()} != versions:
        raise ConflictError("One of these memories has changed since you saw it. Nothing was changed; look again.")
    return [*keys.values()]


def _revise(tables: Tables, source: Source, words: str) -> int:
    changes: dict[str, Any] = {"text": source.cut.filled(words)} if source.cut.words or words else {}
    if source.heard:
        record = record_of(tables, source.record)
        changes["metadata"] = {**record.metadata, WITHHELD: [*withheld(record), *source.heard]}
    return revise(tables, source.record, changes)


def _leaning_on(tables: Tables, keys: Sequence[int]) -> list[int]:
    """Return the turns whose facts also rest on these, and so go when these change."""
    following = (later for key in keys if (later := tables.turns.neighbours(key, 1).get(1)))
    return [one.turn for one in tables.knowledge.facts(following) if one.context in keys]


def _found(tables: Tables, id: str) -> StoredFact:
    known = versions_of(tables.knowledge, [checked_text(id, "id")])
    if id not in known.places:
        raise NotFoundError("This line has been changed or removed meanwhile. Load the profile again.")
    return known.facts[known.places[id]]


def _read_around(tables: Tables, models: Models, fact: StoredFact) -> list[int]:
    """Return the turns nearest to a fact, having read the very nearest and all that have its words."""
    [near] = turns_near(tables, models, [fact.content.words], _SEARCHED, Scope(speaker=fact.content.speaker))
    words = words_in(fact.content.words)
    quoting = [key for key, text in tables.turns.texts(near).items() if words <= words_in(text)]
    catch_up(tables, models, [*near[:_READ], *quoting])
    return near


def _bearing_on(tables: Tables, fact: StoredFact, near: Sequence[int]) -> list[tuple[StoredFact, Bearing]]:
    """Return the speaker's facts that bear on one, in the order of `_BEARINGS`. Not every repetition has a verdict."""
    id, content = fact.id, fact.content
    nearby = tables.knowledge.facts(near)
    quoting = tables.knowledge.containing(content.words.rstrip(".!"))
    known = versions_of(tables.knowledge, [id, *quoting, *(one.id for one in nearby)])
    own = [
        place
        for place, one in enumerate(known.facts)
        if one.content.speaker == content.speaker and not one.content.passed_on
    ]
    twins = (one for one in own if _plain(known.facts[one].content.words) == _plain(content.words))
    ends = None, known.replaced_by(known.places[id]) if id in known.places else None
    same = {one for twin in twins for one in restatements(known, twin) if known.replaced_by(one) in ends}
    earlier: set[int] = set()
    for one in reversed(own):
        if one not in same and known.replaced_by(one) in same | earlier:
            earlier.add(one)
    likeness = {one: cosine(fact.vector, known.facts[one].vector) for one in {*own} - same - earlier}
    alike = sorted((one for one in likeness if likeness[one] >= _ALIKE), key=lambda one: -likeness[one])[:_MOST_ALIKE]
    groups = sorted(same.intersection(own)), sorted(earlier), alike
    return [(known.facts[one], bearing) for bearing, group in zip(_BEARINGS, groups, strict=True) for one in group]


def _plain(words: str) -> list[str]:
    return words.casefold().rstrip(".!").split()


def _source(tables: Tables, entry: Entry, bearing: Bearing, facts: Sequence[StoredFact]) -> Source:
    record, sentences = entry.record, sentences_of(tables, entry)
    said = [sentence for fact in facts if (sentence := sentence_of(fact.content, sentences))]
    written = [one.words for one in sentences if not one.file]
    parted = cut(record.text, written, {one.words for one in said if not one.file})
    heard = [*dict.fromkeys(one.words for one in said if one.file and one.words not in withheld(record))]
    rest, version = parted.filled(""), len(tables.turns.history(entry.key))
    is_of_a_file = bool(tables.turns.origins([entry.key]))
    first, is_emptied = next((one.words for one in said), ""), not (rest or entry.links)
    return Source(record.id, version, record.at, bearing, first, parted, rest, heard, is_emptied, is_of_a_file)
