"""Serve over streamable HTTP, behind the HTTP server's guard."""

from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Receive, Scope, Send

from omnimem.adapters.mcp.settings import Settings
from omnimem.adapters.mcp.tools import Tools, server_of
from omnimem.server.access import Guard, failure
from omnimem.server.keys import Keys, RefusedError


def application(tools: Tools, settings: Settings, keys: Keys) -> ASGIApp:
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

    return Guard(scoped, keys, settings.max_upload_bytes, local_only=not keys)
