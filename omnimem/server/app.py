"""Put the routes, the page and their guards together."""

from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from omnimem import __version__
from omnimem.base import errors
from omnimem.server.access import Guard, failure
from omnimem.server.keys import Keys, RefusedError, proof
from omnimem.server.routes import jobs, knowledge, media, queries, records, session, status
from omnimem.server.routes.wiring import Problem
from omnimem.server.service import Service

_PAGE = Path(__file__).with_name("page")
_SPARE_THREADS = 8
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STATUSES: dict[type, int] = {
    errors.InputError: 400,
    errors.MediaError: 400,
    errors.ConfigError: 400,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.ModelError: 502,
    errors.OmnimemError: 503,
}


def build(service: Service, keys: Keys, max_upload_bytes: int, max_queue: int) -> FastAPI:
    """It lets in the user's `keys` and the service's own."""
    app = FastAPI(title="omnimem", version=__version__, docs_url=None, redoc_url=None)  # those two load from a CDN
    app.state.service = service
    for part in (records, queries, knowledge, media, jobs, status, session):
        app.include_router(part.router)

    @app.head("/health", include_in_schema=False)
    @app.get("/health", tags=["status"], operation_id="health", responses={422: {"model": Problem}})
    async def health(challenge: str = "") -> dict[str, str | int]:
        """Needs no key. `proof` is the HMAC-SHA256 of a `challenge` under the key in server.json, in hexadecimal.

        Anyone can repeat `instance`. So send a random challenge, and nothing more until the proof is right.
        """
        return {
            "status": "ok",
            "version": __version__,
            "instance": service.instance,
            "max_upload_bytes": max_upload_bytes,
            **({"proof": proof(service.key, challenge)} if challenge else {}),
        }

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    app.mount("/page", StaticFiles(directory=_PAGE))
    for kind in (errors.OmnimemError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    public = {"/", "/health", "/openapi.json", *(f"/page/{file.name}" for file in _PAGE.iterdir())}
    app.add_middleware(_Queue, limit=max_queue)
    app.add_middleware(
        Guard,
        keys=keys.with_owner(service.key),
        max_body_bytes=max_upload_bytes,
        local_only=not keys,
        public=public,
        sessions=service.sessions,
    )
    app.add_middleware(_Headers)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):  # it was not parsed
            return failure(errors.InputError("Send the body as JSON, with Content-Type: application/json."), 422)
        faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()[:5])
        return failure(errors.InputError(f"{'; '.join(faults)}. /openapi.json describes each route."), 422)
    if isinstance(error, HTTPException):
        return failure(RefusedError(error.detail), error.status_code, error.headers)
    if isinstance(error, RefusedError):
        return failure(error, error.status, {"Retry-After": "5"} if error.status == 503 else None)
    return failure(error, next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES))


@dataclass
class _Queue:
    """Refuses at once when so many requests are under way or waiting."""

    app: ASGIApp
    limit: int
    length: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("path", "").startswith("/v1/"):
            return await self.app(scope, receive, send)
        if self.length >= self.limit:
            busy = RefusedError(f"{self.limit} requests are waiting already. Try again, or raise --max-queue.")
            return await failure(busy, 503, {"Retry-After": "1"})(scope, receive, send)
        current_default_thread_limiter().total_tokens = self.limit + _SPARE_THREADS  # a request may wait in a thread
        self.length += 1
        try:
            return await self.app(scope, receive, send)
        finally:
            self.length -= 1


@dataclass(frozen=True)
class _Headers:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def adding(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self.app(scope, receive, adding)
