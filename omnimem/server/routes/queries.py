"""Search, recall and answer."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import nullcontext
from itertools import chain
from typing import Annotated, Any, TypeVar

from fastapi import Form, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from omnimem.base.errors import OmnimemError
from omnimem.base.stopping import stopped_by
from omnimem.base.types import Answer, Attachment, Context, Hit, Step, to_json
from omnimem.knowledge.usage import unnoted
from omnimem.server.bodies import ContextQuestion, FollowingQuestion, Question, Questions, Search
from omnimem.server.routes.common import (
    ONLY_READS,
    Files,
    GrantDep,
    MemoryDep,
    Problem,
    ServiceDep,
    new_router,
    parsed,
    uploaded,
)
from omnimem.server.service import Service

T = TypeVar("T")

router = new_router("queries")

_LINES = "application/x-ndjson"


@router.post("/search", openapi_extra=ONLY_READS)
def search(memory: MemoryDep, service: ServiceDep, body: Search) -> list[Hit]:
    return _query(memory.search, service, body)


@router.post("/search/upload", openapi_extra=ONLY_READS)
def search_by_upload(
    memory: MemoryDep,
    service: ServiceDep,
    files: Files,
    search: Annotated[str, Form(description="The JSON body of POST /v1/search.")] = "{}",
) -> list[Hit]:
    """Find the like of these files. They are not kept."""
    return _query(memory.search, service, parsed(Search, search), uploaded(files))


@router.post("/recall", openapi_extra=ONLY_READS)
def recall(memory: MemoryDep, body: Question) -> list[Hit]:
    return memory.recall(**dict(body))


@router.post("/context", openapi_extra=ONLY_READS)
def context(memory: MemoryDep, service: ServiceDep, body: ContextQuestion) -> Context:
    return _query(memory.context, service, body)


@router.post("/ask", openapi_extra=ONLY_READS)
def ask(memory: MemoryDep, service: ServiceDep, body: FollowingQuestion) -> Answer:
    return _query(memory.ask, service, body)


@router.post("/ask/upload", openapi_extra=ONLY_READS)
def ask_by_upload(
    memory: MemoryDep,
    service: ServiceDep,
    files: Files,
    ask: Annotated[str, Form(description="The JSON body of POST /v1/ask.")],
) -> Answer:
    """Ask about these files. They are not kept."""
    return _query(memory.ask, service, parsed(FollowingQuestion, ask), uploaded(files))


@router.post("/ask/stream", openapi_extra=ONLY_READS, responses={200: {"content": {_LINES: {}}}})
def ask_stream(memory: MemoryDep, service: ServiceDep, grant: GrantDep, body: FollowingQuestion) -> Response:
    """A line of JSON with each `step`, and then one with the `answer`, or with an `error` and its `message`.

    Hanging up stops the work.
    """

    def start(**arguments: Any) -> Iterator[Step | Answer]:
        events = memory.ask_stream(**arguments)
        return chain([next(events)], events)  # so that bad input still gets its status

    return _Events(_query(start, service, body), grant.read_only)


@router.post("/search/many", openapi_extra=ONLY_READS)
def search_many(memory: MemoryDep, body: Questions) -> list[list[Hit]]:
    return memory.search_many(body.questions, **body.options())


@router.post("/recall/many", openapi_extra=ONLY_READS)
def recall_many(memory: MemoryDep, body: Questions) -> list[list[Hit]]:
    return memory.recall_many(body.questions, **body.options())


@router.post("/ask/many", openapi_extra=ONLY_READS)
def ask_many(memory: MemoryDep, body: Questions) -> list[Answer]:
    return memory.ask_many(body.questions, **body.options())


def _query(
    method: Callable[..., T], service: Service, body: Search | FollowingQuestion, files: Sequence[Attachment] = ()
) -> T:
    """Calls the method with the body's fields as its arguments. With media, it first waits for a decoder."""
    media = [*(item.attachment(service.allowed) for item in body.media), *files]
    with service.media_slots if media else nullcontext():
        return method(**{**dict(body), "media": media})


def _lines(events: Iterator[Step | Answer], is_read_only: bool, stop: threading.Event) -> Iterator[str]:
    try:
        while not stop.is_set():
            with stopped_by(stop), unnoted() if is_read_only else nullcontext():  # each line may have another thread
                event = next(events, None)
            if event is None:
                return
            yield to_json({"step" if isinstance(event, Step) else "answer": event}) + "\n"
    except CancelledError:
        if not stop.is_set():
            raise
    except OmnimemError as error:
        yield to_json(Problem(type(error).__name__, str(error))) + "\n"


class _Events(StreamingResponse):
    """Calls off the work as soon as the client hangs up, and not only when the next line is ready."""

    def __init__(self, events: Iterator[Step | Answer], is_read_only: bool) -> None:
        self._stop = threading.Event()
        super().__init__(_lines(events, is_read_only, self._stop), media_type=_LINES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        listening = asyncio.create_task(self.listen_for_disconnect(receive))
        listening.add_done_callback(lambda _: self._stop.set())
        try:
            await self.stream_response(send)
        finally:
            listening.cancel()
