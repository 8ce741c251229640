"""ASGI middleware: who may talk to a server, from where, how much they may send, and what browsers may do."""

import ipaddress
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from anyio.to_thread import current_default_thread_limiter
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from omnimem.server.keys import Grant, Keys, RefusedError, Sessions

MEDIA_ROUTES = "/v1/media/"

_SPARE_THREADS = 8
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NO_KEY = (
    "This server needs a valid key. Send it as `Authorization: Bearer KEY`. "
    "The one that it made is in the store's server.json, or for MCP in its mcp-PORT.json."
)


@dataclass(frozen=True)
class Guard:
    """Leaves the request's `Grant` in `scope["grant"]`, and its `Session` in `scope["session"]`.

    `public` paths need no key. With `local_only`, the Host header must name this machine.
    A server of one `namespace` admits only the keys that cover it.
    """

    app: ASGIApp
    keys: Keys
    max_body_bytes: int
    local_only: bool
    public: Collection[str] = ()
    namespace: str | None = None
    sessions: Sessions = field(default_factory=Sessions)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        try:
            scope["grant"] = self._admit(HTTPConnection(scope))
        except RefusedError as error:
            headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
            return await error_response(error, error.status, headers)(scope, receive, send)
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > self.max_body_bytes:
                raise HTTPException(413, self._too_large)
            return message

        return await self.app(scope, counting, send)

    def _admit(self, request: HTTPConnection) -> Grant:
        headers = request.headers
        if self.local_only and not is_loopback(_host_name(headers)):
            raise RefusedError("Without $OMNIMEM_KEY or --keys, this server answers only as localhost. Use that name.")
        if _is_from_another_page(headers, request.scope["path"]):
            raise RefusedError("Other web pages cannot use this server. Open its own address.")
        if request.scope["path"] in self.public:
            return Grant(frozenset())
        if (grant := self._grant_of(request)) is None:
            raise RefusedError(_NO_KEY, 401)
        if (length := headers.get("content-length", "")).isdecimal() and int(length) > self.max_body_bytes:
            raise RefusedError(self._too_large, 413)
        if self.namespace is not None:
            grant.require(self.namespace)
        return grant

    def _grant_of(self, request: HTTPConnection) -> Grant | None:
        scope, key = request.scope, bearer_of(request.headers)
        scope["session"] = session = self.sessions.of_token(key)
        if key:
            return session.grant if session else self.keys.grant(key)
        if scope.get("method") not in ("GET", "HEAD") or not scope["path"].startswith(MEDIA_ROUTES):
            return None
        shown = self.sessions.of_ticket(request.query_params.get("ticket", ""), request.cookies)
        return replace(shown.grant, read_only=True) if shown else None

    @property
    def _too_large(self) -> str:
        return f"A request may have {self.max_body_bytes / 1e6:,.0f} MB. Send less at once, or raise --max-upload."


@dataclass
class QueueLimit:
    """Refuses at once when so many requests are under way or waiting."""

    app: ASGIApp
    limit: int
    length: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("path", "").startswith("/v1/"):
            return await self.app(scope, receive, send)
        if self.length >= self.limit:
            busy = RefusedError(f"{self.limit} requests are waiting already. Try again, or raise --max-queue.")
            return await error_response(busy, 503, {"Retry-After": "1"})(scope, receive, send)
        current_default_thread_limiter().total_tokens = self.limit + _SPARE_THREADS  # a request may wait in a thread
        self.length += 1
        try:
            return await self.app(scope, receive, send)
        finally:
            self.length -= 1


@dataclass(frozen=True)
class SecurityHeaders:
    """Adds those that a reply does not have yet."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def adding(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self.app(scope, receive, adding)


def bearer_of(headers: Headers) -> str:
    """The key or token that a request sent, or an empty string."""
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def error_response(error: Exception, status: int, headers: Mapping[str, str] | None = None) -> JSONResponse:
    message = str(error).encode(errors="backslashreplace").decode()
    return JSONResponse({"error": type(error).__name__, "message": message}, status, headers)


def _is_from_another_page(headers: Headers, path: str) -> bool:
    """Pictures and players send no Origin, but browsers say where they were embedded. A link may lead to the page."""
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower():
        return True
    is_link = path == "/" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not is_link


def _host_name(headers: Headers) -> str:
    try:
        return urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
