"""What the readers of JSON and TOML share: nesting, typed fields, dates and the paths of media."""

import json
import os
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import PureWindowsPath
from typing import Any, TypeVar

from dateutil import parser as date_parser

from omnimem.base.errors import InputError
from omnimem.base.limits import checked_nesting, too_deep

_UNLIKE_DEFAULTS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))
_WEEKDAY = re.compile(r"\([A-Za-z]+\)")
_IDEOGRAPHS = str.maketrans({"年": "-", "月": "-", "日": " "})
_LONGEST_DATE = 100

T = TypeVar("T")


def parse_json(text: str | bytes, place: object, fold_keys: bool = True) -> Any:
    """With `fold_keys`, the keys of every object come back in lower case."""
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
    if half := re.search("[\ud800-\udfff]", value):
        raise InputError(f"{place}: '{key}' has half a character, {half[0]!a}. Remove it.")
    return value


def read_date(text: str, place: str) -> date | datetime:
    """A date, with its time if it has one, in any spelling that does not leave the day open."""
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


def relative_parts(name: str) -> tuple[str, ...] | None:
    """The parts of a path, or None if its spelling leads out of its folder."""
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
