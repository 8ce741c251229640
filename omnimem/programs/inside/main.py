"""Load a program and answer our side's calls, a line of JSON each."""

import dataclasses
import json
import linecache
import os
import sys
import traceback
import types
import typing
from importlib import import_module
from typing import Any

from omnimem.programs.inside.jail import lock
from omnimem.programs.inside.kit import Models
from omnimem.programs.interface import IMPORTS, INSTRUCTIONS

_FILE = "program.py"
_IMPORTED_LATE = ("_strptime", "unicodedata", "encodings.ascii", "encodings.latin_1", "encodings.unicode_escape")
_KINDS: dict[object, str] = {str: "text", int: "integer", float: "number", bool: "flag"}
_KINDS |= {list[str]: "texts", typing.List[str]: "texts", str | None: "optional text"}  # noqa: UP006

_channel = os.fdopen(0, "rb")


def serve(memory_bytes: int) -> None:
    for name in (*(name for name in IMPORTS if name != "chromadb"), *_IMPORTED_LATE):
        import_module(name)
    try:
        lock(memory_bytes)
    except Exception as error:  # noqa: BLE001 - our side raises it
        return _send(unavailable=f"{type(error).__name__}: {error}")
    _send(result=None)
    host = _Host()
    for line in _channel:
        call, arguments = json.loads(line)
        try:
            _send(result=getattr(host, call)(*arguments), log=host.toolkit.logger.lines)
        except MemoryError:
            host = _Host()
            _send(error=f"it used more than its {memory_bytes >> 20} MB of memory")
        except BaseException as error:  # noqa: BLE001 - our side raises it
            _send(error=_explained(error))
        host.toolkit.logger.lines = []
    return None


class _Host:
    def __init__(self) -> None:
        self.toolkit = Models(_ask)
        self._module: Any = types.ModuleType("program")
        self._base: Any = None

    def load(self, source: str) -> dict[str, Any]:
        chromadb: Any = types.ModuleType("chromadb")
        chromadb.Client = chromadb.EphemeralClient = lambda *_, **__: self.toolkit.chroma
        sys.modules.update(program=self._module, chromadb=chromadb)
        linecache.cache[_FILE] = len(source), None, source.splitlines(keepends=True), _FILE
        exec(compile(source, _FILE, "exec"), vars(self._module))
        for name in INSTRUCTIONS:
            if not isinstance(getattr(self._module, name, None), str):
                raise TypeError(f"{name} must be defined, as a string")
        self._base = self._module.KnowledgeBase(self.toolkit)
        instructions = {name: getattr(self._module, name) for name in INSTRUCTIONS}
        return {"item": _fields(self._module.KnowledgeItem), "query": _fields(self._module.Query), **instructions}

    def write(self, fields: dict[str, Any], raw_text: str) -> None:
        self._base.write(self._module.KnowledgeItem(**fields), raw_text)

    def read(self, fields: dict[str, Any]) -> str:
        if not isinstance(found := self._base.read(self._module.Query(**fields)), str):
            raise TypeError(f"read must return a string, not {type(found).__name__}")
        return found


def _fields(kind: type) -> list[dict[str, str]]:
    if not dataclasses.is_dataclass(kind):
        raise TypeError(f"{kind.__name__} must be a dataclass")
    hints = typing.get_type_hints(kind)
    for name, hint in hints.items():
        if hint not in _KINDS:
            raise TypeError(f"{kind.__name__}.{name} must be str, int, float, bool, list[str] or str | None")
    return [
        {"name": one.name, "kind": _KINDS[hints[one.name]], "description": str(one.metadata.get("description", ""))}
        for one in dataclasses.fields(kind)
        if one.init
    ]


def _explained(error: BaseException) -> str:
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    lines = [f", at line {line}: {linecache.getline(_FILE, line).strip()}" for file, line in frames if file == _FILE]
    return f"{type(error).__name__}: {str(error)[:500]}{''.join(lines[-1:])}"


def _ask(tool: str, *arguments: object, **options: object) -> Any:
    _send(tool=tool, arguments=arguments, options=options)
    result, refusal = json.loads(_channel.readline())
    if refusal:
        raise RuntimeError(refusal)
    return result


def _send(**message: object) -> None:
    rest = memoryview(json.dumps(message).encode() + b"\n")
    while rest:
        rest = rest[os.write(0, rest) :]
