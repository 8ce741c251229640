"""Serve over streamable HTTP, behind the HTTP server's guard."""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Receive, Scope, Send

from omnimem.adapters.mcp.settings import Settings
from omnimem.adapters.mcp.tools import Tools, server_of
from omnimem.base.disk import store_path
from omnimem.server.access import Guard, failure
from omnimem.server.keys import Keys, RefusedError, new_secret
from omnimem.server.listening import answering, url_of
from omnimem.server.private_files import left_at


@contextmanager
def serving(
    settings: Settings, listener: socket.socket, keys: Keys
) -> Iterator[tuple[str, Path | None, threading.Thread]]:
    """The address, the file with the key that was made if the user gave none, and the server's thread."""
    url, key, key_file = f"{url_of(listener)}/mcp", new_secret(), None
    with ExitStack() as stack:
        tools = stack.enter_context(closing(Tools(settings)))
        tools.open()
        app = Guard(_application(tools, settings), keys or keys.with_owner(key), settings.max_upload_bytes, not keys)
        thread = stack.enter_context(answering(app, listener))
        if not keys:
            key_file = store_path(settings.store) / f"mcp-{listener.getsockname()[1]}.json"
            stack.enter_context(left_at(key_file, json.dumps({"url": url, "key": key})))
        yield url, key_file, thread


def _application(tools: Tools, settings: Settings) -> ASGIApp:
    """At `/mcp`, for the keys that cover its namespace."""
    inner = server_of(tools).streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=settings.max_upload_bytes,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),  # the guard's work
    )

    async def scoped(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] != "lifespan":
                scope["grant"].require(settings.namespace)
        except RefusedError as error:
            return await failure(error, error.status)(scope, receive, send)
        return await inner(scope, receive, send)

    return scoped
