"""The reader's calls. They are plain text, so that every model and back end can make them."""

import ast
import re
from dataclasses import dataclass

_SIGNATURES = {"calculate": (str,), "look": (int, str), "search": (str,)}
_CALL = re.compile(rf"[`\s]*(?P<call>(?P<name>{'|'.join(_SIGNATURES)})(?P<arguments>\(.{{1,500}}\)))[`\s.\[\]\d]*")


@dataclass(frozen=True)
class Call:
    """`number` names a piece of evidence. `request` is empty if the arguments were not understood."""

    written: str
    name: str
    request: str = ""
    number: int = 0


def call_in(reply: str) -> Call | None:
    """Return the call that makes up a whole reply, if one does."""
    if not (found := _CALL.fullmatch(reply)):
        return None
    try:
        arguments = ast.literal_eval(f"[{found['arguments'][1:-1]}]")
    except (SyntaxError, ValueError, TypeError):
        arguments = []
    if tuple(map(type, arguments)) != _SIGNATURES[found["name"]]:
        return Call(found["call"], found["name"], found["arguments"][1:-1] * (found["name"] != "look"))
    return Call(found["call"], found["name"], arguments[-1], *arguments[:-1])
