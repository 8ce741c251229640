"""Let concurrent requests share model calls and commits. Nothing waits for company: a batch is what has queued up."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from omnimem.runtime.config import ModelSpec
from omnimem.runtime.plugins import build_backend

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCHED = ("encode_queries", "encode_passages", "encode_frames", "encode_windows", "transcribe", "score", "complete")


class Batcher(Generic[Item, Result]):
    """`run` gives a result for each item. If it fails on several, each is run again alone, and fails by itself."""

    def __init__(self, run: Callable[[Sequence[Item]], Sequence[Result]]) -> None:
        self._run = run
        self._waiting: list[tuple[Item, Future[Result]]] = []
        self._changed = threading.Condition()
        self._is_running = False

    def __call__(self, item: Item) -> Result:
        own: Future[Result] = Future()
        with self._changed:
            self._waiting.append((item, own))
            self._changed.wait_for(lambda: own.done() or not self._is_running)
            if own.done():
                return own.result()
            batch, self._waiting, self._is_running = self._waiting, [], True
        try:
            self._settle(batch)
        finally:
            with self._changed:
                self._is_running = False
                self._changed.notify_all()
        return own.result()

    def _settle(self, batch: Sequence[tuple[Item, Future[Result]]]) -> None:
        try:
            settled = [*zip(batch, self._run([item for item, _ in batch]), strict=True)]
        except BaseException as error:  # noqa: BLE001 - raised again in the thread that it belongs to
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            else:
                for one in batch:
                    self._settle([one])
        else:
            for (_, future), result in settled:
                future.set_result(result)


class SharedModels:
    """A `Models`'s builder, whose models are built once and batch the calls of all threads."""

    def __init__(self) -> None:
        self._built: dict[str, tuple[ModelSpec, Any]] = {}

    def __call__(self, role: str, spec: ModelSpec, revision: str | None, device: str) -> Any:
        if role not in self._built or self._built[role][0] != spec:
            model = build_backend(role, spec, revision, device)
            self._built[role] = spec, model if spec.backend == "openai" else _Batched(model)  # an endpoint has its own
        return self._built[role][1]


class _Batched:
    """Each method has a thread of its own, since torch keeps buffers and a team of threads for each that calls it."""

    def __init__(self, model: Any) -> None:
        self._model = model
        for name in _BATCHED:
            if hasattr(model, name):
                setattr(self, name, Batcher(partial(_together, ThreadPoolExecutor(1, name), getattr(model, name))))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def _together(thread: ThreadPoolExecutor, method: Callable[[Any], Any], calls: Sequence[Any]) -> list[Any]:
    are_arrays = isinstance(calls[0], np.ndarray)
    items = np.concatenate(calls) if are_arrays else [item for call in calls for item in call]
    results = thread.submit(method, items).result()
    return [results[start:end] for start, end in pairwise(accumulate(map(len, calls), initial=0))]
