"""Who may talk to a server, from where, and how much they may send."""

import hashlib
import ipaddress
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from omnimem.errors import ConfigError, OmnimemError
from omnimem.sources.text import read_lines

KEY_COOKIE = "omnimem_key"
EVERY = "*"

_MIN_KEY_CHARACTERS = 16


class RefusedError(OmnimemError):
    """A request that this server does not allow. `status` is HTTP's."""

    def __init__(self, message: str, status: int = 403) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Grant:
    """The namespaces that a request may use."""

    namespaces: frozenset[str] = frozenset({EVERY})

    def allows(self, namespace: str) -> bool:
        return bool({EVERY, namespace} & self.namespaces)

    def require(self, namespace: str) -> None:
        if not self.allows(namespace):
            wanted = "the whole store" if namespace == EVERY else f"the namespace {namespace!r}"
            raise RefusedError(f"This key does not cover {wanted}. Use one that does.")


class Keys:
    """Held as digests, so that looking one up tells nothing by its time."""

    def __init__(self, namespaces: Mapping[str, Collection[str]]) -> None:
        if not all(len(key) >= _MIN_KEY_CHARACTERS and _is_token(key) for key in namespaces):
            raise ConfigError(
                f"A key needs {_MIN_KEY_CHARACTERS} or more ASCII characters, without spaces. "
                "`openssl rand -hex 24` makes one."
            )
        self._grants = {_digest(key): Grant(frozenset(names)) for key, names in namespaces.items()}

    @classmethod
    def load(cls, path: Path | None) -> Self:
        """`$OMNIMEM_KEY` covers every namespace. A file has lines like `"KEY" = ["ana", "bo"]`."""
        found: dict[str, Collection[str]] = {key: [EVERY]} if (key := os.environ.get("OMNIMEM_KEY")) else {}
        remedy = 'Each line is like "KEY" = ["ana", "bo"].'
        try:
            listed = tomllib.loads("\n".join(line.rstrip("\r\n") for line in read_lines(path))) if path else {}
        except tomllib.TOMLDecodeError:
            raise ConfigError(f"{path} is not TOML. {remedy}") from None  # the cause may quote a key
        if path and not (listed and all(_is_names(names) for names in listed.values())):
            raise ConfigError(f"{path} must give each key a list of namespaces. {remedy}")
        return cls({**found, **listed})

    def grant(self, key: str | None) -> Grant | None:
        """Without any keys, everyone is let in."""
        return self._grants.get(_digest(key or "")) if self else Grant()

    def __bool__(self) -> bool:
        return bool(self._grants)


def check_address(host: str, keys: Keys) -> None:
    if not (keys or _is_loopback(host)):
        raise ConfigError(
            f"Listening on {host!r} would open the memory to the network. Set $OMNIMEM_KEY or give --keys first."
        )


@dataclass(frozen=True)
class Guard:
    """ASGI middleware. It leaves the request's `Grant` in `scope["grant"]`; `public` paths need none."""

    app: ASGIApp
    keys: Keys
    max_body_bytes: int
    public: Collection[str] = ()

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
        if not (self.keys or _is_loopback(_host_of(f"//{headers.get('host', '')}"))):
            raise RefusedError("Without a key, this server answers only as localhost. Use that name.")
        if _is_from_another_page(headers, request.scope["path"]):
            raise RefusedError("Other web pages cannot use this server. Open its own address.")
        if request.scope["path"] in self.public:
            return Grant(frozenset())
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":  # a picture or a player cannot send a header
            key = request.cookies.get(KEY_COOKIE, "") if request.scope.get("method") in ("GET", "HEAD") else ""
        if (grant := self.keys.grant(key.strip())) is None:
            raise RefusedError("This server needs a valid key. Send it as `Authorization: Bearer KEY`.", 401)
        if (length := headers.get("content-length", "")).isdecimal() and int(length) > self.max_body_bytes:
            raise RefusedError(self._too_large, 413)
        return grant

    @property
    def _too_large(self) -> str:
        return f"A request may have {self.max_body_bytes / 1e6:,.0f} MB. Send less at once, or raise --max-upload."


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


def _is_token(key: str) -> bool:
    return key.isascii() and key.isprintable() and " " not in key


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
