"""What both servers need of the system: a socket, a thread, the signals that stop them, and private files."""

import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from omnimem.base.disk import writing_in
from omnimem.base.errors import ConfigError
from omnimem.server.guards import is_loopback
from omnimem.server.keys import Keys

_GRACE_SECONDS = 30
_POLL_SECONDS = 0.1
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def listen(host: str, port: int, keys: Keys) -> socket.socket:
    if not (keys or is_loopback(host)):
        raise ConfigError(
            f"Listening on {host!r} would open the memory to the network. Set $OMNIMEM_KEY or give --keys first."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}:{port} ({error.strerror}). Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or every small reply waits 40 ms
    return listener


@contextmanager
def in_thread(app: ASGIApp, listener: socket.socket) -> Iterator[threading.Thread]:
    """Serves the app, and gives its thread. Leaving lets the requests under way finish."""
    options = uvicorn.Config(
        app, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
    )
    server = uvicorn.Server(options)
    (thread := threading.Thread(target=server.run, args=[[listener]])).start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join()


def url_of(listener: socket.socket) -> str:
    """As this machine reaches it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def stoppable() -> Iterator[Callable[[threading.Thread], None]]:
    """Turns the signals that end a process into an orderly stop. Only a second Ctrl-C interrupts that.

    Gives a function that waits until a thread ends or a signal comes.
    """
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    def wait_for(thread: threading.Thread) -> None:
        while thread.is_alive() and not received:
            thread.join(_POLL_SECONDS)

    heeded = [one for one in _SIGNALS if signal.getsignal(one) != signal.SIG_IGN]  # `nohup` ignores a hang-up
    earlier = {one: signal.signal(one, note) for one in heeded}
    try:
        yield wait_for
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def private_file(path: Path, text: str) -> Iterator[Path]:
    """Keeps a file until the end. It is new and its owner's alone, whatever was at the path or has that open."""
    with writing_in(path.parent):
        descriptor, aside = tempfile.mkstemp(".partial", path.name, path.parent)
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
            Path(aside).replace(path)
        finally:
            Path(aside).unlink(missing_ok=True)
    try:
        yield path
    finally:
        with suppress(FileNotFoundError):  # a later server has taken it over, and ended
            if path.read_text("utf-8") == text:
                path.unlink()
