"""Search, recall and answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Annotated

from fastapi import File, Form, Response, UploadFile
from fastapi.responses import StreamingResponse

from omnimem.base.errors import OmnimemError
from omnimem.base.json_output import to_json
from omnimem.base.types import Answer, Attachment, Context, Hit, Step
from omnimem.knowledge.usage import unnoted
from omnimem.memory import Memory
from omnimem.server.bodies import ContextQuestion, FollowingQuestion, NewMedia, Question, Questions, Search
from omnimem.server.routes.wiring import ONLY_READS, Granted, Problem, Scoped, Served, new_router, parsed, uploaded
from omnimem.server.service import Service

router = new_router("queries")

_LINES = "application/x-ndjson"


@router.post("/search", openapi_extra=ONLY_READS)
def search(memory: Scoped, service: Served, body: Search) -> list[Hit]:
    return _search(memory, service, body, [])


@router.post("/search/upload", openapi_extra=ONLY_READS)
def search_by_upload(
    memory: Scoped,
    service: Served,
    files: Annotated[list[UploadFile], File()],
    search: Annotated[str, Form(description="The JSON body of POST /v1/search.")] = "{}",
) -> list[Hit]:
    """Find the like of these files. They are not kept."""
    return _search(memory, service, parsed(Search, search), uploaded(files))


@router.post("/recall", openapi_extra=ONLY_READS)
def recall(memory: Scoped, body: Question) -> list[Hit]:
    return memory.recall(body.question, body.k, **body.filters())


@router.post("/context", openapi_extra=ONLY_READS)
def context(memory: Scoped, service: Served, body: ContextQuestion) -> Context:
    with _perceiving(service, body.media) as media:
        limits = body.max_tokens, body.max_media
        return memory.context(body.question, *limits, k=body.k, history=body.history, media=media, **body.filters())


@router.post("/ask", openapi_extra=ONLY_READS)
def ask(memory: Scoped, service: Served, body: FollowingQuestion) -> Answer:
    return _ask(memory, service, body, [])


@router.post("/ask/upload", openapi_extra=ONLY_READS)
def ask_by_upload(
    memory: Scoped,
    service: Served,
    files: Annotated[list[UploadFile], File()],
    ask: Annotated[str, Form(description="The JSON body of POST /v1/ask.")],
) -> Answer:
    """Ask about these files. They are not kept."""
    return _ask(memory, service, parsed(FollowingQuestion, ask), uploaded(files))


@router.post("/ask/stream", openapi_extra=ONLY_READS, responses={200: {"content": {_LINES: {}}}})
def ask_stream(memory: Scoped, service: Served, grant: Granted, body: FollowingQuestion) -> Response:
    """A line of JSON with each `step`, and then one with the `answer`, or with an `error` and its `message`."""
    with _perceiving(service, body.media) as media:
        events = memory.ask_stream(body.question, body.k, history=body.history, media=media, **body.filters())
        first = next(events)  # so that bad input still gets its status
    return StreamingResponse(_lines(chain([first], events), grant.read_only), media_type=_LINES)


@router.post("/search/many", openapi_extra=ONLY_READS)
def search_many(memory: Scoped, body: Questions) -> list[list[Hit]]:
    return memory.search_many(body.questions, body.k, **body.filters())


@router.post("/recall/many", openapi_extra=ONLY_READS)
def recall_many(memory: Scoped, body: Questions) -> list[list[Hit]]:
    return memory.recall_many(body.questions, body.k, **body.filters())


@router.post("/ask/many", openapi_extra=ONLY_READS)
def ask_many(memory: Scoped, body: Questions) -> list[Answer]:
    return memory.ask_many(body.questions, body.k, **body.filters())


def _search(memory: Memory, service: Service, body: Search, files: Sequence[Attachment]) -> list[Hit]:
    with _perceiving(service, body.media, files) as media:
        return memory.search(body.query, body.k, media=media, **body.filters())


def _ask(memory: Memory, service: Service, body: FollowingQuestion, files: Sequence[Attachment]) -> Answer:
    with _perceiving(service, body.media, files) as media:
        return memory.ask(body.question, body.k, history=body.history, media=media, **body.filters())


@contextmanager
def _perceiving(
    service: Service, named: Sequence[NewMedia], files: Sequence[Attachment] = ()
) -> Iterator[list[Attachment]]:
    media = [*(item.attachment(service.allowed) for item in named), *files]
    with service.perceiving if media else nullcontext():
        yield media


def _lines(events: Iterator[Step | Answer], is_read_only: bool) -> Iterator[str]:
    try:
        while True:
            with unnoted() if is_read_only else nullcontext():  # each line may be made on another thread
                event = next(events, None)
            if event is None:
                return
            yield to_json({"step" if isinstance(event, Step) else "answer": event}) + "\n"
    except OmnimemError as error:
        yield to_json(Problem(type(error).__name__, str(error))) + "\n"
