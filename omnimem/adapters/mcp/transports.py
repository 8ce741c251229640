"""Serve over standard input and output, or over HTTP. Each imports the SDK itself, which stdio does faster."""

import gc
import json
import os
import socket
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, redirect_stdout
from pathlib import Path

from omnimem.adapters.mcp import Settings
from omnimem.base.disk import store_path
from omnimem.server.guards import Guard
from omnimem.server.keys import Keys, new_secret
from omnimem.server.process import in_thread, private_file, stoppable, url_of


def serve_stdio(settings: Settings) -> None:
    """Takes standard output for good. The SDK gives it back at the end, when libraries flush what they printed."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8") as wire:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        with _fast_imports():
            from omnimem.adapters.mcp.tools import Tools, server_of
        with stoppable() as wait_for, closing(Tools(settings)) as tools:
            server = server_of(tools, _prints_to_stderr)
            failures: list[BaseException] = []

            def run() -> None:
                try:
                    with redirect_stdout(wire):
                        server.run("stdio")
                except BaseException as error:  # noqa: BLE001 - raised again below
                    failures.append(error)

            (thread := threading.Thread(target=run, daemon=True)).start()  # no signal ends its wait for input
            wait_for(thread)
        if failures:
            raise failures[0]


@contextmanager
def _fast_imports() -> Iterator[None]:
    """Importing the SDK is most of the time to the handshake. It defines hundreds of models, and few are used."""
    gc.disable()
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
        gc.freeze()
        gc.enable()


@asynccontextmanager
async def _prints_to_stderr(server: object) -> AsyncIterator[None]:
    """Begins once the transport has taken `sys.stdout` for its own."""
    with redirect_stdout(sys.stderr):
        yield


@contextmanager
def serving_http(
    settings: Settings, listener: socket.socket, keys: Keys
) -> Iterator[tuple[str, Path | None, threading.Thread]]:
    """Gives the address, the file with the key that was made if the user gave none, and the server's thread."""
    from mcp.server.transport_security import TransportSecuritySettings

    from omnimem.adapters.mcp.tools import Tools, server_of

    url, key, key_file = f"{url_of(listener)}/mcp", new_secret(), None
    with ExitStack() as stack:
        tools = stack.enter_context(closing(Tools(settings)))
        tools.open()
        app = server_of(tools).streamable_http_app(
            json_response=True,
            stateless_http=True,
            max_request_body_size=settings.max_upload_bytes,
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),  # the guard's work
        )
        admitted = keys or keys.with_owner(key)
        guard = Guard(app, admitted, settings.max_upload_bytes, local_only=not keys, namespace=settings.namespace)
        thread = stack.enter_context(in_thread(guard, listener))
        if not keys:
            key_file = store_path(settings.store) / f"mcp-{listener.getsockname()[1]}.json"
            stack.enter_context(private_file(key_file, json.dumps({"url": url, "key": key})))
        yield url, key_file, thread
