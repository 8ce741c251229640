"""Recognise the same input, model or question in a later run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from typing import Any

import numpy as np

_OPERATIONAL = frozenset(
    {"actors", "api_key_env", "batch_size", "concurrency", "deadline", "max_wait", "timeout", "workers"}
)


def digest(*values: object) -> str:
    """Covers every field of a dataclass, whatever fields it has."""
    return hashlib.sha256(json.dumps(values, default=_plain, sort_keys=True).encode()).hexdigest()[:32]


def decisive(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A config, or a section of one, without the keys that only say how fast to work."""
    return {
        key: decisive(value) if isinstance(value, Mapping) else value
        for key, value in settings.items()
        if key not in _OPERATIONAL
    }


def _plain(value: object) -> object:
    if is_dataclass(value):
        return {type(value).__name__: {field.name: getattr(value, field.name) for field in fields(value)}}
    if isinstance(value, bytes):
        return {"sha256": hashlib.sha256(value).hexdigest()}
    if isinstance(value, np.ndarray):
        return [value.shape, value.dtype.str, value.tobytes()]
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"A {type(value).__name__} cannot be part of a cache key. Run with --no-cache.")
