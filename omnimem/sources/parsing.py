"""What the readers share: JSON, its fields, dates and paths.

`string_in` and `objects_in` refuse a field of the wrong type. The `as_` functions take it as absent, which suits the
exports of other programs, since their users cannot mend them.
"""

import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import PureWindowsPath
from typing import Any

from dateutil import parser as date_parser

from omnimem.base.errors import InputError
from omnimem.base.limits import checked_nesting, too_deep

INVISIBLE = (
    "\xad\u034f\u061c\u180e\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2061\u2062\u2063\u2064\u2066\u2067\u2068\u2069\ufeff"
)
"""The marks of direction, joining and the like that phones put into text."""

_UNLIKE_DEFAULTS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))
_WEEKDAY = re.compile(r"\([A-Za-z]+\)")
_IDEOGRAPHS = str.maketrans({"年": "-", "月": "-", "日": " "})
_LONGEST_DATE = 100
_FIRST_MILLISECONDS = 1e11
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def parse_json(text: str | bytes, place: object, fold_keys: bool = True) -> Any:
    """Return a JSON text's value. With `fold_keys`, the keys of every object are in lower case."""
    try:
        return checked_nesting(json.loads(text, object_hook=folded if fold_keys else None), str(place))
    except InputError:
        raise
    except RecursionError as error:
        raise too_deep(str(place)) from error
    except ValueError as error:
        cause = str(error)
        if isinstance(error, json.JSONDecodeError):
            line = f"line {error.lineno}, " * ("\n" in error.doc)
            cause = f"{line}column {error.colno}: {error.msg}"
        raise InputError(f"{place} is not valid JSON ({cause}). Mend the file, or get it again.") from error


def folded(fields: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in fields.items()}


def objects_in(parent: Mapping[str, Any], key: str, place: str) -> list[dict[str, Any]]:
    value = parent.get(key)
    if value is None:
        return []
    if not isinstance(value, list):
        raise InputError(f"{place}: '{key}' must be a list, not {value!r:.40}.")
    for number, entry in enumerate(value, start=1):
        if not isinstance(entry, dict):
            raise InputError(f"{place}: entry {number} of '{key}' must be an object, not {entry!r:.40}.")
    return value


def string_in(parent: Mapping[str, Any], key: str, place: str) -> str:
    value = parent.get(key)
    if value is None:
        return ""
    if not isinstance(value, str):
        raise InputError(f"{place}: '{key}' must be a string, not {value!r:.40}.")
    if half := _HALF_CHARACTER.search(value):
        raise InputError(f"{place}: '{key}' has half a character, {half[0]!a}. Remove it.")
    return value


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    """Exports do hold halves of emoji. An id stays the same if another program has written it as 7.0."""
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    return _HALF_CHARACTER.sub("\ufffd", value) if isinstance(value, str) else ""


def as_keyword(value: object) -> str:
    """Return a role or a type in lower case, without the spaces around it."""
    return as_text(value).strip().lower()


def join_paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def first_time(*values: object) -> date | datetime | None:
    """Return the first of the values that is a time, as text or as seconds since 1970."""
    for value in values:
        with suppress(ValueError, OverflowError, OSError):  # the next one stands in
            if isinstance(value, str) and not re.fullmatch(r"[\d.]{9,}", value):
                return read_date(value, "")
            if isinstance(value, str | int | float) and (seconds := float(value)) > 0:
                return datetime.fromtimestamp(seconds / (1000 if seconds > _FIRST_MILLISECONDS else 1), UTC)
    return None


def read_date(text: str, place: str) -> date | datetime:
    """Return a date, with its time if it has one, in any spelling that does not leave the day open."""
    for kind in (date, datetime):
        with suppress(ValueError):  # it is then spelt otherwise
            return kind.fromisoformat(text)
    try:
        readings = _date_readings(_WEEKDAY.sub(" ", text).translate(_IDEOGRAPHS).strip())
    except (ValueError, ArithmeticError, date_parser.UnknownTimezoneWarning) as error:
        cause = "has a time zone that is not known by name" if isinstance(error, Warning) else "is not a date"
        raise InputError(
            f"{place}: {text!r:.60} {cause}. Write it as YYYY-MM-DD, or like 2024-03-02T14:30+08:00."
        ) from error
    if len({reading.date() for reading in readings}) > 1:
        raise InputError(f"{place}: the date {text!r} is ambiguous or incomplete. Write it as YYYY-MM-DD.")
    has_time = len({reading.hour for reading in readings}) == 1
    return readings[0] if has_time else readings[0].date()


def is_url(source: object) -> bool:
    return isinstance(source, str) and source[:8].lower().startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """Return a URL without its password and its query, for messages."""
    return re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)


def relative_parts(name: str) -> tuple[str, ...] | None:
    """Return the parts of a path, or None if its spelling leads out of its folder."""
    path = PureWindowsPath(os.path.normpath(name.replace("\\", "/")))  # knows both systems' roots
    return None if path.anchor or ".." in path.parts or "://" in name or "\0" in name else path.parts


def _date_readings(text: str) -> list[datetime]:
    """Parse in each plausible order and with unlike defaults: what the text leaves open will differ."""
    if len(text) > _LONGEST_DATE:
        raise ValueError("too long")
    starts_with_year = re.match(r"\d{4}", text)
    orders = [(False, True)] if starts_with_year else [(False, False), (True, False), (False, True)]
    with warnings.catch_warnings(action="error", category=date_parser.UnknownTimezoneWarning):
        readings = [
            date_parser.parse(text, default=default, dayfirst=day_first, yearfirst=year_first)
            for default in _UNLIKE_DEFAULTS
            for day_first, year_first in orders
        ]
    readings[0].utcoffset()  # raises if it is a day or more
    return readings
