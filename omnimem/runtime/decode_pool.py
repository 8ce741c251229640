"""Decode in other processes, ahead of the model, through a bounded queue.

Workers are plain subprocesses, so nothing is forked and the caller's script is never imported
again. A decoder that hangs or crashes takes only its own process and file with it.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import Any

from omnimem.base.errors import ConfigError, MediaError, OmnimemError
from omnimem.runtime.decode_worker import End, Job

_QUEUED_PER_WORKER = 16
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

    def stream(self, jobs: Sequence[Job]) -> Generator[tuple[int, Any]]:
        """Yield each item with its job's index. A job's items come in order, and then an `End`."""
        workers = [self._hire() for _ in range(min(self._size, len(jobs)))]
        run = _Run(jobs, workers, self._deadline)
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

    def __init__(self, jobs: Sequence[Job], workers: Sequence["_Worker"], deadline: float) -> None:
        self._jobs = list(enumerate(jobs))[::-1]
        self._open = len(jobs)
        self._workers = workers
        self._deadline = deadline
        self._queue: queue.Queue[tuple[int, Any]] = queue.Queue(_QUEUED_PER_WORKER * len(workers))
        self._taking = threading.Lock()
        self._stopped = threading.Event()
        self._threads = [threading.Thread(target=self._feed, args=[one], daemon=True) for one in workers]
        for thread in self._threads:
            thread.start()

    def results(self) -> Iterator[tuple[int, Any]]:
        while self._open:
            for worker in self._workers:
                worker.kill_if_overdue()
            try:
                index, item = self._queue.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(item, Exception):
                raise item
            if isinstance(item, End):
                if isinstance(item.error, ConfigError):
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
            while task := self._take():
                for item in worker.run(task[1], self._deadline):
                    self._put(task[0], item)
        except Exception as error:  # noqa: BLE001 - raised again by the consumer
            self._put(-1, error)

    def _take(self) -> tuple[int, Job] | None:
        with self._taking:
            return self._jobs.pop() if self._jobs and not self._stopped.is_set() else None

    def _put(self, index: int, item: Any) -> None:
        while not self._stopped.is_set():
            with suppress(queue.Full):
                return self._queue.put((index, item), timeout=_POLL_SECONDS)
        return None


class _Worker:
    """One process, replaced when it has died."""

    def __init__(self) -> None:
        self._process: Any = None
        self._due: float | None = None
        self._overdue = False
        self.stop: Any = lambda: None

    def run(self, job: Job, deadline: float) -> Iterator[Any]:
        if self._process is None or self._process.poll() is not None:
            self._start()
        try:
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()
            while not isinstance(item := self._receive(deadline), End):
                if item is not None:
                    yield item
        except (EOFError, OSError, pickle.UnpicklingError):
            self.stop()
            fate = f"made no progress for {deadline:g} s" if self._overdue else "crashed"
            item = End(MediaError(f"its decoder {fate}"))
        yield item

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
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=one_thread)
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
