"""Listen on an address, and leave word of it in the store for the command line."""

import json
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

import uvicorn

from omnimem.disk import ANNOUNCEMENT, PRIVATE_FILE, writing_in
from omnimem.errors import ConfigError
from omnimem.memory import Memory
from omnimem.server.access import Keys, check_address
from omnimem.server.app import build
from omnimem.server.service import Service
from omnimem.server.sources import Allowed

_LAST_REQUESTS_SECONDS = 30

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 0
    keys: Keys = field(default_factory=lambda: Keys({}))
    allowed: Allowed = field(default_factory=Allowed)
    max_queue: int = 256
    consolidating: bool = True


@contextmanager
def serving(memory: Memory, settings: Settings) -> Iterator[tuple[str, threading.Thread]]:
    """The server's address, and the thread that it runs in. Leaving lets the requests under way finish."""
    with _listen(settings) as listener, closing(Service(memory, settings.allowed, settings.consolidating)) as service:
        app = build(service, settings.keys, settings.allowed.max_bytes, settings.max_queue)
        options = uvicorn.Config(
            app, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS
        )
        server = uvicorn.Server(options)
        threads = [threading.Thread(target=server.run, args=[[listener]]), threading.Thread(target=service.warm_up)]
        url = _url(listener)
        with _announced(memory, url, service.instance):
            for thread in threads:
                thread.start()
            try:
                yield url, threads[0]
            finally:
                server.should_exit = True
                for thread in threads:
                    thread.join()


def _listen(settings: Settings) -> socket.socket:
    check_address(settings.host, settings.keys)
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. Change --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or every small reply waits 40 ms
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _announced(memory: Memory, url: str, instance: str) -> Iterator[None]:
    path, text = memory.path / ANNOUNCEMENT, json.dumps({"url": url, "instance": instance})
    with writing_in(memory.path):
        path.touch(PRIVATE_FILE)
        path.write_text(text)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):  # a later server has taken it over, and ended
            if path.read_text() == text:
                path.unlink()
