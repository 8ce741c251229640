"""Long operations, run one at a time beside the requests. Their results never name what has been forgotten since."""

import logging
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any, Literal

from omnimem.base.errors import NotFoundError, OmnimemError, StoreError
from omnimem.base.types import Checkup, Consolidation, Report
from omnimem.memory import Memory
from omnimem.server.keys import Grant, RefusedError

_MAX_WAITING, _MAX_ENDED = 32, 200
_SECONDS_TO_JUDGE = 2
_WITHHELD = "This is no longer shown, since it may name a record that has been forgotten. Run the job again."

log = logging.getLogger("omnimem")


class Pace:
    """Tells how long a stage will still take. It is timed from its first results, which may wait for a model."""

    def __init__(self) -> None:
        self._stage: tuple[str, int] | None = None
        self._since, self._first = 0.0, 0

    def seconds_left(self, stage: str, done: int, total: int) -> float | None:
        now = monotonic()
        if (stage, total) != self._stage or not 0 < self._first <= done:
            self._stage, self._since, self._first = (stage, total), now, done
        if done == self._first or now - self._since < _SECONDS_TO_JUDGE:
            return None
        return round((total - done) * (now - self._since) / (done - self._first), 1)


@dataclass
class Job:
    """`done` of `total` is the progress of the `stage`, which has about `seconds_left`. Other stages may follow.

    The `result` is the Python method's, less what is forgotten. One that is `cancelled` fails at its next step.
    """

    id: str
    kind: str
    namespace: str
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    stage: str = ""
    done: int = 0
    total: int = 0
    result: Any = None
    error: str | None = None
    seconds_left: float | None = None
    cancelled: bool = False

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "failed")


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._results: dict[str, Callable[[], Any]] = {}
        self._thread = ThreadPoolExecutor(1, "job")
        self._lock = threading.Lock()
        self._is_closed = False

    def start(
        self,
        kind: str,
        namespace: str,
        memory: Memory,
        work: Callable[..., Any],
        afterwards: Callable[[], None] = lambda: None,
    ) -> Job:
        """Queues `work(progress=...)`, whose result names records of `memory`. Only keys to `namespace` see the job.

        `afterwards` is called before the job ends, even if the work is refused or never begins.
        """
        with self._lock:
            ended = [id for id, job in self._jobs.items() if job.has_ended]
            if len(self._jobs) - len(ended) > _MAX_WAITING:
                afterwards()
                raise RefusedError(f"{_MAX_WAITING} jobs are waiting already. Try again later.", 503)
            for id in ended[:-_MAX_ENDED]:
                del self._jobs[id]
                self._results.pop(id, None)
            job = Job(uuid.uuid4().hex, kind, namespace)
            self._thread.submit(self._run, job, memory, work, afterwards)
            self._jobs[job.id] = job
        return self.with_result(job)

    def visible_to(self, grant: Grant) -> dict[str, Job]:
        with self._lock:
            return {id: job for id, job in self._jobs.items() if grant.allows(job.namespace)}

    def get(self, id: str, grant: Grant) -> Job:
        if job := self.visible_to(grant).get(id):
            return job
        raise NotFoundError(f"There is no job {id!r}. The server keeps the last {_MAX_ENDED}, until it stops.")

    def with_result(self, job: Job) -> Job:
        """A copy to send. This reads the store."""
        copy = replace(job)
        read = self._results.get(job.id) if copy.state == "done" else None
        return replace(copy, result=read()) if read else copy

    def close(self) -> None:
        """Each job that has not finished fails, and the log says so."""
        self._is_closed = True
        self._thread.shutdown()

    def _run(self, job: Job, memory: Memory, work: Callable[..., Any], afterwards: Callable[[], None]) -> None:
        pace = Pace()

        def progress(stage: str, done: int, total: int) -> None:
            if self._is_closed:
                raise StoreError("The server was stopped. What is done is kept: start the job again.")
            if job.cancelled:
                raise StoreError("The job was cancelled. What is done is kept: start it again to finish it.")
            job.stage, job.done, job.total = stage, done, total
            job.seconds_left = pace.seconds_left(stage, done, total)

        job.state = "running"
        try:
            try:
                progress("", 0, 0)
                result = work(progress=progress)
            finally:
                job.seconds_left = None
                afterwards()
            checked = _all_records(memory) if isinstance(result, Checkup) and result != Checkup() else set()
            self._results[job.id] = partial(_without_forgotten, result, memory, checked)
            job.state = "done"
        except Exception as error:
            log.warning("The job %s failed: %s", job.kind, error, exc_info=not isinstance(error, OmnimemError))
            job.error, job.state = str(error), "failed"


def _without_forgotten(result: Any, memory: Memory, checked: set[tuple[str, int]]) -> Any:
    """As much of a result as may still be shown. Its counts stay. `checked` has the records that a check covered."""
    key_of = memory.workspace.tables.turns.key_of
    if isinstance(result, Report) and (gone := {id for id in result.ids if key_of(id) is None}):
        return replace(
            result,
            ids=[id for id in result.ids if id not in gone],
            failed=[one for one in result.failed if one.id not in gone],
            skipped=[one for one in result.skipped if one.id not in gone],
            warnings=_withheld(result.warnings),
        )
    if isinstance(result, Consolidation):
        return replace(result, moves={id: tier for id, tier in result.moves.items() if key_of(id) is not None})
    if checked and not checked <= _all_records(memory):
        return Checkup(_withheld(result.problems), _withheld(result.repaired), _withheld(result.notes))
    return result


def _withheld(messages: list[str]) -> list[str]:
    return [_WITHHELD] * bool(messages)


def _all_records(memory: Memory) -> set[tuple[str, int]]:
    keys = {name: memory.for_namespace(name).workspace.tables.turns.keys() for name in memory.namespaces()}
    return {(name, key) for name in keys for key in keys[name]}
