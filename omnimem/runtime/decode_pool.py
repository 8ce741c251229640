"""Decode in other processes, ahead of the model, through a bounded queue.

Workers are plain subprocesses, so nothing is forked and the caller's script is never imported
again. A decoder that hangs or crashes takes only its own process and file with it.
"""

import math
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import Any

from omnimem.base.errors import MediaError, OmnimemError
from omnimem.runtime.decode_worker import PIPE_BYTES, End, Job

_QUEUED_PER_WORKER = 16
_MOST_JOBS_AT_ONCE = 32
_START_SECONDS = 120.0
_POLL_SECONDS = 0.1
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from omnimem.runtime.decode_worker import serve; serve()"


class DecodePool:
    """Starts workers when there is work, and keeps them for the next."""

    def __init__(self, workers: int | None = None, deadline: float = 120.0) -> None:
        self._size = workers or min(16, max(2, (os.cpu_count() or 2) - 2))
        self._deadline = deadline
        self._idle: list[_Worker] = []
        self._lock = threading.Lock()

    def stream(self, jobs: Sequence[Job], ahead: int = 0) -> Generator[tuple[int, Any]]:
        """Yield each item with its job's index. A job's items come in order, and then an `End`.

        At least `ahead` items may wait to be taken, so that a model's next batch is decoded while it runs.
        """
        workers = [self._hire() for _ in range(min(self._size, len(jobs)))]
        run = _Run(jobs, workers, self._deadline, max(ahead, _QUEUED_PER_WORKER * len(workers)))
        try:
            yield from run.results()
        finally:
            run.stop()
            with self._lock:
                self._idle += workers

    def collect(self, jobs: Sequence[Job]) -> list[list[Any] | MediaError]:
        """Each job's items, or its error. For jobs whose output is small."""
        items: list[list[Any]] = [[] for _ in jobs]
        errors: dict[int, MediaError] = {}
        for index, item in self.stream(jobs):
            if not isinstance(item, End):
                items[index].append(item)
            elif isinstance(item.error, MediaError):
                errors[index] = item.error
        return [errors.get(index, found) for index, found in enumerate(items)]

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().stop()

    def _hire(self) -> "_Worker":
        with self._lock:
            return self._idle.pop() if self._idle else _Worker()


class _Run:
    """A thread per worker moves its items to the queue; the consumer watches the deadlines."""

    def __init__(self, jobs: Sequence[Job], workers: Sequence["_Worker"], deadline: float, room: int) -> None:
        self._jobs = deque(enumerate(jobs))
        self._open = len(jobs)
        self._workers = workers
        self._deadline = deadline
        self._queue: queue.Queue[tuple[int, list[Any]]] = queue.Queue(room)
        self._taking = threading.Lock()
        self._stopped = threading.Event()
        self._threads = [threading.Thread(target=self._feed, args=[one], daemon=True) for one in workers]
        for thread in self._threads:
            thread.start()

    def results(self) -> Iterator[tuple[int, Any]]:
        checked = time.monotonic()
        while self._open:
            if time.monotonic() - checked >= _POLL_SECONDS:
                checked = time.monotonic()
                for worker in self._workers:
                    worker.kill_if_overdue()
            try:
                index, items = self._queue.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            for item in items:
                if isinstance(item, Exception):
                    raise item
                if isinstance(item, End):
                    if item.error and not isinstance(item.error, MediaError):
                        raise item.error
                    self._open -= 1
                yield index, item

    def stop(self) -> None:
        self._stopped.set()
        for thread, worker in zip(self._threads, self._workers, strict=True):
            while thread.is_alive():
                if self._open:
                    worker.kill()
                thread.join(_POLL_SECONDS)
            if self._open:
                worker.stop()

    def _feed(self, worker: "_Worker") -> None:
        try:
            while share := self._take():
                while share and not self._stopped.is_set():
                    for index, items in worker.run(share, self._deadline):
                        self._put(index, items)
        except Exception as error:  # noqa: BLE001 - raised again by the consumer
            self._put(-1, [error])

    def _take(self) -> deque[tuple[int, Job]]:
        """Several jobs spare a worker the wait between them. Fewer are taken near the end, to finish together."""
        with self._taking:
            count = min(_MOST_JOBS_AT_ONCE, math.ceil(len(self._jobs) / (4 * len(self._workers))))
            return deque(self._jobs.popleft() for _ in range(0 if self._stopped.is_set() else count))

    def _put(self, index: int, items: list[Any]) -> None:
        while not self._stopped.is_set():
            with suppress(queue.Full):
                return self._queue.put((index, items), timeout=_POLL_SECONDS)
        return None


class _Worker:
    """One process, replaced when it has died."""

    def __init__(self) -> None:
        self._process: Any = None
        self._due: float | None = None
        self._overdue = False
        self.stop: Any = lambda: None

    def run(self, share: deque[tuple[int, Job]], deadline: float) -> Iterator[tuple[int, list[Any]]]:
        """Yield the jobs' items, and remove each job as it ends. If one ends the process, those after it are left."""
        if self._process is None or self._process.poll() is not None:
            self._start()
        try:
            pickle.dump([job for _, job in share], self._process.stdin)
            self._process.stdin.flush()
            while share:
                if items := self._receive(deadline):
                    yield (share.popleft() if isinstance(items[-1], End) else share[0])[0], items
        except (EOFError, OSError, pickle.UnpicklingError):
            self.stop()
            fate = f"made no progress for {deadline:g} s" if self._overdue else "crashed"
            yield share.popleft()[0], [End(MediaError(f"its decoder {fate}"))]

    def kill_if_overdue(self) -> None:
        due = self._due
        if due is not None and time.monotonic() > due:
            self._overdue = True
            self.kill()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()

    def _start(self) -> None:
        self.stop()
        self._overdue = False
        command = [sys.executable, "-W", "ignore", "-c", _BOOT, *map(str, sys.path)]
        one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=one_thread, bufsize=PIPE_BYTES
        )
        self.stop = weakref.finalize(self, _reap, self._process)
        try:
            self._receive(_START_SECONDS)
        except EOFError as error:
            raise OmnimemError(
                f"A decoding worker did not start with {sys.executable}. Run `omnimem doctor` to see why."
            ) from error

    def _receive(self, deadline: float) -> Any:
        """The clock runs only while we wait for the worker, never while it waits for the model."""
        self._due = time.monotonic() + deadline
        try:
            return pickle.load(self._process.stdout)
        finally:
            self._due = None


def _reap(process: Any) -> None:
    process.kill()
    process.wait()
    process.stdout.close()
    with suppress(BrokenPipeError):  # a job that the dead worker never read
        process.stdin.close()
