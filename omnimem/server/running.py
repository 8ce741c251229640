"""Listen on an address, and leave word of it in the store for the command line."""

import json
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from omnimem.base.disk import ANNOUNCEMENT
from omnimem.memory import Memory
from omnimem.server.app import build
from omnimem.server.keys import Keys
from omnimem.server.listening import answering, listen, url_of
from omnimem.server.private_files import left_at
from omnimem.server.service import Service
from omnimem.server.sources import Allowed
from omnimem.server.upkeep import erase_first


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 0
    keys: Keys = field(default_factory=lambda: Keys({}))
    allowed: Allowed = field(default_factory=Allowed)
    max_queue: int = 256
    consolidating: bool = True


@dataclass(frozen=True)
class Running:
    """A server's address, the key that it made, and the thread that it runs in."""

    url: str
    key: str = field(repr=False)
    thread: threading.Thread

    @property
    def link(self) -> str:
        """Opens the page signed in. A browser does not send a fragment."""
        return f"{self.url}/#key={self.key}"


@contextmanager
def serving(memory: Memory, settings: Settings) -> Iterator[Running]:
    """Leaving lets the requests under way finish."""
    with (
        listen(settings.host, settings.port, settings.keys) as listener,
        closing(Service(memory, settings.allowed, settings.consolidating)) as service,
    ):
        app = build(service, settings.keys, settings.allowed.max_bytes, settings.max_queue)
        url = url_of(listener)
        announcement = json.dumps({"url": url, "instance": service.instance, "key": service.key})
        (warming := threading.Thread(target=service.warm_up)).start()
        try:
            # The announcement goes before the port is free.
            with answering(app, listener) as thread, left_at(memory.path / ANNOUNCEMENT, announcement):
                yield Running(url, service.key, thread)
            erase_first(memory)
        finally:
            warming.join()
