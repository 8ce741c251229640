"""Facts as of a time, as known on a day, and through their history; and episodes."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice

import numpy as np

from omnimem.errors import InputError, NotFoundError
from omnimem.ingest.checks import checked_text
from omnimem.knowledge.episodes import to_episode
from omnimem.knowledge.known import Known, Visible, anything, known_in
from omnimem.knowledge.lens import gists, views_of
from omnimem.knowledge.refresher import ALIKE
from omnimem.knowledge.storage import Outline
from omnimem.knowledge.wording import share_in, stems
from omnimem.recall.context import named_speakers
from omnimem.times import moment_of, parse_time
from omnimem.types import Episode, Fact, When
from omnimem.workspace import Workspace


def facts(
    workspace: Workspace,
    query: str,
    as_of: When | None,
    overlapping: tuple[When | None, When | None] | None,
    known_on: When | None,
    speaker: str | None,
    limit: int,
) -> list[Fact]:
    """Newest first, or with a query the most like it first. An instant is an interval too, so all queries agree."""
    first, last = _interval(workspace, as_of if as_of is not None else known_on, overlapping)
    if as_of is not None and overlapping is not None:
        raise InputError("A moment (as_of) and a span of time exclude each other. Give one of them.")
    known = known_in(workspace)
    visible: Visible = anything
    if known_on is not None:
        until = moment_of(known_on, workspace.store.zone, "known_on")
        learned = {key for key, one in workspace.knowledge.outlines().items() if one.learned <= until}
        visible = {fact for fact, one in enumerate(known.statements) if one.turn in learned}.__contains__

    def is_wanted(fact: int) -> bool:
        if not visible(fact) or speaker not in (None, known.statements[fact].claim.speaker):
            return False
        closer = known.closer(fact, visible)
        has_begun = last is None or known.since(fact) <= last
        return has_begun and (first is None or closer is None or first < known.since(closer))

    order = _most_like(workspace, known, query) if query.strip() else reversed(range(len(known.statements)))
    return [*to_facts(workspace, known, islice(filter(is_wanted, order), limit), visible).values()]


def history(workspace: Workspace, id: str) -> list[Fact]:
    """Of a fact, or of every fact of a record."""
    known, key = known_in(workspace), workspace.turns.key_of(checked_text(id, "id"))
    if key is None and id not in known.places:
        raise NotFoundError(
            f"The namespace {workspace.namespace!r} has no fact or record {id!r}. `omnimem facts` shows ids."
        )
    own = [known.places[id]] if key is None else known.of_turn.get(key, [])
    return [*to_facts(workspace, known, sorted({one for fact in own for one in known.chain(fact)})).values()]


def episodes(workspace: Workspace, level: int, limit: int, offset: int) -> list[Episode]:
    """Newest first."""
    if level > 3:
        raise InputError(f"There is no level {level}. Episodes are level 0, and summaries 1 to 3.")
    digests, outlines = known_in(workspace).digests, workspace.knowledge.outlines()
    places = {key: place for place, key in enumerate(outlines)}
    chosen = [one for one in digests if one.level == level and places.keys() >= {*one.turns}]
    chosen.sort(key=lambda one: -max(map(places.__getitem__, one.turns)))
    return [to_episode(workspace, one, outlines) for one in chosen[offset : offset + limit]]


def to_facts(workspace: Workspace, known: Known, facts: Iterable[int], visible: Visible = anything) -> dict[int, Fact]:
    """In the same order. One whose turns have just been forgotten is left out."""
    closers = {fact: known.closer(fact, visible) for fact in facts}
    involved = {fact: [known.statements[one] for one in (fact, by) if one is not None] for fact, by in closers.items()}
    keys = {fact: {key for one in both for key in (one.turn, one.context) if key} for fact, both in involved.items()}
    outlines = workspace.knowledge.outlines(set().union(*keys.values()))
    return {fact: _fact(known, fact, by, outlines) for fact, by in closers.items() if keys[fact] <= outlines.keys()}


def _fact(known: Known, fact: int, closer: int | None, outlines: Mapping[int, Outline]) -> Fact:
    statement, claim = known.statements[fact], known.statements[fact].claim
    learned, changed = (
        outlines[statement.turn].learned,
        None if closer is None else outlines[known.statements[closer].turn],
    )
    return Fact(
        statement.id,
        claim.text,
        claim.kind,
        claim.speaker,
        valid_from=claim.since,
        valid_to=None if closer is None else known.since(closer),
        learned_at=learned,
        turns=[outlines[key].id for key in (statement.turn, statement.context) if key],
        media=claim.file,
        start=claim.start,
        end=claim.end,
        closed_by=changed.id if changed else None,
        closed_at=max(learned, changed.learned) if changed else None,
    )


def _interval(workspace: Workspace, as_of: When | None, overlapping: object) -> tuple[datetime | None, datetime | None]:
    zone = workspace.store.zone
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


def _most_like(workspace: Workspace, known: Known, query: str) -> Sequence[int]:
    if not known.statements:
        return []
    if not known.gists.size:
        raise InputError("The facts were encoded by another text encoder. Run `omnimem consolidate` to search them.")
    claims = [one.claim for one in known.statements]
    speakers = {one.speaker for one in claims if one.speaker and not one.passed_on}
    people, subject = named_speakers(speakers | known.authors_in(query), query)
    is_about = np.array([not people or one.speaker in people or bool(one.names.keys() & people) for one in claims])
    if people and subject == query:  # it is nothing but names
        return np.flatnonzero(is_about).tolist()[::-1]
    likeness = known.gists @ gists(views_of(workspace, [subject])[0])
    likeness += np.array([share_in(stems(subject), stems(one.words)) / 2 for one in claims])
    likeness = likeness * is_about + np.array([query.strip().casefold() in one.words.casefold() for one in claims])
    return [fact for fact in np.argsort(-likeness, kind="stable").tolist() if likeness[fact] >= ALIKE]
