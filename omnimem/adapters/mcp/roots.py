"""The folders in which a client on this machine works."""

import os
import re
from pathlib import Path
from urllib.request import url2pathname

from mcp.types import ListRootsResult

from omnimem.server.sources import is_hidden

_FILE_URL = re.compile(r"file:(?://(?:localhost)?)?(/(?!/).*)", re.IGNORECASE)


def working_folders(listed: ListRootsResult | None) -> list[Path]:
    """The client's roots, or else the working folder.

    Hosts choose these without asking the user, so none counts that is hidden, or is the home folder or above it.
    """
    named = [as_path(str(root.uri)) for root in listed.roots] if listed and listed.roots else [os.curdir]
    folders = [Path(name).resolve() for name in named if os.path.isdir(name)]  # noqa: PTH112
    home = Path.home().resolve()
    wide = [one for one in (home, *home.parents) if os.path.exists(one)]  # noqa: PTH110 - `exists` may raise
    return [one for one in folders if not (is_hidden(one) or one == one.parent or any(map(one.samefile, wide)))]


def as_path(source: str) -> str:
    """The path of a `file:` URL on this machine. Anything else is returned as it is."""
    found = _FILE_URL.fullmatch(source)
    return url2pathname(found[1]) if found else source
