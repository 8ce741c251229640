"""Commands that serve a memory: to browsers and HTTP clients, or to an MCP host."""

import os
import stat
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from omnimem.adapters.mcp import Settings
from omnimem.base.errors import InputError
from omnimem.base.types import to_json
from omnimem.cli.options import DEFAULT_NAMESPACE, MemoryOptions, Options
from omnimem.cli.output import say, status
from omnimem.runtime.heap import stay_level

_HOST, _MCP_PORT = "127.0.0.1", 8766


@dataclass(frozen=True)
class _ServeOptions(Options):
    namespace: Annotated[str, Option(help="For requests that name none.")] = DEFAULT_NAMESPACE


def serve(
    options: _ServeOptions,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs your key.")] = _HOST,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    keys: Annotated[Path | None, Option(help='A file of lines like "KEY" = ["ana"]. $OMNIMEM_KEY covers all.')] = None,
    allow_folder: Annotated[list[Path] | None, Option(help="Requests may name files in it. Repeatable.")] = None,
    allow_host: Annotated[list[str] | None, Option(help="Requests may name URLs on it. Repeatable.")] = None,
    max_upload: Annotated[int, Option(min=1, help="The largest request, in MB.")] = 500,
    max_queue: Annotated[int, Option(min=1, help="How many requests may be under way or waiting.")] = 256,
    consolidate: Annotated[bool, Option(help="Derive facts and age in the background.")] = True,
    follow: Annotated[list[Path] | None, Option(help="Index it and follow it, from now on. Repeatable.")] = None,
) -> None:
    """Serve the web page and the HTTP interface, with the models kept loaded."""
    from omnimem.server import app
    from omnimem.server.keys import Keys
    from omnimem.server.process import listen, private_file, stoppable
    from omnimem.server.sources import Allowed

    stay_level()
    allowed = Allowed(allow_folder or (), allow_host or (), max_upload * 10**6)
    settings = app.Settings(Keys.load(keys), allowed, max_queue, consolidate, follow or ())
    with listen(host, port, settings.keys) as listener, stoppable() as wait_for, ExitStack() as stack:
        memory = stack.enter_context(options.open_or_create())
        server = stack.enter_context(app.serving(memory, listener, settings))
        link = f"{server.url}/#key={server.key}"  # opens the page signed in; a browser does not send a fragment
        if options.json:
            say(to_json({"url": server.url, "store": memory.path}))
        elif settings.keys:
            say(f"Serving {memory.path} at {server.url}")
        elif _is_output_kept():
            page = private_file(memory.path / "server.html", f'<meta http-equiv="refresh" content="0; url={link}">')
            say(f"Serving {memory.path} at {server.url}\nTo sign in, open {stack.enter_context(page).as_uri()}")
        else:
            say(f"Serving {memory.path} at {link}")
        wait_for(server.thread)
        status("Stopping.")


def mcp(
    options: MemoryOptions,
    http: Annotated[bool, Option("--http", help="Use streamable HTTP, not standard input and output.")] = False,
    host: Annotated[str, Option(help="With --http: the address. Any but loopback needs your key.")] = _HOST,
    port: Annotated[int, Option(min=0, max=65535, help="With --http: the port. 0 takes a free one.")] = _MCP_PORT,
    keys: Annotated[Path | None, Option(help="With --http: a TOML file of keys, beside $OMNIMEM_KEY.")] = None,
    allow_folder: Annotated[
        list[Path] | None,
        Option(help="Read media from here, beside the client's own folders over stdio. Repeatable."),
    ] = None,
    allow_host: Annotated[list[str] | None, Option(help="A host to fetch media from. Repeatable.")] = None,
    max_upload: Annotated[int, Option(min=1, help="The MB of one HTTP request, or of a download.")] = 100,
    max_result_media: Annotated[int, Option(min=0, help="The kB of media in one result. 0 sends only text.")] = 900,
) -> None:
    """Serve a namespace to an agent, by the Model Context Protocol."""
    from omnimem.adapters.mcp.transports import serve_stdio, serving_http
    from omnimem.server.keys import Keys
    from omnimem.server.process import listen, stoppable

    stay_level()
    settings = Settings(
        **vars(options),
        folders=allow_folder or (),
        hosts=allow_host or (),
        is_local=not http,
        max_media_bytes=max_result_media * 1000,
        max_upload_bytes=max_upload * 10**6,
    )
    if not http:
        if keys or (host, port) != (_HOST, _MCP_PORT):
            raise InputError("--host, --port and --keys are for HTTP. Add --http, or leave them out.")
        serve_stdio(settings)
        return
    with (
        listen(host, port, loaded := Keys.load(keys)) as listener,
        stoppable() as wait_for,
        serving_http(settings, listener, loaded) as (url, key_file, thread),
    ):
        status(f"Serving {settings.namespace!r} at {url}" + (f"\nIts key is in {key_file}" if key_file else ""))
        wait_for(thread)


def _is_output_kept() -> bool:
    """Whether it goes to a file or to the system's log, and not to a terminal or down a pipe."""
    return not (sys.stdout.isatty() or stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode))
