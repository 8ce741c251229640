"""The folders in which a client on this machine works."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from mcp.types import ListRootsResult

from omnimem.server.sources import is_hidden


def working_folders(listed: ListRootsResult | None) -> list[Path]:
    """The client's roots, or else the working folder.

    Hosts choose these without asking the user, so none counts that is hidden, or is the home folder or above it.
    """
    named = [_local(str(root.uri)) for root in listed.roots] if listed and listed.roots else [os.curdir]
    folders = [Path(name).resolve() for name in named if name and os.path.isdir(name)]  # noqa: PTH112
    home = Path.home().resolve()
    wide = [one for one in (home, *home.parents) if os.path.exists(one)]  # noqa: PTH110 - `exists` may raise
    return [one for one in folders if not (is_hidden(one) or one == one.parent or any(map(one.samefile, wide)))]


def _local(uri: str) -> str | None:
    from urllib.request import url2pathname

    parts = urlsplit(uri)
    return url2pathname(parts.path) if parts.scheme == "file" and parts.netloc in ("", "localhost") else None
