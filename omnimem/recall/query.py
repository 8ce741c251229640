"""A caller's filters, checked and resolved."""

from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any

from omnimem.base.checks import checked_metadata, optional_text
from omnimem.base.errors import InputError
from omnimem.base.storage import Scope
from omnimem.base.times import day_of, last_moment, parse_when
from omnimem.base.types import Filters
from omnimem.runtime.plugins import suggest

_MODALITIES = ("text", "image", "audio", "video")


@dataclass(frozen=True)
class View:
    """What a query may see, the day from which it looks, and the moment whose facts it wants."""

    scope: Scope
    today: date
    moment: datetime
    looks_back: bool


def resolve(filters: Filters, zone: tzinfo) -> View:
    """Return the view that these filters describe. An unknown or invalid one raises `InputError`."""
    if unknown := sorted(filters.keys() - Filters.__annotations__.keys()):
        raise InputError(f"{unknown[0]} is not a filter. {suggest(unknown[0], Filters.__annotations__)}")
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
    )
    present = datetime.now(zone)
    return View(scope, day_of(now or as_of or present), last_moment(as_of or now or present, zone), bool(as_of))


def _modalities(value: Any) -> list[str]:
    names = list(value) if isinstance(value, list | tuple | set | frozenset) else [value] if value else []
    for name in names:
        if name not in _MODALITIES:
            raise InputError(f"{name!r} is not a modality. {suggest(str(name), _MODALITIES)}")
    return names
