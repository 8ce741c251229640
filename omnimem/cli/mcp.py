"""The command that gives a memory to an MCP host."""

from pathlib import Path
from typing import Annotated

from typer import Option

from omnimem.adapters.mcp.settings import Settings
from omnimem.base.errors import InputError
from omnimem.cli.options import DEFAULT_NAMESPACE, Config, Device, Namespace, Store
from omnimem.cli.output import status

_HOST, _PORT = "127.0.0.1", 8766


def mcp(
    http: Annotated[bool, Option("--http", help="Use streamable HTTP, not standard input and output.")] = False,
    host: Annotated[str, Option(help="With --http: the address. Any but loopback needs your key.")] = _HOST,
    port: Annotated[int, Option(min=0, max=65535, help="With --http: the port. 0 takes a free one.")] = _PORT,
    keys: Annotated[Path | None, Option(help="With --http: a TOML file of keys, beside $OMNIMEM_KEY.")] = None,
    allow_folder: Annotated[
        list[Path] | None,
        Option(help="Read media from here, beside the client's own folders over stdio. Repeatable."),
    ] = None,
    allow_host: Annotated[list[str] | None, Option(help="A host to fetch media from. Repeatable.")] = None,
    max_upload: Annotated[int, Option(min=1, help="The MB of one HTTP request, or of a download.")] = 100,
    max_result_media: Annotated[int, Option(min=0, help="The kB of media in one result. 0 sends only text.")] = 900,
    store: Store = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    config: Config = None,
    device: Device = "auto",
) -> None:
    """Serve a namespace to an agent, by the Model Context Protocol."""
    settings = Settings(
        store,
        namespace,
        config,
        device,
        folders=allow_folder or (),
        hosts=allow_host or (),
        is_local=not http,
        max_media_bytes=max_result_media * 1000,
        max_upload_bytes=max_upload * 10**6,
    )
    if http:
        _listen(settings, host, port, keys)
    elif keys or (host, port) != (_HOST, _PORT):
        raise InputError("--host, --port and --keys are for HTTP. Add --http, or leave them out.")
    else:
        from omnimem.adapters.mcp.stdio import serve

        serve(settings)


def _listen(settings: Settings, host: str, port: int, key_file: Path | None) -> None:
    from omnimem.server.keys import Keys
    from omnimem.server.listening import listen
    from omnimem.server.stopping import stoppable

    listener = listen(host, port, keys := Keys.load(key_file))

    from omnimem.adapters.mcp.http import serving

    with listener, stoppable() as wait_for, serving(settings, listener, keys) as (url, made, thread):
        status(f"Serving {settings.namespace!r} at {url}" + (f"\nIts key is in {made}" if made else ""))
        wait_for(thread)
