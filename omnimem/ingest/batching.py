"""Let the items of many files share a batch, and give each file its results back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from omnimem.base.errors import MediaError
from omnimem.runtime.decode_worker import End

Result = TypeVar("Result")


def map_in_batches(
    stream: Iterable[tuple[int, Any]],
    process: Callable[[Sequence[Any]], Sequence[Result]],
    size: int,
    weight: Callable[[Any], int] = lambda item: 1,
) -> Iterator[tuple[int, list[Result] | MediaError]]:
    """Yield each job's index with all its results, or its error, once its last batch has run.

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
