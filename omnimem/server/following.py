"""The folders that the server follows, each in a thread. The store remembers them for the next start."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from omnimem.base.errors import NotFoundError, OmnimemError
from omnimem.base.types import Describe, Failure
from omnimem.ingest.watching import checked_folders, watch
from omnimem.memory import Memory
from omnimem.server.jobs import Pace
from omnimem.server.keys import RefusedError
from omnimem.server.sources import Allowed

_SETTING = "followed"
_MAX_FOLDERS = 64  # each takes one of the 128 inotify instances that Linux gives a user

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Followed:
    """A folder that is followed `by_operator` was named with --follow, and need not be an allowed one."""

    namespace: str
    path: str
    describe: Describe | None = None
    date_order: str | None = None
    by_operator: bool = False


@dataclass
class FolderStatus:
    """`problems` are those of the latest round of changes, or why the folder is not being followed.

    A round that is under way has a `stage`, as a job has. `changes` counts the records added, updated and removed.
    """

    namespace: str
    path: str
    state: Literal["indexing", "following", "stopped"]
    problems: list[str]
    changes: int = 0
    stage: str = ""
    done: int = 0
    total: int = 0
    seconds_left: float | None = None


class Following:
    """`changed` is told of each namespace that was written to."""

    def __init__(self, memory: Memory, allowed: Allowed, changed: Callable[[str], None]) -> None:
        self._memory, self._allowed, self._changed = memory, allowed, changed
        self._store = memory.workspace.tables.store
        self._lock = threading.Lock()
        self._running: dict[tuple[str, str], tuple[FolderStatus, threading.Event, threading.Thread]] = {}
        for one in self._remembered():
            self._start(one)

    def follow(self, folder: Followed) -> FolderStatus:
        """Follows a folder, afresh if it was followed already. Only then may it be on a disk that is away."""
        key = folder.namespace, folder.path
        with self._lock:
            if key not in self._running:
                checked_folders([Path(folder.path)])
                if len(self._running) >= _MAX_FOLDERS:
                    raise RefusedError(f"{_MAX_FOLDERS} folders are followed already. Follow one that holds several.")
            self._remember(key, folder)
            self._stop(key)
            return replace(self._start(folder))

    def unfollow(self, namespace: str, path: str) -> None:
        with self._lock:
            if (namespace, path) not in self._running:
                raise NotFoundError(
                    f"The namespace {namespace!r} does not follow {path!r}. GET /v1/folders lists those."
                )
            self._remember((namespace, path), None)
            self._stop((namespace, path))

    def of(self, namespace: str) -> list[FolderStatus]:
        return [replace(status) for status, _, _ in [*self._running.values()] if status.namespace == namespace]

    def close(self) -> None:
        """Waits for the batches that are under way."""
        with self._lock:
            self._stop(*self._running)

    def _remembered(self) -> list[Followed]:
        return [Followed(**fields) for fields in self._store.setting(_SETTING) or ()]

    def _remember(self, key: tuple[str, str], folder: Followed | None) -> None:
        with self._store.transaction():
            kept = [one for one in self._remembered() if (one.namespace, one.path) != key]
            self._store.set_setting(_SETTING, [asdict(one) for one in (*kept, folder) if one])

    def _start(self, folder: Followed) -> FolderStatus:
        status, stop = FolderStatus(folder.namespace, folder.path, "indexing", []), threading.Event()
        thread = threading.Thread(target=self._run, args=(folder, status, stop), name="follower", daemon=True)
        self._running[folder.namespace, folder.path] = status, stop, thread
        thread.start()
        return status

    def _stop(self, *keys: tuple[str, str]) -> None:
        stopped = [self._running.pop(key) for key in keys if key in self._running]
        for _, stop, _ in stopped:
            stop.set()
        for _, _, thread in stopped:
            thread.join()

    def _run(self, folder: Followed, status: FolderStatus, stop: threading.Event) -> None:
        """The folder may be on a disk that is away. It is checked again, since what is allowed may have changed."""
        memory, root = self._memory.for_namespace(folder.namespace), Path(folder.path)
        pace = Pace()

        def progress(stage: str, done: int, total: int) -> None:
            status.stage, status.done, status.total = stage, done, total
            status.seconds_left = pace.seconds_left(stage, done, total)

        try:
            if not folder.by_operator:
                self._allowed.path(root)
            with nullcontext() if folder.by_operator else self._allowed.reading(root):
                for report in watch(
                    lambda: memory.workspace, [root], folder.describe, folder.date_order, progress, stop
                ):
                    failed = [_told(one) for one in report.failed if not one.id]
                    status.state, status.problems = "following", [*report.warnings, *failed]
                    status.changes += report.added + report.updated + len(report.removed)
                    progress("", 0, 0)
                    self._changed(folder.namespace)
        except Exception as error:
            log.warning("%s is not being followed. %s", root, error, exc_info=not isinstance(error, OmnimemError))
            status.state, status.problems = "stopped", [str(error)]
            progress("", 0, 0)


def _told(failure: Failure) -> str:
    return failure.reason if failure.source in failure.reason else f"{failure.source}: {failure.reason}"
