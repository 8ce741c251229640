"""How segments are written as LanceDB rows, and the filters that select them.

Users' text enters a filter only as a hexadecimal digest.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from omnimem.base.storage import Row, Scope, Segment
from omnimem_stores.database import digest, microseconds

_as_json = json.JSONEncoder(sort_keys=True).encode
_SEPARATOR = " \x1e "
_EMOJI = re.compile(r"[\U0001f1e6-\U0001f1ff]{2}|[\u2300-\u2bff\U0001f000-\U0001f3fa\U0001f400-\U0001faff]")
_ARABIC_MARKS = [*range(0x064B, 0x0653), 0x0640, 0x0670]
_PLAIN = {**dict.fromkeys(_ARABIC_MARKS), 0x0451: 0x0435, 0x0401: 0x0415}  # Russian may write yo as ye


def _labels(
    speaker: str | None, session: str | None, metadata: Mapping[str, Any], modalities: Sequence[str] = ()
) -> list[str]:
    """The digests by which a row is filtered."""
    facts: list[list[Any]] = [["modality", modality] for modality in modalities]
    facts += [["metadata", key, _canonical(value)] for key, value in metadata.items()]
    facts += [[name, value] for name, value in (("speaker", speaker), ("session", session)) if value is not None]
    return [digest(_as_json(fact)).hex() for fact in facts]


def in_scope(scope: Scope) -> str | None:
    clauses = [_bound(">=", bound) for bound in scope.after] + [_bound("<=", bound) for bound in scope.before]
    if required := _labels(scope.speaker, scope.session, scope.where):
        clauses.append(f"array_has_all(labels, {required!r})")
    if scope.modalities:
        clauses.append(f"array_has_any(labels, {_labels(None, None, {}, scope.modalities)!r})")
    if scope.during:
        first, last = (f"date '{day.isoformat()}'" for day in scope.during)
        clauses.append(f"(day >= {first} AND day <= {last} OR about_last >= {first} AND about_first <= {last})")
    if scope.at_place is not None:
        clauses.append(_among(scope.at_place or [0]))  # no turn has the key 0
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


def with_terms(text: str) -> str:
    """Append what the keyword index would miss: a word for each emoji, and each word without its optional marks."""
    terms = [] if text.isascii() else [*map(_name, _EMOJI.findall(text)), *filter(None, map(_respelt, text.split()))]
    return text + _SEPARATOR + " ".join(terms) if terms or _SEPARATOR.strip(" ") in text else text


def without_terms(indexed: str) -> str:
    text, separator, _ = indexed.rpartition(_SEPARATOR)
    return text if separator else indexed


def _name(emoji: str) -> str:
    return "u" + "".join(f"{ord(character):d}" for character in emoji)


def _respelt(word: str) -> str:
    plain = unicodedata.normalize("NFKC", word).translate(_PLAIN)
    return plain if _letters(plain) != _letters(word) else ""


def _letters(word: str) -> list[str]:
    return re.findall(r"\w+", word)


def to_segment(row: Mapping[str, Any]) -> Segment:
    return Segment(row["turn"], row["file"], row["start"], row["end"], without_terms(row["text"]))


def to_arrow(rows: Sequence[Row], batch: int) -> Any:
    vectors = np.stack([row.vector for row in rows], dtype=np.float32)
    segments, records = [row.segment for row in rows], [row.record for row in rows]
    alike = {(row.segment.turn, *row.modalities): (row.record, row.modalities) for row in rows}
    known = {key: _labels(one.speaker, one.session, one.metadata, kinds) for key, (one, kinds) in alike.items()}
    labels = [
        known[row.segment.turn, *row.modalities] + (_labels(row.voice, None, {}) if row.voice else []) for row in rows
    ]
    return pa.table(
        {
            "turn": pa.array([segment.turn for segment in segments], pa.int64()),
            "file": pa.array([segment.file for segment in segments], pa.string()),
            "start": pa.array([segment.start for segment in segments], pa.float64()),
            "end": pa.array([segment.end for segment in segments], pa.float64()),
            "text": pa.array([with_terms(segment.text) for segment in segments], pa.string()),
            "at": pa.array([microseconds(record.at) for record in records], pa.timestamp("us", "UTC")),
            "day": pa.array([record.at.date() for record in records], pa.date32()),
            "about_first": pa.array([row.about and row.about[0] for row in rows], pa.date32()),
            "about_last": pa.array([row.about and row.about[1] for row in rows], pa.date32()),
            "labels": pa.array(labels, pa.list_(pa.string())),
            "batch": pa.array([batch] * len(rows), pa.int64()),
            "vector": pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1]),
        }
    )
