"""Consolidate in the background, once a namespace's writes have paused."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

from omnimem.base.errors import OmnimemError
from omnimem.memory import Memory

_PAUSE_SECONDS, _LOOK_SECONDS, _LATEST_SECONDS, _AGEING_SECONDS = 5.0, 60.0, 300.0, 86_400.0
_FIRST_SECONDS = 30.0
_SAMPLE = "It rains."

log = logging.getLogger("omnimem")


class _StoppedError(Exception):
    """Cuts a consolidation short. The next one resumes it."""


class Consolidator:
    """Call `touch` after each write. Every namespace that was touched is also aged once a day.

    Other processes' writes show in the sizes of the `watched` namespaces, which are looked at every minute.
    """

    def __init__(self, memory: Memory, watched: Callable[[], Iterable[str]], pause: float = _PAUSE_SECONDS) -> None:
        self.problems: dict[str, str] = {}
        """Why a namespace's last consolidation failed."""
        self.busy_with: str | None = None
        self._memory, self._watched, self._pause = memory, watched, pause
        self._sizes: dict[str, int] = {}
        self._due: dict[str, tuple[float, float]] = {}
        """When the pause after a namespace's last write ends, and when it is due even without a pause."""
        self._changed = threading.Condition()
        self._is_stopped = self._has_models = False
        self._thread = threading.Thread(target=self._run, name="consolidator", daemon=True)
        self._thread.start()

    def touch(self, namespace: str) -> None:
        """Schedules a consolidation. Writes that never pause put it off by five minutes at most.

        A namespace's first is put off less, so that a busy server has loaded its models soon after its start.
        """
        with self._changed:
            now = time.monotonic()
            longest = _LATEST_SECONDS if namespace in self._sizes else _FIRST_SECONDS
            latest = min(now + longest, self._due.get(namespace, (0.0, float("inf")))[1])
            self._due[namespace] = now + self._pause, latest
            self._changed.notify()

    def close(self) -> None:
        """Waits for the batch that is under way."""
        with self._changed:
            self._is_stopped = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_stopped:
            next_look = time.monotonic() + _LOOK_SECONDS
            while (namespace := self._next_due(next_look)) is not None:
                self.busy_with = namespace
                self._consolidate(namespace)
                self.busy_with = None
            if not self._is_stopped:
                self._find_outside_writes()

    def _next_due(self, until: float) -> str | None:
        """Waits for a namespace to fall due. None if that time comes first, or the stop."""
        with self._changed:
            while not self._is_stopped and (now := time.monotonic()) < until:
                when, namespace = min(((min(times), name) for name, times in self._due.items()), default=(until, ""))
                if when <= now:
                    self._due[namespace] = now + _AGEING_SECONDS, now + _AGEING_SECONDS
                    return namespace
                self._changed.wait(min(when, until) - now)
        return None

    def _consolidate(self, namespace: str) -> None:
        try:
            self._sizes[namespace] = len(memory := self._memory.for_namespace(namespace))
            if not self._has_models and memory.workspace.tables.knowledge.due():
                self._load_models()
            memory.consolidate(progress=self._raise_if_stopped)
            self.problems.pop(namespace, None)
        except _StoppedError:
            return
        except Exception as error:  # noqa: BLE001 - reported, and tried again after the next write
            self.problems[namespace] = str(error)
            log.warning("Consolidating %r failed: %s", namespace, error)

    def _load_models(self) -> None:
        """The first turn loads the reader. These two would add their memory only minutes later, on a busy server."""
        models, self._has_models = self._memory.workspace.models, True
        try:
            if models.enabled("entities"):
                models.entities.find([_SAMPLE])
            if models.enabled("entailment"):
                models.entailment.score([(_SAMPLE, _SAMPLE)])
        except OmnimemError as error:
            log.warning("Consolidation is not ready. %s", error)

    def _find_outside_writes(self) -> None:
        try:
            for namespace in self._watched():
                if len(self._memory.for_namespace(namespace)) != self._sizes.get(namespace, 0):
                    self.touch(namespace)
        except OmnimemError as error:
            log.warning("Cannot look for other processes' writes: %s", error)

    def _raise_if_stopped(self, stage: str, done: int, total: int) -> None:
        if self._is_stopped:
            raise _StoppedError
