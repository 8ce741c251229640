"""Hand a query to a process that has the libraries and models loaded already, and start one if there is none.

It opens the store for one command and closes it before it replies. Each user has one, and one command has it at a
time. Whenever it cannot be had, the command does the work itself.
"""

import logging
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from io import BufferedRWPair
from pathlib import Path
from typing import Any, NamedTuple

from omnimem.base.disk import has_store, store_path
from omnimem.base.errors import ConfigError, OmnimemError
from omnimem.base.types import Answer, Hit
from omnimem.cli.options import MemoryOptions
from omnimem.cli.resident.surroundings import fingerprint, import_paths, private_folder

_VARIABLE, _IDLE_SECONDS = "OMNIMEM_RESIDENT", 300
_GREETING_SECONDS = 10
_OF_ONE_PROCESS = ("/dev/", "/proc/")  # such as /dev/stdin
_BOOT = """import os, sys, time
os.fork() and os._exit(0)
started, sys.path[:] = time.time_ns(), sys.argv[5:]
from omnimem.cli.resident.process import serve
serve(started, *sys.argv[1:5])"""

log = logging.getLogger("omnimem")


class Query(NamedTuple):
    """A call of a method of `Memory`, from a working folder."""

    options: MemoryOptions
    method: str
    arguments: dict[str, Any]
    folder: Path


@dataclass(frozen=True)
class Resident:
    """The methods of `Memory` that query."""

    options: MemoryOptions

    def search(self, **arguments: Any) -> list[Hit]:
        hits: list[Hit] = self._call("search", arguments)
        return hits

    def ask(self, **arguments: Any) -> Answer:
        answer: Answer = self._call("ask", arguments)
        return answer

    def _call(self, method: str, arguments: dict[str, Any]) -> Any:
        store, idle = store_path(self.options.store), _idle_seconds()
        is_private = any(one.startswith(_OF_ONE_PROCESS) for one in [self.options.config or "", *arguments["media"]])
        if idle and os.name == "posix" and has_store(store) and not is_private:
            try:
                with _connected(idle) as stream:
                    if stream:
                        send(stream, Query(replace(self.options, store=store), method, arguments, Path.cwd()))
                        return _reply(stream)
            except (OSError, EOFError, pickle.UnpicklingError, subprocess.CalledProcessError) as error:
                cause = getattr(error, "strerror", None) or "it ended early"
                log.warning("The resident process is not used (%s). Set %s=0 if that recurs.", cause, _VARIABLE)
        with self.options.open() as memory:
            return getattr(memory, method)(**arguments)


def send(stream: BufferedRWPair, message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _idle_seconds() -> int:
    if not (given := os.environ.get(_VARIABLE) or str(_IDLE_SECONDS)).isdecimal():
        raise ConfigError(f"{_VARIABLE} must be a whole number of seconds, such as 60, or 0 for no resident process.")
    return int(given)


def _reply(stream: BufferedRWPair) -> Any:
    """Return the result, after showing what was logged on the way to it."""
    while isinstance(message := pickle.load(stream), logging.LogRecord):
        log.handle(message)
    if isinstance(message, OmnimemError):
        raise message
    return message


@contextmanager
def _connected(idle: int) -> Iterator[BufferedRWPair | None]:
    """Yield a stream to a process like this one. None if there is no safe place for it, or another command has it."""
    import fcntl

    if (folder := private_folder()) is None:
        yield None
        return
    with (folder / "lock").open("a") as lock, ExitStack() as stack:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            stream = None
        else:
            address, own = folder / "socket", fingerprint()
            try:
                stream = _greet(stack, address, own, _GREETING_SECONDS)
            except (OSError, EOFError):  # there is none, or it is stuck, or it was outdated and has ended
                _start(address, own, idle)
                stream = _greet(stack, address, own, None)
        yield stream


def _greet(stack: ExitStack, address: Path, own: str, seconds: float | None) -> BufferedRWPair:
    connection = stack.enter_context(socket.socket(socket.AF_UNIX))
    connection.settimeout(seconds)
    connection.connect(str(address))
    connection.sendall(own.encode())
    if not connection.recv(1):
        raise EOFError
    connection.settimeout(None)
    return stack.enter_context(connection.makefile("rwb"))


def _start(address: Path, own: str, idle: int) -> None:
    """The process gets a socket that already listens, and no other file, terminal or pipe of this one."""
    address.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen()
        arguments = map(str, [listener.fileno(), address, own, idle, *import_paths()])
        subprocess.run(
            [sys.executable, "-P", "-c", _BOOT, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            check=True,
        )
