"""A caller's filters, checked and resolved."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from omnimem.base.checks import checked_metadata, optional_text
from omnimem.base.errors import InputError
from omnimem.base.places import locate
from omnimem.base.storage import Scope, Turns
from omnimem.base.times import day_of, last_moment, parse_when
from omnimem.base.types import Filters
from omnimem.runtime.plugins import suggest
from omnimem.runtime.tables import Tables

_MODALITIES = ("text", "image", "audio", "video", "document")


@dataclass(frozen=True)
class View:
    """What a query may see, the day from which it looks, and the moment whose facts it wants."""

    scope: Scope
    today: date
    moment: datetime
    looks_back: bool


def resolve(filters: Filters, tables: Tables) -> View:
    """Return the view that these filters describe. An unknown or invalid one raises `InputError`."""
    if unknown := sorted(filters.keys() - Filters.__annotations__.keys()):
        raise InputError(f"{unknown[0]} is not a filter. {suggest(unknown[0], Filters.__annotations__)}")
    zone = tables.store.zone
    given: dict[str, Any] = dict(filters)
    after, before, as_of, now = (
        None if given.get(name) is None else parse_when(given[name], zone, name)
        for name in ("after", "before", "as_of", "now")
    )
    scope = Scope(
        after=[after] if after else [],
        before=[bound for bound in (before, as_of) if bound],
        modalities=_modalities(filters.get("modality")),
        speaker=optional_text(filters.get("speaker"), "speaker"),
        session=optional_text(filters.get("session"), "session"),
        where=checked_metadata(filters.get("where"), "where"),
        at_place=_turns_at(tables.turns, optional_text(filters.get("place"), "place")),
    )
    present = datetime.now(zone)
    return View(scope, day_of(now or as_of or present), last_moment(as_of or now or present, zone), bool(as_of))


def _modalities(value: Any) -> list[str]:
    names = list(value) if isinstance(value, list | tuple | set | frozenset) else [value] if value else []
    for name in names:
        if name not in _MODALITIES:
            raise InputError(f"{name!r} is not a modality. {suggest(str(name), _MODALITIES)}")
    return names


def checked_place(place: str) -> str:
    if not any(map(str.isalnum, place)):
        raise InputError('place needs the name of a town, a region or a country, like "Lisbon" or "Lisbon, Portugal".')
    return place


def _turns_at(turns: Turns, place: str | None) -> list[int] | None:
    if place is None:
        return None
    checked_place(place)
    locations = {key: locate(position) for key, position in turns.positions().items()}
    wanted = {one for one in {*locations.values()} if one and one.is_in(place)}
    return [key for key, one in locations.items() if one in wanted]
