"""All that runs in the sandboxed process. It answers calls, a line of JSON each; our side trusts nothing it says."""

import base64
import ctypes
import dataclasses
import errno
import io
import json
import linecache
import os
import signal
import sys
import traceback
import types
import typing
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from omnimem.programs import pickling
from omnimem.programs.interface import IMPORTS, INSTRUCTIONS, SETTINGS

Ask = Callable[..., Any]

_FILE = "program.py"
_IMPORTED_LATE = ("_strptime", "unicodedata", "encodings.ascii", "encodings.latin_1", "encodings.unicode_escape")
_KINDS: dict[object, str] = {str: "text", int: "integer", float: "number", bool: "flag"}
_KINDS |= {list[str]: "texts", typing.List[str]: "texts", str | None: "optional text"}  # noqa: UP006
_SYSTEM_CALLS = (
    *("read", "write", "exit", "exit_group", "rt_sigreturn", "rt_sigprocmask", "restart_syscall", "futex"),
    *("brk", "mmap", "mremap", "munmap", "mprotect", "madvise"),
    *("clock_gettime", "gettimeofday", "clock_nanosleep", "getrandom", "getpid"),
)
_PR_SET_PDEATHSIG = 1
_COLLECTION_CALLS = ("add", "upsert", "update", "query", "get", "delete", "count")
_PIECE_BYTES = 2 << 20
_LOG_LINES, _LOG_CHARACTERS = 20, 300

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
        self.toolkit = Toolkit(_ask)
        self._module: Any = types.ModuleType("program")
        self._base: Any = None
        self._pickled = io.BytesIO()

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
        constants = {name: getattr(self._module, name, SETTINGS.get(name)) for name in (*INSTRUCTIONS, *SETTINGS)}
        return {"item": _fields(self._module.KnowledgeItem), "query": _fields(self._module.Query), **constants}

    def save(self) -> str | None:
        """Return why the state cannot be saved, or else have it ready for `saved`."""
        try:
            self._pickled = io.BytesIO(pickling.dumps((self.toolkit, self._base), self._module))
        except Exception as error:  # noqa: BLE001 - our side logs it
            return _explained(error)
        return None

    def saved(self) -> str:
        """Return the next piece, or nothing after the last."""
        if not (piece := self._pickled.read(_PIECE_BYTES)):
            self._pickled.close()
        return base64.b64encode(piece).decode()

    def restore(self, state: str) -> None:
        self.toolkit, self._base = pickling.loads(base64.b64decode(state), self._module)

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


def lock(memory_bytes: int) -> None:
    """Take from this process, for good, everything but its memory and the channel to its parent.

    The filter alone leaves no way to open a file or a socket. Landlock, if the kernel has it, is a second wall.
    """
    import resource

    import pyseccomp
    from py_landlock import Landlock, LandlockDisabledError, LandlockNotAvailableError

    os.environ.clear()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for kind, limit in ((resource.RLIMIT_AS, memory_bytes), (resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, 0)):
        resource.setrlimit(kind, (limit, limit))
    calls = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    for name in _SYSTEM_CALLS:
        calls.add_rule(pyseccomp.ALLOW, name)
    try:
        Landlock(strict=False).apply()
    except (LandlockNotAvailableError, LandlockDisabledError):
        pass
    finally:
        calls.load()


class Logger:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def debug(self, message: object, *more: object) -> None:
        self.lines = [*self.lines[1 - _LOG_LINES :], " ".join(map(str, (message, *more)))[:_LOG_CHARACTERS]]

    info = warning = error = debug


class Collection:
    def __init__(self, ask: Ask, name: str) -> None:
        self.name = name
        for call in _COLLECTION_CALLS:
            setattr(self, call, partial(ask, "collection", name, call))


class Chroma:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def get_or_create_collection(self, name: str, metadata: dict[str, Any] | None = None, **_: object) -> Collection:
        self._ask("open_collection", name, (metadata or {}).get("hnsw:space", "l2"))
        return Collection(self._ask, name)

    create_collection = get_collection = get_or_create_collection

    def delete_collection(self, name: str) -> None:
        self._ask("drop_collection", name)


class Toolkit:
    """What a program is built with. Except for SQLite and the log, each call is a request to our side."""

    def __init__(self, ask: Ask) -> None:
        self.db = pickling.database()
        self.chroma = Chroma(ask)
        self.logger = Logger()
        self.visual_search = partial(ask, "search", "visual")
        self.sound_search = partial(ask, "search", "sound")
        self.keyword_search = partial(ask, "search", "keyword")
        self.recall = partial(ask, "search", "recall")
        self.facts = partial(ask, "facts")
        self.profile = partial(ask, "profile")
        self.context = partial(ask, "context")
        self._ask = ask

    def llm_completion(self, messages: list[dict[str, str]], **_: object) -> str:
        return str(self._ask("complete", messages))
