"""Long operations, run one at a time beside the requests."""

import logging
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Literal

from omnimem.base.errors import NotFoundError, OmnimemError, StoreError
from omnimem.memory import Memory
from omnimem.server.keys import Grant, RefusedError
from omnimem.server.results import reader_of

MAX_WAITING_JOBS = 32

_KEPT = 200

log = logging.getLogger("omnimem")


@dataclass
class Job:
    """`done` of `total` is the progress of the `stage`. The `result` is the Python method's, less what is forgotten."""

    id: str
    kind: str
    namespace: str
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    stage: str = ""
    done: int = 0
    total: int = 0
    result: Any = None
    error: str | None = None


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, tuple[Job, Future[None]]] = {}
        self._results: dict[str, Callable[[], Any]] = {}
        self._thread = ThreadPoolExecutor(1, "job")
        self._lock = threading.Lock()
        self._is_closed = False

    def start(self, kind: str, namespace: str, memory: Memory, work: Callable[..., Any]) -> Job:
        """Queues `work(progress=...)`, whose result names records of `memory`. Only keys to `namespace` see the job."""
        with self._lock:
            ended = [id for id, (_, future) in self._jobs.items() if future.done()]
            if len(self._jobs) - len(ended) > MAX_WAITING_JOBS:
                raise RefusedError(f"{MAX_WAITING_JOBS} jobs are waiting already. Try again later.", 503)
            for id in ended[:-_KEPT]:
                del self._jobs[id]
                self._results.pop(id, None)
            job = Job(uuid.uuid4().hex, kind, namespace)
            self._jobs[job.id] = job, self._thread.submit(self._run, job, memory, work)
        return self.with_result(job)

    def visible_to(self, grant: Grant) -> dict[str, Job]:
        with self._lock:
            return {id: job for id, (job, _) in self._jobs.items() if grant.allows(job.namespace)}

    def get(self, id: str, grant: Grant) -> Job:
        if job := self.visible_to(grant).get(id):
            return job
        raise NotFoundError(f"There is no job {id!r}. The server keeps the last {_KEPT}, until it stops.")

    def with_result(self, job: Job) -> Job:
        """A copy to send. This reads the store."""
        copy = replace(job)
        read = self._results.get(job.id) if copy.state == "done" else None
        return replace(copy, result=read()) if read else copy

    def close(self) -> None:
        """Each job that has not finished fails, and the log says so."""
        self._is_closed = True
        self._thread.shutdown()

    def _run(self, job: Job, memory: Memory, work: Callable[..., Any]) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            if self._is_closed:
                raise StoreError("The server was stopped. What is done is kept: start the job again.")
            job.stage, job.done, job.total = stage, done, total

        job.state = "running"
        try:
            progress("", 0, 0)
            self._results[job.id] = reader_of(work(progress=progress), memory)
            job.state = "done"
        except Exception as error:
            log.warning("The job %s failed: %s", job.kind, error, exc_info=not isinstance(error, OmnimemError))
            job.error, job.state = str(error), "failed"
