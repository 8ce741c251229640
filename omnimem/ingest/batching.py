"""Group items into batches: by size, by time, and across files; and overlap the work on them."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from omnimem.base.errors import MediaError
from omnimem.runtime.decode_worker import End

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WAITING = 2


def by_size(items: Iterable[Item], size_of: Callable[[Item], int], count: int, size: int) -> Iterator[list[Item]]:
    """Yield a batch whenever it has `count` items or reaches `size`. What came before an error is yielded first."""
    batch: list[Item] = []
    held = 0
    try:
        for item in items:
            batch.append(item)
            held += size_of(item)
            if len(batch) >= count or held >= size:
                yield batch
                batch, held = [], 0
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def by_time(items: Iterable[Item], seconds: float) -> Iterator[list[Item]]:
    """Yield what arrives within so many seconds. What came before an error or an interrupt is yielded first."""
    batch: list[Item] = []
    due = time.monotonic() + seconds
    try:
        for item in items:
            batch.append(item)
            if time.monotonic() >= due:
                yield batch
                batch, due = [], time.monotonic() + seconds
    except (Exception, KeyboardInterrupt):
        yield batch
        raise
    if batch:
        yield batch


def meanwhile(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """Work on each item in another thread, while this one makes the next. At most two items wait.

    Whatever ends the making, an interrupt too, the items that were made are finished first.
    """
    with ThreadPoolExecutor(1, "omnimem-saving") as thread:
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(thread.submit(work, item))
                while pending and (pending[0].done() or len(pending) > _MOST_WAITING):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for unfinished in pending:
                unfinished.result()


def map_in_batches(
    stream: Iterable[tuple[int, Any]],
    process: Callable[[Sequence[Any]], Sequence[Result]],
    size: int,
    weight: Callable[[Any], int] = lambda item: 1,
) -> Iterator[tuple[int, list[Result] | MediaError]]:
    """Process the decoded items of many jobs in shared batches. Yield each job's index with its results or its error.

    Only one batch of decoded items is held at a time, however long a file is.
    """
    waiting: list[tuple[int, Any]] = []
    results: dict[int, list[Result]] = {}
    ended: list[tuple[int, End]] = []
    load = 0

    def run_batch() -> Iterator[tuple[int, list[Result] | MediaError]]:
        if waiting:
            for (job, _), result in zip(waiting, process([item for _, item in waiting]), strict=True):
                results.setdefault(job, []).append(result)
        for job, end in ended:
            found = results.pop(job, [])
            yield job, end.error if isinstance(end.error, MediaError) else found
        waiting.clear()
        ended.clear()

    for job, item in stream:
        if isinstance(item, End):
            ended.append((job, item))
        else:
            waiting.append((job, item))
            load += weight(item)
        if load >= size or not waiting:
            yield from run_batch()
            load = 0
    yield from run_batch()
