"""`Memory` for asyncio: the same methods, each run in a thread."""

from __future__ import annotations

import asyncio
import copy
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from omnimem.base.types import Answer, Describe, Filters, MediaInput, OnProgress, Report, Step, quietly
from omnimem.memory import ConfigSource, Memory, Messages, StrPath

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(
    method: Callable[Concatenate[Memory, P], T],
) -> Callable[Concatenate[AsyncMemory, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: AsyncMemory, /, *arguments: P.args, **more: P.kwargs) -> T:
        return await asyncio.to_thread(method, self.sync, *arguments, **more)

    return call


class AsyncMemory:
    """Takes the arguments of `Memory`, which it holds as `sync`. A cancelled call still runs to its end."""

    def __init__(
        self,
        store: StrPath | None = None,
        namespace: str = "default",
        config: ConfigSource | None = None,
        *,
        device: str = "auto",
        engine: str = "local",
    ) -> None:
        self.sync = Memory(store, namespace, config, device=device, engine=engine)

    def for_namespace(self, namespace: str) -> Self:
        """Another namespace of this store, with the models that are loaded."""
        other = copy.copy(self)
        other.sync = self.sync.for_namespace(namespace)
        return other

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def ask_stream(
        self,
        question: str,
        k: int = 10,
        *,
        history: Messages = (),
        media: Iterable[MediaInput] = (),
        **filters: Unpack[Filters],
    ) -> AsyncIterator[Step | Answer]:
        events = self.sync.ask_stream(question, k, history=history, media=media, **filters)
        while event := await asyncio.to_thread(next, events, None):
            yield event

    async def watch(
        self,
        *paths: StrPath,
        describe: Describe | None = None,
        date_order: str | None = None,
        progress: OnProgress = quietly,
        stop: threading.Event | None = None,
    ) -> AsyncIterator[Report]:
        """Leaving or cancelling the loop sets `stop`."""
        stop = stop or threading.Event()
        reports = self.sync.watch(*paths, describe=describe, date_order=date_order, progress=progress, stop=stop)
        try:
            while report := await asyncio.to_thread(next, reports, None):
                yield report
        finally:
            stop.set()

    # Named one by one, so that editors and type checkers see each signature.
    count = _awaitable(Memory.__len__)
    add = _awaitable(Memory.add)
    add_many = _awaitable(Memory.add_many)
    index = _awaitable(Memory.index)
    search = _awaitable(Memory.search)
    search_many = _awaitable(Memory.search_many)
    recall = _awaitable(Memory.recall)
    recall_many = _awaitable(Memory.recall_many)
    context = _awaitable(Memory.context)
    ask = _awaitable(Memory.ask)
    ask_many = _awaitable(Memory.ask_many)
    get = _awaitable(Memory.get)
    list = _awaitable(Memory.list)
    media = _awaitable(Memory.media)
    picture = _awaitable(Memory.picture)
    clip = _awaitable(Memory.clip)
    update = _awaitable(Memory.update)  # type: ignore[arg-type]  # a change could be named `self`
    history = _awaitable(Memory.history)
    forget = _awaitable(Memory.forget)
    forget_many = _awaitable(Memory.forget_many)
    forget_all = _awaitable(Memory.forget_all)
    voices = _awaitable(Memory.voices)
    name_voice = _awaitable(Memory.name_voice)
    consolidate = _awaitable(Memory.consolidate)
    profile = _awaitable(Memory.profile)
    facts = _awaitable(Memory.facts)
    fact_history = _awaitable(Memory.fact_history)
    episodes = _awaitable(Memory.episodes)
    end_episode = _awaitable(Memory.end_episode)
    graph = _awaitable(Memory.graph)
    related = _awaitable(Memory.related)
    feedback = _awaitable(Memory.feedback)
    pin = _awaitable(Memory.pin)
    restore = _awaitable(Memory.restore)
    retention = _awaitable(Memory.retention)
    purge = _awaitable(Memory.purge)
    check = _awaitable(Memory.check)
    backup = _awaitable(Memory.backup)
    export = _awaitable(Memory.export)
    import_from = _awaitable(Memory.import_from)
    reembed = _awaitable(Memory.reembed)
    stats = _awaitable(Memory.stats)
    namespaces = _awaitable(Memory.namespaces)
    close = _awaitable(Memory.close)
