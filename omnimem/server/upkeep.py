"""Consolidate in the background, once a namespace's writes have paused."""

import logging
import threading
import time

from omnimem.memory import Memory

_PAUSE_SECONDS, _LATEST_SECONDS, _AGEING_SECONDS = 5.0, 300.0, 86_400.0

log = logging.getLogger("omnimem")


class _StoppedError(Exception):
    """Cuts a consolidation short. The next one resumes it."""


class Upkeep:
    """Call `touch` after each write. Every namespace that was touched is also aged once a day."""

    def __init__(self, memory: Memory, pause: float = _PAUSE_SECONDS) -> None:
        self.problems: dict[str, str] = {}
        """Why a namespace's last consolidation failed."""
        self._memory, self._pause = memory, pause
        self._due: dict[str, tuple[float, float]] = {}
        self._changed = threading.Condition()
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)
        self._thread.start()

    def touch(self, namespace: str) -> None:
        """Writes that never pause put it off by five minutes at most."""
        with self._changed:
            now = time.monotonic()
            latest = min(now + _LATEST_SECONDS, self._due.get(namespace, (0.0, float("inf")))[1])
            self._due[namespace] = now + self._pause, latest
            self._changed.notify()

    def close(self) -> None:
        """Waits for the batch that is under way."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while (namespace := self._next()) is not None:
            try:
                self._memory.for_namespace(namespace).consolidate(progress=self._go_on)
                self.problems.pop(namespace, None)
            except _StoppedError:
                return
            except Exception as error:  # noqa: BLE001 - reported, and tried again after the next write
                self.problems[namespace] = str(error)
                log.warning("Consolidating %r failed: %s", namespace, error)

    def _next(self) -> str | None:
        with self._changed:
            while not self._is_stopped:
                now = time.monotonic()
                when, namespace = min(((min(times), name) for name, times in self._due.items()), default=(now + 60, ""))
                if when <= now:
                    self._due[namespace] = now + _AGEING_SECONDS, now + _AGEING_SECONDS
                    return namespace
                self._changed.wait(when - now)
        return None

    def _go_on(self, stage: str, done: int, total: int) -> None:
        if self._is_stopped:
            raise _StoppedError
