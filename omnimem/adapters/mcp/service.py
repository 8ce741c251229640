"""The open memory behind the tools, and the files that a call may read. Importing this is slow."""

import os
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.request import url2pathname

from mcp.types import ListRootsResult

from omnimem.adapters.mcp import Settings
from omnimem.adapters.mcp.blocks import Renderer
from omnimem.base.errors import InputError
from omnimem.base.types import Attachment, Record
from omnimem.memory import Memory
from omnimem.server.consolidator import Consolidator
from omnimem.server.service import damage_warnings, erase_forgotten
from omnimem.server.sources import Allowed, is_hidden
from omnimem.sources.openai_messages import decode_data

if TYPE_CHECKING:
    from omnimem.adapters.mcp.tools import File

_FILE_URL = re.compile(r"file:(?://(?:localhost)?)?(/(?!/).*)", re.IGNORECASE)


class Service:
    def __init__(self, settings: Settings) -> None:
        self._is_local = settings.is_local
        self._allowed = Allowed(settings.folders, settings.hosts, settings.max_upload_bytes)
        self.memory = Memory(settings.store, settings.namespace, settings.config, device=settings.device)
        self.render = Renderer(self.memory, settings.max_media_bytes)
        self._consolidator = Consolidator(self.memory, lambda: [self.memory.namespace])
        self.changed()  # the last run may have ended straight after a write

    def attachments(self, files: Sequence["File"], roots: ListRootsResult | None) -> list[Attachment]:
        """The files with their links followed and their URLs fetched. One that is not allowed is raised."""
        if any(bool(file.source) == bool(file.data) for file in files):
            raise InputError("Each file needs either a source or data. Give one of them.")
        media = [
            Attachment(_as_path(file.source) if file.source else decode_data(file.data or ""), file.caption, file.name)
            for file in files
        ]
        allowed = self._allowed
        if self._is_local:
            allowed = replace(allowed, folders=[*allowed.folders, *_working_folders(roots)])
        return [allowed.attachment(item) for item in media]

    def warnings(self, record: Record) -> list[str]:
        return damage_warnings(self.memory, record)

    def changed(self) -> None:
        """Has the namespace consolidated soon."""
        self._consolidator.touch(self.memory.namespace)

    def close(self) -> None:
        with self.memory, closing(self._consolidator):
            erase_forgotten(self.memory)


def _working_folders(listed: ListRootsResult | None) -> list[Path]:
    """The client's roots, or else the working folder.

    Hosts choose these without asking the user, so none counts that is hidden, or is the home folder or above it.
    """
    named = [_as_path(str(root.uri)) for root in listed.roots] if listed and listed.roots else [os.curdir]
    folders = [Path(name).resolve() for name in named if os.path.isdir(name)]  # noqa: PTH112
    home = Path.home().resolve()
    wide = [one for one in (home, *home.parents) if os.path.exists(one)]  # noqa: PTH110 - `exists` may raise
    return [one for one in folders if not (is_hidden(one) or one == one.parent or any(map(one.samefile, wide)))]


def _as_path(source: str) -> str:
    """The path of a `file:` URL on this machine. Anything else is returned as it is."""
    found = _FILE_URL.fullmatch(source)
    return url2pathname(found[1]) if found else source
