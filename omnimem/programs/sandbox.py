"""Start a sandboxed process, call it within a time limit, and end it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from omnimem.base.errors import ConfigError
from omnimem.programs.interface import Limits, ProgramError, ToolError

Tool = Callable[[str, list[Any], dict[str, Any]], Any]

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from omnimem.programs.sandboxed import serve; serve(int(sys.argv[1]))"
_MESSAGE_BYTES = 4 << 20
_START_SECONDS = 120.0
_NEEDS = "Programs are not run without one. It needs Linux with seccomp, and libseccomp (Debian: libseccomp2)."

_parent = ThreadPoolExecutor(1, "sandboxes")  # a sandbox dies with the thread that started it


class _Message(BaseModel):
    result: Any = None
    log: list[str] = []
    error: str | None = None
    unavailable: str | None = None
    tool: str | None = None
    arguments: list[Any] = []
    options: dict[str, Any] = {}


class Sandbox:
    """It is stopped between calls, and while the toolkit works. Any failure ends it."""

    def __init__(self, limits: Limits) -> None:
        if sys.platform != "linux":
            raise ConfigError(f"There is no sandbox on {sys.platform}. {_NEEDS}")
        self.log: list[str] = []
        self._limits, self._unread, self._seconds_left = limits, b"", _START_SECONDS
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = _parent.submit(_start, theirs, limits.memory_bytes).result()
        self.close = weakref.finalize(self, _end, self._process, self._channel)
        try:
            problem = self._exchange(b"").unavailable
        except ProgramError as error:
            problem = str(error)
        if problem:
            self.close()
            raise ConfigError(f"No sandbox is available here ({problem}). {_NEEDS}")

    def call(self, name: str, arguments: list[Any], tool: Tool) -> Any:
        self._seconds_left = self._limits.seconds
        try:
            message = self._exchange(_line([name, arguments]))
            while message.tool is not None:
                try:
                    reply = [tool(message.tool, message.arguments, message.options), None]
                except ToolError as refusal:
                    reply = [None, str(refusal)]
                message = self._exchange(_line(reply))
            if message.error is not None:
                raise ProgramError(message.error[:1000])
        except BaseException:
            self.close()
            raise
        self.log = [line[:300] for line in message.log[:20]]
        return message.result

    def _exchange(self, sent: bytes) -> _Message:
        until = time.monotonic() + self._seconds_left
        self._process.send_signal(signal.SIGCONT)
        try:
            self._wait_until(until)
            self._channel.sendall(sent)
            while b"\n" not in self._unread:
                self._wait_until(until)
                if not (chunk := self._channel.recv(1 << 18)):
                    raise ConnectionError
                if len(self._unread) + len(chunk) > _MESSAGE_BYTES:
                    raise ProgramError(f"it sent over {_MESSAGE_BYTES >> 20} MB of output at once")
                self._unread += chunk
            line, _, self._unread = self._unread.partition(b"\n")
            return _Message.model_validate_json(line)
        except TimeoutError:
            raise ProgramError(f"it took more than its time of {self._limits.seconds:g} s") from None
        except (OSError, ValidationError) as error:
            raise ProgramError("it crashed, or sent what is not JSON") from error
        finally:
            self._process.send_signal(signal.SIGSTOP)
            self._seconds_left = until - time.monotonic()

    def _wait_until(self, until: float) -> None:
        if (left := until - time.monotonic()) <= 0:
            raise TimeoutError
        self._channel.settimeout(left)


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _start(channel: socket.socket, memory_bytes: int) -> subprocess.Popen[bytes]:
    needed = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    return subprocess.Popen(
        [sys.executable, "-s", "-c", _BOOT, str(memory_bytes), *(str(Path(one).absolute()) for one in sys.path)],
        stdin=channel.fileno(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PYTHONHASHSEED": "0", **needed},
        start_new_session=True,
    )


def _end(process: subprocess.Popen[bytes], channel: socket.socket) -> None:
    process.kill()
    process.wait()
    channel.close()
