"""Results as JSON, the same in every interface."""

import json
from dataclasses import is_dataclass
from datetime import datetime
from typing import Any


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, default=_plain, indent=indent)


def _plain(item: Any) -> Any:
    if is_dataclass(item) and not isinstance(item, type):
        return vars(item)
    return item.isoformat() if isinstance(item, datetime) else str(item)
