"""Put the routes, the page and their guards together, and serve them."""

import json
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from omnimem import __version__
from omnimem.base import errors
from omnimem.base.disk import ANNOUNCEMENT
from omnimem.memory import Memory
from omnimem.server.following import Followed
from omnimem.server.guards import Guard, QueueLimit, SecurityHeaders, error_response
from omnimem.server.keys import Keys, RefusedError, proof
from omnimem.server.process import in_thread, private_file, url_of
from omnimem.server.routes import folders, jobs, knowledge, queries, records, status, uploads, voices
from omnimem.server.routes.common import Problem
from omnimem.server.service import Service, erase_forgotten
from omnimem.server.sources import Allowed

_PAGE = Path(__file__).with_name("page")
_STATUSES: dict[type, int] = {
    errors.InputError: 400,
    errors.MediaError: 400,
    errors.ConfigError: 400,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.ModelError: 502,
    errors.OmnimemError: 503,
}


@dataclass(frozen=True)
class Settings:
    keys: Keys = field(default_factory=lambda: Keys({}))
    allowed: Allowed = field(default_factory=Allowed)
    max_queue: int = 256
    consolidating: bool = True
    followed: Sequence[Path] = ()


@dataclass(frozen=True)
class Server:
    """A running server's address, the key that it made, and its thread."""

    url: str
    key: str = field(repr=False)
    thread: threading.Thread


@contextmanager
def serving(memory: Memory, listener: socket.socket, settings: Settings) -> Iterator[Server]:
    """Serves, and announces that in the store for the command line. Leaving lets the requests under way finish."""
    with closing(Service(memory, settings.allowed, settings.consolidating)) as service:
        for folder in settings.followed:
            service.following.follow(Followed(memory.namespace, str(folder.expanduser().resolve()), by_operator=True))
        app, url = _app(service, settings), url_of(listener)
        announcement = json.dumps({"url": url, "instance": service.instance, "key": service.key})
        (warming := threading.Thread(target=service.warm_up)).start()
        try:
            # The announcement is removed before the port is free.
            with in_thread(app, listener) as thread, private_file(memory.path / ANNOUNCEMENT, announcement):
                yield Server(url, service.key, thread)
            erase_forgotten(memory)
        finally:
            warming.join()


def _app(service: Service, settings: Settings) -> FastAPI:
    keys, max_upload_bytes = settings.keys, settings.allowed.max_bytes
    app = FastAPI(title="omnimem", version=__version__, docs_url=None, redoc_url=None)  # those two load from a CDN
    app.state.service = service
    for router in (
        records.router,
        queries.router,
        knowledge.router,
        voices.router,
        records.media_router,
        jobs.router,
        uploads.router,
        folders.router,
        status.router,
        status.session_router,
    ):
        app.include_router(router)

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
    app.add_middleware(QueueLimit, limit=settings.max_queue)
    app.add_middleware(
        Guard,
        keys.with_owner(service.key),
        max_upload_bytes,
        local_only=not keys,
        public=public,
        sessions=service.sessions,
    )
    app.add_middleware(SecurityHeaders)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):  # it was not parsed
            return error_response(errors.InputError("Send the body as JSON, with Content-Type: application/json."), 422)
        faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()[:5])
        return error_response(errors.InputError(f"{'; '.join(faults)}. /openapi.json describes each route."), 422)
    if isinstance(error, HTTPException):
        return error_response(RefusedError(error.detail), error.status_code, error.headers)
    if isinstance(error, RefusedError):
        return error_response(error, error.status, {"Retry-After": "5"} if error.status == 503 else None)
    return error_response(error, next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES))
