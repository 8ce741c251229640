"""`omnimem serve`."""

import os
import stat
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from omnimem.base.json_output import to_json
from omnimem.cli.options import DEFAULT_NAMESPACE, Config, Device, Json, Store
from omnimem.cli.output import say, status


def serve(
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs your key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    keys: Annotated[Path | None, Option(help='A file of lines like "KEY" = ["ana"]. $OMNIMEM_KEY covers all.')] = None,
    allow_folder: Annotated[list[Path] | None, Option(help="Requests may name files in it. Repeatable.")] = None,
    allow_host: Annotated[list[str] | None, Option(help="Requests may name URLs on it. Repeatable.")] = None,
    max_upload: Annotated[int, Option(min=1, help="The largest request, in MB.")] = 500,
    max_queue: Annotated[int, Option(min=1, help="How many requests may be under way or waiting.")] = 256,
    consolidate: Annotated[bool, Option(help="Derive facts and age in the background.")] = True,
    store: Store = None,
    namespace: Annotated[str, Option(help="For requests that name none.")] = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Serve the web page and the HTTP interface, with the models kept loaded."""
    from omnimem.memory import Memory
    from omnimem.server.keys import Keys
    from omnimem.server.listening import listen
    from omnimem.server.private_files import left_at
    from omnimem.server.running import Settings, serving
    from omnimem.server.sources import Allowed
    from omnimem.server.stopping import stoppable

    allowed = Allowed(allow_folder or (), allow_host or (), max_upload * 10**6)
    settings = Settings(host, port, Keys.load(keys), allowed, max_queue, consolidate)
    listen(host, port, settings.keys).close()  # to fail before a store is made
    with stoppable() as wait_for, ExitStack() as stack:
        memory = stack.enter_context(Memory(store, namespace, config, device=device))
        running = stack.enter_context(serving(memory, settings))
        if json:
            say(to_json({"url": running.url, "store": memory.path}))
        elif settings.keys:
            say(f"Serving {memory.path} at {running.url}")
        elif _is_output_kept():
            door = left_at(memory.path / "server.html", f'<meta http-equiv="refresh" content="0; url={running.link}">')
            say(f"Serving {memory.path} at {running.url}\nTo sign in, open {stack.enter_context(door).as_uri()}")
        else:
            say(f"Serving {memory.path} at {running.link}")
        wait_for(running.thread)
        status("Stopping.")


def _is_output_kept() -> bool:
    """Whether it goes to a file or to the system's log, and not to a terminal or down a pipe."""
    return not (sys.stdout.isatty() or stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode))
