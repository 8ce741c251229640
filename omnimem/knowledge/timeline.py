"""Facts as of a time, as known on a day, and through their history; and episodes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count, islice

from omnimem.base.checks import checked_text
from omnimem.base.errors import InputError, NotFoundError
from omnimem.base.knowledge_storage import Knowledge
from omnimem.base.storage import Scope, Store
from omnimem.base.times import moment_of, parse_time
from omnimem.base.types import Episode, Fact, When
from omnimem.knowledge.entities import entities, named_in
from omnimem.knowledge.episodes import to_episode
from omnimem.knowledge.vectors import cosine, fact_vectors, turns_near
from omnimem.knowledge.versions import in_time, to_facts, versions_in, versions_of
from omnimem.knowledge.words import share_in, stems
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_PAGE, _SEARCHED_TURNS, _ALIKE = 256, 200, 0.3


def facts(
    tables: Tables,
    models: Models,
    query: str,
    as_of: When | None,
    overlapping: tuple[When | None, When | None] | None,
    known_on: When | None,
    speaker: str | None,
    limit: int,
) -> list[Fact]:
    """Return the facts that held at a time or within an interval: newest first, or the most like a query first."""
    first, last = _interval(tables.store, as_of if as_of is not None else known_on, overlapping)
    if as_of is not None and overlapping is not None:
        raise InputError("A moment (as_of) and a span of time exclude each other. Give one of them.")
    until = None if known_on is None else moment_of(known_on, tables.store.zone, "known_on")

    def wanted(ids: Sequence[str]) -> Iterable[Fact]:
        known = versions_of(tables.knowledge, ids)
        outlines = tables.knowledge.outlines(known.of_turn) if until else {}
        learned = {key for key, one in outlines.items() if until and one.learned <= until}

        def visible(fact: int) -> bool:
            return until is None or known.facts[fact].turn in learned

        def is_wanted(fact: int) -> bool:
            if not visible(fact) or speaker not in (None, known.facts[fact].content.speaker):
                return False
            replaced_by = known.replaced_by(fact, visible)
            has_begun = last is None or known.since(fact) <= last
            return has_begun and (first is None or replaced_by is None or first < known.since(replaced_by))

        places = (known.places[id] for id in ids if id in known.places)
        return to_facts(tables.knowledge, known, islice(filter(is_wanted, places), limit), visible).values()

    pages = [_most_like(tables, models, query)] if query.strip() else _newest(tables.knowledge, last, speaker)
    return [*islice((fact for page in pages for fact in wanted(page)), limit)]


def history(tables: Tables, id: str) -> list[Fact]:
    """Return every version of a fact, or of a record's facts."""
    key = tables.turns.key_of(checked_text(id, "id"))
    known = versions_of(tables.knowledge, [id]) if key is None else versions_in(tables.knowledge, [key])
    if key is None and not known.facts:
        raise NotFoundError(
            f"The namespace {tables.namespace!r} has no fact or record {id!r}. `omnimem facts` shows ids."
        )
    return [*to_facts(tables.knowledge, known, range(len(known.facts))).values()]


def episodes(tables: Tables, level: int, limit: int, offset: int) -> list[Episode]:
    """Return a page of the episodes or summaries of a level, newest first."""
    if level > 3:
        raise InputError(f"There is no level {level}. Episodes are level 0, and summaries 1 to 3.")
    stored, outlines = tables.knowledge.episodes(level), tables.knowledge.outlines()
    places = {key: place for place, key in enumerate(outlines)}
    chosen = [one for one in stored if places.keys() >= {*one.turns}]
    chosen.sort(key=lambda one: -max(map(places.__getitem__, one.turns)))
    return [to_episode(tables, one, outlines) for one in chosen[offset : offset + limit]]


def _interval(store: Store, as_of: When | None, overlapping: object) -> tuple[datetime | None, datetime | None]:
    zone = store.zone
    if overlapping is None:
        moment = moment_of(as_of, zone, "as_of")
        return moment, moment
    if not isinstance(overlapping, tuple | list) or len(overlapping) != 2:
        raise InputError('overlapping takes a first and a last time, like ("2024-01-01", None).')
    first = None if overlapping[0] is None else parse_time(overlapping[0], zone, "overlapping")
    last = None if overlapping[1] is None else moment_of(overlapping[1], zone, "overlapping")
    if first and last and last < first:
        raise InputError(f"The span of time ends on {last.date()}, before it begins. Swap the two times.")
    return first, last


def _newest(knowledge: Knowledge, until: datetime | None, speaker: str | None) -> Iterator[list[str]]:
    for offset in count(step=_PAGE):
        if not (page := knowledge.newest(until, speaker, _PAGE, offset)):
            return
        yield page


def _most_like(tables: Tables, models: Models, query: str) -> list[str]:
    """Return the ids of the facts nearest to a query. If it names someone, only those by or about them."""
    if not tables.knowledge.newest(None, None, 1, 0):
        return []
    named, subject = named_in(entities(tables.knowledge), query)
    about = {id for one in named for id, _ in tables.knowledge.naming(one.spellings, speakers=True)}
    if named and not subject:
        theirs = [one for one in versions_of(tables.knowledge, about).facts if one.id in about]
        return [one.id for one in sorted(theirs, key=in_time, reverse=True)]
    literal = {*tables.knowledge.containing(query.strip())}
    [turns], [wanted] = turns_near(tables, models, [query], _SEARCHED_TURNS, Scope()), fact_vectors(models, [subject])
    near = {one.id for one in tables.knowledge.facts(turns) if not named or one.id in about}
    found = [one for one in versions_of(tables.knowledge, near | literal).facts if one.id in near | literal]
    if stale := [one for one in found if one.vector is None]:  # of another encoder, until the next consolidation
        fresh = zip(stale, fact_vectors(models, [one.content.words for one in stale]), strict=True)
        found = [*(one for one in found if one.vector is not None), *(replace(one, vector=it) for one, it in fresh)]
    words = stems(subject)
    scores = {
        one.id: cosine(wanted, one.vector) + share_in(words, stems(one.content.words)) / 2 + (one.id in literal)
        for one in found
    }
    return [id for id in sorted(scores, key=lambda id: -scores[id]) if scores[id] >= _ALIKE]
