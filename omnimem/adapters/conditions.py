"""LangGraph's filters on values."""

import operator
from collections.abc import Mapping
from typing import Any

from omnimem.base.errors import InputError

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def satisfies(value: Any, wanted: Any) -> bool:
    """A mapping holds operators, or conditions on some of the value's fields. A list is matched item by item."""
    if isinstance(wanted, Mapping):
        if any(name.startswith("$") for name in wanted):
            return all(_holds(value, name, operand) for name, operand in wanted.items())
        return isinstance(value, Mapping) and all(satisfies(value.get(name), part) for name, part in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(satisfies, value, wanted))
    return bool(value == wanted)


def _holds(value: Any, name: str, operand: Any) -> bool:
    """Numbers are ordered as numbers, and other strings, such as ISO dates, as strings. The rest has no order."""
    if name in _EQUALITIES:
        return bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERS:
        raise InputError(f"{name!r} is not an operator. Use one of {', '.join([*_EQUALITIES, *_ORDERS])}.")
    try:
        return bool(_ORDERS[name](float(value), float(operand)))
    except (TypeError, ValueError):
        return isinstance(value, str) and isinstance(operand, str) and bool(_ORDERS[name](value, operand))
