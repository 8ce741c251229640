"""Who may talk to a server, from where, and how much they may send."""

import ipaddress
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from omnimem.base.errors import ConfigError
from omnimem.server.keys import Grant, Keys, RefusedError
from omnimem.server.sessions import Sessions

MEDIA_ROUTES = "/v1/media/"

_NO_KEY = (
    "This server needs a valid key. Send it as `Authorization: Bearer KEY`. "
    "The one that it made is in the store's server.json, or for MCP in its mcp-PORT.json."
)


def check_address(host: str, keys: Keys) -> None:
    if not (keys or _is_loopback(host)):
        raise ConfigError(
            f"Listening on {host!r} would open the memory to the network. Set $OMNIMEM_KEY or give --keys first."
        )


@dataclass(frozen=True)
class Guard:
    """ASGI middleware. It leaves the request's `Grant` in `scope["grant"]`, and its `Session` in `scope["session"]`.

    `public` paths need no key. With `local_only`, the Host header must name this machine.
    """

    app: ASGIApp
    keys: Keys
    max_body_bytes: int
    local_only: bool
    public: Collection[str] = ()
    sessions: Sessions = field(default_factory=Sessions)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        try:
            scope["grant"] = self._admit(HTTPConnection(scope))
        except RefusedError as error:
            headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
            return await failure(error, error.status, headers)(scope, receive, send)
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
        if self.local_only and not _is_loopback(_host_of(f"//{headers.get('host', '')}")):
            raise RefusedError("Without $OMNIMEM_KEY or --keys, this server answers only as localhost. Use that name.")
        if _is_from_another_page(headers, request.scope["path"]):
            raise RefusedError("Other web pages cannot use this server. Open its own address.")
        if request.scope["path"] in self.public:
            return Grant(frozenset())
        if (grant := self._grant_of(request)) is None:
            raise RefusedError(_NO_KEY, 401)
        if (length := headers.get("content-length", "")).isdecimal() and int(length) > self.max_body_bytes:
            raise RefusedError(self._too_large, 413)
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


def bearer_of(headers: Headers) -> str:
    """The key or token that a request sent, or an empty string."""
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def failure(error: Exception, status: int, headers: Mapping[str, str] | None = None) -> JSONResponse:
    message = str(error).encode(errors="backslashreplace").decode()
    return JSONResponse({"error": type(error).__name__, "message": message}, status, headers)


def _is_from_another_page(headers: Headers, path: str) -> bool:
    """Pictures and players send no Origin, but browsers say where they were embedded. A link may lead to the page."""
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower():
        return True
    is_link = path == "/" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not is_link


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
