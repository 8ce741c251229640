"""Take an address to listen on, and answer there."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from omnimem.base.errors import ConfigError
from omnimem.server.access import check_address
from omnimem.server.keys import Keys

_LAST_REQUESTS_SECONDS = 30


def listen(host: str, port: int, keys: Keys) -> socket.socket:
    check_address(host, keys)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}:{port} ({error.strerror}). Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or every small reply waits 40 ms
    return listener


@contextmanager
def answering(app: ASGIApp, listener: socket.socket) -> Iterator[threading.Thread]:
    """The thread that serves. Leaving lets the requests under way finish."""
    options = uvicorn.Config(
        app, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS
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
