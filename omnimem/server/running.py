"""Listen on an address, and leave word of it in the store for the command line."""

import json
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

import uvicorn

from omnimem.disk import ANNOUNCEMENT, PRIVATE_FILE, writing_in
from omnimem.memory import Memory
from omnimem.server.access import Keys
from omnimem.server.app import build
from omnimem.server.listening import listen, url_of
from omnimem.server.service import Service
from omnimem.server.sources import Allowed

_LAST_REQUESTS_SECONDS = 30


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
    with (
        listen(settings.host, settings.port, settings.keys) as listener,
        closing(Service(memory, settings.allowed, settings.consolidating)) as service,
    ):
        app = build(service, settings.keys, settings.allowed.max_bytes, settings.max_queue)
        options = uvicorn.Config(
            app, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS
        )
        server = uvicorn.Server(options)
        threads = [threading.Thread(target=server.run, args=[[listener]]), threading.Thread(target=service.warm_up)]
        url = url_of(listener)
        with _announced(memory, url, service.instance):
            for thread in threads:
                thread.start()
            try:
                yield url, threads[0]
            finally:
                server.should_exit = True
                for thread in threads:
                    thread.join()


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
