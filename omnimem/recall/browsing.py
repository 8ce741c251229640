"""Go through a namespace without a query: narrow its turns down, count them, and list their pictures."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from itertools import islice
from typing import Literal, TypeAlias

from omnimem.base.errors import NotFoundError
from omnimem.base.places import Location
from omnimem.base.storage import Heading, Turns
from omnimem.base.types import Media, Modality
from omnimem.recall.query import checked_place

Kind: TypeAlias = Modality | Literal["text"]
"""A record is of the kinds of its files. Only one without files is "text"."""


@dataclass(frozen=True)
class Narrowing:
    """`during` is a year, month or day, like "2024-03". `speaker` may also be a voice that is heard in a recording.

    `pictured` admits only those with a photo or a video.
    """

    after: Sequence[date | datetime] = ()
    before: Sequence[date | datetime] = ()
    during: str | None = None
    kind: Kind | None = None
    speaker: str | None = None
    place: str | None = None
    pictured: bool = False


@dataclass(frozen=True)
class Facets:
    """Numbers of records, the newest month first and otherwise the largest. A record may have several kinds."""

    months: dict[str, int]
    kinds: dict[str, int]
    speakers: dict[str, int]
    places: dict[str, int]


@dataclass(frozen=True)
class Picture:
    """The `nth` photo or video of a record, counted from 0, with that record's id, time, place and first words."""

    record: str
    nth: int
    at: datetime
    place: str | None
    text: str
    media: Media


@dataclass(frozen=True)
class Pictures:
    """Those from `offset` on, of so many in `total`."""

    total: int
    offset: int
    pictures: list[Picture]


_WORDS = 300


def narrowed(turns: Turns, by: Narrowing) -> Sequence[Heading]:
    """Return the turns that pass, newest first by their own clocks."""
    found = turns.headings()
    if by.during:
        found = [one for one in found if one.at.startswith(by.during)]
    for bound in by.after:
        found = _within(found, bound, is_first=True)
    for bound in by.before:
        found = _within(found, bound, is_first=False)
    if by.kind:
        found = [one for one in found if by.kind in (one.kinds or ("text",))]
    if by.pictured:
        found = [one for one in found if "image" in one.kinds or "video" in one.kinds]
    if by.speaker is not None:
        found = [one for one in found if by.speaker in one.speakers]
    if by.place is not None:
        place, is_in = checked_place(by.place), cache(Location.is_in)
        found = [one for one in found if one.location and is_in(one.location, place)]
    return found


def _within(found: Sequence[Heading], bound: date | datetime, is_first: bool) -> list[Heading]:
    """A date is held against a turn's own day."""
    if isinstance(bound, datetime):
        times = (datetime.fromisoformat(one.at) for one in found)
        return [one for one, at in zip(found, times, strict=True) if (at >= bound if is_first else at <= bound)]
    day = bound.isoformat()
    return [one for one in found if (one.at[:10] >= day if is_first else one.at[:10] <= day)]


def by_month(found: Iterable[Heading]) -> dict[str, int]:
    return dict(Counter(one.at[:7] for one in found))


def facets(found: Sequence[Heading]) -> Facets:
    kinds = Counter(kind for one in found for kind in {*one.kinds} or ("text",))
    speakers = Counter(speaker for one in found for speaker in one.speakers)
    places = Counter(one.location.name for one in found if one.location)
    return Facets(by_month(found), *(dict(counts.most_common()) for counts in (kinds, speakers, places)))


def between(found: Sequence[Heading], one: str, other: str) -> Sequence[Heading]:
    """Return the turns from one id to the other, with both, whichever comes first."""
    first, last = sorted(_index(found, id) for id in (one, other))
    return found[first : last + 1]


def _index(found: Sequence[Heading], id: str) -> int:
    if (index := next((at for at, one in enumerate(found) if one.id == id), None)) is None:
        raise NotFoundError(f"The record {id!r} is not among these. It may have been changed or forgotten.")
    return index


def _seen(kind: Kind | None) -> set[str]:
    return {"image", "video"} & ({kind} if kind else {"image", "video"})


def _each_picture(found: Sequence[Heading], kind: Kind | None) -> Iterator[Heading]:
    """Yield a turn once for each of its photos and videos, or for those of one kind."""
    seen = _seen(kind)
    return (one for one in found for its in one.kinds if its in seen)


def pictures_by_month(found: Sequence[Heading], kind: Kind | None) -> dict[str, int]:
    return by_month(_each_picture(found, kind))


def pictures(
    turns: Turns, found: Sequence[Heading], kind: Kind | None, limit: int, offset: int, start: str | None
) -> Pictures:
    """Return a page of the turns' pictures. Given a record's id as `start`, `offset` counts from its first."""
    owners, seen = [*_each_picture(found, kind)], _seen(kind)
    offset = max(0, offset + (0 if start is None else _index(owners, start)))
    keys = [one.key for one in owners[offset : offset + limit]]
    passed = next((at for at in range(offset) if owners[offset - at - 1].key != keys[0]), offset) if keys else 0
    records = (entry.record for entry in turns.entries(dict.fromkeys(keys)))
    listed = (
        Picture(record.id, nth, record.at, record.place, record.text[:_WORDS], item)
        for record in records
        for nth, item in enumerate(one for one in record.media if one.modality in seen)
    )
    return Pictures(len(owners), offset, [*islice(listed, passed, passed + len(keys))])
