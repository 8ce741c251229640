"""Erase the bytes of what was forgotten: soon, many turns at once, and before the store is closed."""

import atexit
import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from omnimem.base.errors import StoreError
from omnimem.base.storage import Store

PAUSE_SECONDS, LATEST_SECONDS = 15.0, 40.0
_PROGRAM = "import sys, omnimem; omnimem.Memory(sys.argv[1]).close()"

log = logging.getLogger("omnimem")


class Eraser:
    """Erases once forgetting has paused, or has gone on for long. It begins with what a killed process left."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed = threading.Condition()
        self._span: tuple[float, float] | None = None
        """When the first and the last turn that wait to be erased were forgotten."""
        self._is_closed = False
        self._thread: threading.Thread | None = None
        self._try()

    @contextmanager
    def afterwards(self) -> Iterator[None]:
        """Forget within this."""
        try:
            yield
        finally:
            self._schedule()

    def close(self) -> None:
        atexit.unregister(self._at_exit)
        if self._stop():
            self._store.erase_forgotten()

    def _at_exit(self) -> None:
        """LanceDB needs thread pools, which Python has shut down by now. So another process does the work."""
        if self._stop() and self._span and self._store.path.exists():
            subprocess.run([sys.executable, "-P", "-c", _PROGRAM, self._store.path], check=True)

    def _stop(self) -> bool:
        """Returns whether anything was ever forgotten here."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()
        return self._thread is not None

    def _schedule(self) -> None:
        with self._changed:
            now = time.monotonic()
            self._span = self._span[0] if self._span else now, now
            if self._thread is None and not self._is_closed:
                self._thread = threading.Thread(target=self._run, name="eraser", daemon=True)
                self._thread.start()
                atexit.register(self._at_exit)
            self._changed.notify()

    def _run(self) -> None:
        while self._wait():
            if not self._try():
                self._schedule()

    def _wait(self) -> bool:
        """Returns True when erasing is due, and False when closed."""
        with self._changed:
            while not self._is_closed:
                due = self._span and min(self._span[0] + LATEST_SECONDS, self._span[1] + PAUSE_SECONDS)
                if due and due <= time.monotonic():
                    self._span = None
                    return True
                self._changed.wait(due - time.monotonic() if due else None)
        return False

    def _try(self) -> bool:
        """A failure, such as a full disk, must not keep the store from being used."""
        try:
            self._store.erase_forgotten()
        except StoreError as error:
            log.warning("What was forgotten is not yet erased from the disk, and that will be tried again. %s", error)
            return False
        return True
