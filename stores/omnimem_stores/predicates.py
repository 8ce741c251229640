"""The one builder of LanceDB filters. Users' text enters a filter only as a hexadecimal digest."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

from omnimem.base.storage import Scope
from omnimem_stores.database import digest, microseconds


def labels(
    speaker: str | None, session: str | None, metadata: Mapping[str, Any], modalities: Sequence[str] = ()
) -> list[str]:
    """The digests by which a row is filtered."""
    facts: list[list[Any]] = [["modality", modality] for modality in modalities]
    facts += [["metadata", key, _canonical(value)] for key, value in metadata.items()]
    facts += [[name, value] for name, value in (("speaker", speaker), ("session", session)) if value is not None]
    return [digest(json.dumps(fact, sort_keys=True)).hex() for fact in facts]


def in_scope(scope: Scope) -> str | None:
    clauses = [_bound(">=", bound) for bound in scope.after] + [_bound("<=", bound) for bound in scope.before]
    if required := labels(scope.speaker, scope.session, scope.where):
        clauses.append(f"array_has_all(labels, {required!r})")
    if scope.modalities:
        clauses.append(f"array_has_any(labels, {labels(None, None, {}, scope.modalities)!r})")
    if scope.during:
        first, last = (f"date '{day.isoformat()}'" for day in scope.during)
        clauses.append(f"(day >= {first} AND day <= {last} OR about_last >= {first} AND about_first <= {last})")
    if scope.turns:
        clauses.append(_among(scope.turns))
    return " AND ".join(clauses) or None


def superseded(turns: Iterable[int], batch: int) -> str:
    """The rows of these turns that were not written in this batch."""
    return f"{_among(turns)} AND batch != {batch:d}"


def _among(turns: Iterable[int]) -> str:
    return f"turn IN ({', '.join(f'{turn:d}' for turn in turns)})"


def _bound(operator: str, bound: date | datetime) -> str:
    if isinstance(bound, datetime):
        return f"at {operator} arrow_cast({microseconds(bound):d}, 'Timestamp(Microsecond, Some(\"UTC\"))')"
    return f"day {operator} date '{bound.isoformat()}'"


def _canonical(value: Any) -> Any:
    """1 and 1.0 are equal, so they get the same digest."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
