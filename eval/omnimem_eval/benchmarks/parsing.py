"""Read a benchmark's JSON, and say where it departs from its layout."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError, model_validator

from omnimem import InputError
from omnimem.base.limits import MAX_BENCHMARK_BYTES
from omnimem.base.text_files import read_text
from omnimem.sources.parsing import parse_json, read_date

Value = TypeVar("Value")

Strings = Annotated[Sequence[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A list of strings, or a lone one."""


class JsonObject(BaseModel):
    """Part of a benchmark's file. Unknown keys are ignored, null is as good as absent, and numbers may be text."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: Any) -> Any:
        return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, MAX_BENCHMARK_BYTES), path)


def checked(shape: type[Value], value: object, place: str) -> Value:
    """Return `value` as `shape`, or raise an error that says where it departs from that."""
    try:
        return TypeAdapter(shape).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        steps = (f"entry {step + 1}" if isinstance(step, int) else repr(step) for step in first["loc"])
        problem = "must be an object" if first["type"] in ("model_type", "dict_type") else first["msg"].lower()
        raise InputError(
            f"{', '.join([place, *steps])}: {problem}. Mend the file, or check that it is this benchmark's."
        ) from error


def read_datetime(text: str, place: str) -> datetime:
    when = read_date(text.strip(), place)
    return when if isinstance(when, datetime) else datetime.combine(when, time())


def require_unique(names: Iterable[str], what: str, place: object) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{place} has the {what} {repeated[0]!r} more than once. Give each an id of its own.")


def require_present(wanted: Iterable[str], present: Sequence[str], what: str, place: object) -> None:
    if missing := [name for name in wanted if name not in present]:
        choices = textwrap.shorten(", ".join(present), width=200)
        raise InputError(f"{place} has no {what} {missing[0]!r}. Choose one that it has: {choices}.")
