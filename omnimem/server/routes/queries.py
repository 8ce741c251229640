"""Search, recall and answer."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

from fastapi import File, Form, UploadFile

from omnimem.memory import Memory
from omnimem.server.bodies import ContextQuestion, Question, Questions, Search
from omnimem.server.routes.wiring import ONLY_READS, Scoped, Served, new_router, parsed, uploaded
from omnimem.server.service import Service
from omnimem.types import Answer, Attachment, Context, Hit

router = new_router("queries")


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
def context(memory: Scoped, body: ContextQuestion) -> Context:
    return memory.context(body.question, body.max_tokens, body.max_media, k=body.k, **body.filters())


@router.post("/ask", openapi_extra=ONLY_READS)
def ask(memory: Scoped, body: Question) -> Answer:
    return memory.ask(body.question, body.k, **body.filters())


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
    examples = [*(item.attachment(service.allowed) for item in body.media), *files]
    with service.perceiving if examples else nullcontext():
        return memory.search(body.query, body.k, media=examples, **body.filters())
