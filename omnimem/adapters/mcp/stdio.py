"""Serve over standard input and output."""

import gc
import os
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, redirect_stdout

from omnimem.adapters.mcp.settings import Settings
from omnimem.server.stopping import stoppable


def serve(settings: Settings) -> None:
    """Takes standard output for good. The SDK gives it back at the end, when libraries flush what they printed."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8") as wire:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        with _hurried():
            from omnimem.adapters.mcp.tools import Tools, server_of
        with stoppable() as wait_for, closing(Tools(settings)) as tools:
            server = server_of(tools, _quiet)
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
def _hurried() -> Iterator[None]:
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
async def _quiet(server: object) -> AsyncIterator[None]:
    """Begins once the transport has taken `sys.stdout` for its own."""
    with redirect_stdout(sys.stderr):
        yield
