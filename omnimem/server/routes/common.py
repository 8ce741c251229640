"""What all routes share: their dependencies, the checks of a request, and how a result is sent."""

import inspect
from collections.abc import Callable, Coroutine, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, File, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.params import Form
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ValidationError

from omnimem.base.errors import InputError
from omnimem.base.types import to_json
from omnimem.ingest.acquire import Streamed
from omnimem.knowledge.usage import unnoted
from omnimem.memory import Memory
from omnimem.server.guards import MEDIA_ROUTES
from omnimem.server.keys import EVERY, Grant
from omnimem.server.service import Service

Parsed = TypeVar("Parsed", bound=BaseModel)
Files = Annotated[list[UploadFile], File()]

ONLY_READS = {"x-read-only": True}
"""A route's `openapi_extra`, if it changes nothing in the store although its method is not GET."""


@dataclass(frozen=True)
class Problem:
    """`error` is the name of the exception, and `message` gives the cause and the remedy."""

    error: str
    message: str


_PROBLEMS = {
    400: "Bad input",
    401: "No valid key",
    403: "Not allowed",
    404: "Not found",
    409: "The id is taken, or the record has changed",
    413: "Too large",
    422: "A field is missing, or of the wrong type",
    502: "A model failed",
    503: "Busy, or the store cannot be used",
}


class _Route(APIRoute):
    """Results are written as the command line writes them, which also copes with file names that are not UTF-8."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        def sent(result: Any) -> Response:
            if result is None or isinstance(result, Response):
                return result or Response(status_code=204)
            return Response(to_json(result), self.status_code or 200, media_type="application/json")

        @wraps(endpoint)
        def in_thread(**arguments: Any) -> Response:
            return sent(endpoint(**arguments))

        @wraps(endpoint)
        async def in_loop(**arguments: Any) -> Response:
            return sent(await endpoint(**arguments))

        super().__init__(path, in_loop if inspect.iscoroutinefunction(endpoint) else in_thread, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """A read-only key is refused before the body is read, unless the route is known only to read."""
        handle = super().get_route_handler()
        only_reads = ONLY_READS.items() <= (self.openapi_extra or {}).items()

        async def checked(request: Request) -> Response:
            grant: Grant = request.scope["grant"]
            if not (only_reads or request.method in ("GET", "HEAD")):
                grant.require_writing()
            with unnoted() if grant.read_only else nullcontext():
                return await handle(request)

        return checked


async def _refuse_unknown(request: Request) -> None:
    """A misspelt filter or namespace must not widen what a request does. Clients send `namespace` to every route."""
    takes = request.scope["route"].dependant
    common = ["namespace", "ticket"] if request.scope["path"].startswith(MEDIA_ROUTES) else ["namespace"]
    own = (one.alias for part in (takes, *takes.dependencies) for one in part.query_params)
    _check_names("parameter", request.query_params, [*dict.fromkeys([*common, *own])])
    if any(isinstance(one.field_info, Form) for one in takes.body_params):
        _check_names("form field", await request.form(), [one.alias for one in takes.body_params])


def _check_names(kind: str, names: Iterable[str], known: list[str]) -> None:
    if unknown := sorted(set(names).difference(known)):
        raise InputError(f"This route has no {kind} {unknown[0]!r:.60}. It takes {', '.join(known)}.")


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=_Route,
        dependencies=[
            Depends(HTTPBearer(auto_error=False)),  # for the description: `Guard` has checked the key
            Depends(_refuse_unknown),
        ],
        responses={status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()},
        generate_unique_id_function=lambda route: route.name.strip("_"),
    )


def uploaded(files: list[UploadFile]) -> list[Streamed]:
    return [Streamed(b"", name=one.filename, stream=one.file) for one in files]


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _grant(request: Request) -> Grant:
    grant: Grant = request.scope["grant"]
    return grant


ServiceDep = Annotated[Service, Depends(_service)]
GrantDep = Annotated[Grant, Depends(_grant)]


async def _memory(
    service: ServiceDep,
    grant: GrantDep,
    namespace: Annotated[str | None, Query(description="Default: the server's.")] = None,
) -> Memory:
    name = service.memory.namespace if namespace is None else namespace
    grant.require(name)
    return service.memory.for_namespace(name)


async def _store(service: ServiceDep, grant: GrantDep) -> Memory:
    grant.require(EVERY)
    return service.memory


MemoryDep = Annotated[Memory, Depends(_memory)]
"""The only way for a route to reach a namespace."""
StoreDep = Annotated[Memory, Depends(_store)]
"""For a route that needs a key to the whole store."""


def parsed(kind: type[Parsed], text: str) -> Parsed:
    """A JSON body that came as a field of a form."""
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error
