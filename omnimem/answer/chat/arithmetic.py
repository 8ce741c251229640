"""Sums and differences of numbers and dates, which no language model is trusted with."""

import ast
import operator
import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any

from dateutil.relativedelta import relativedelta

from omnimem.base.times import span

_MAX_CHARACTERS = 400
_OPERAND = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d|today)|[$€£]?(?P<number>\d+(?:,\d{3})*(?:\.\d+)?)(?: ?(?P<unit>day|week|month|year)s?)?"
)
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def calculate(expression: str, today: date) -> str:
    """Return the value of something like `3 * 12.50`, `today - 2024-03-02` or `2024-03-02 + 2 weeks`, or why not."""
    operands: dict[str, Any] = {}

    def named(found: re.Match[str]) -> str:
        operands[name := f"_{len(operands)}"] = _operand(found, today)
        return name

    try:
        if len(expression) > _MAX_CHARACTERS:
            raise ValueError(expression)
        return _worded(_value(ast.parse(_OPERAND.sub(named, expression.strip()), mode="eval").body, operands))
    except (SyntaxError, ValueError, TypeError, ArithmeticError):
        return "That cannot be worked out. Use numbers, dates like 2024-03-02, lengths like 3 days, and + - * /."


def _operand(found: re.Match[str], today: date) -> date | Decimal | relativedelta:
    if found["day"]:
        return today if found["day"] == "today" else date.fromisoformat(found["day"])
    number = found["number"].replace(",", "")
    length: dict[str, Any] = {f"{found['unit']}s": float(number)}
    return relativedelta(**length) if found["unit"] else Decimal(number)


def _value(node: ast.expr, operands: dict[str, Any]) -> Any:
    match node:
        case ast.Name(name) if name in operands:
            return operands[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, operands)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            one, other = _value(left, operands), _value(right, operands)
            value = _OPERATORS[type(sign)](one, other)
            return relativedelta(days=abs(value.days)) if isinstance(one, date) and isinstance(other, date) else value
    raise ValueError(node)


def _worded(value: date | Decimal | relativedelta) -> str:
    if isinstance(value, date):
        return f"{value} ({value:%A})"
    if isinstance(value, relativedelta):
        months = 12 * value.years + value.months
        return f"{months} months{f' and {value.days:g} days' * bool(value.days)}" if months else span(round(value.days))
    return f"{round(value, 4).normalize():f}"
