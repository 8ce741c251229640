"""The folders and hosts from which a request may have the server take media."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import httpx

from omnimem.errors import InputError, MediaError
from omnimem.ingest.acquire import download, name_of, request_checks, shown, unreadable
from omnimem.server.keys import RefusedError
from omnimem.sources.documents import is_url
from omnimem.types import Attachment


@dataclass(frozen=True)
class Allowed:
    """What the operator has allowed. A host is a name, or a name with its port. The `store` is never allowed."""

    folders: Collection[Path] = ()
    hosts: Collection[str] = ()
    max_bytes: int = 500 * 10**6
    store: Path | None = None

    def __post_init__(self) -> None:
        for folder in self.folders:
            if not folder.is_dir():
                raise InputError(f"{folder} is not a folder. Check --allow-folder.")

    def path(self, given: str | os.PathLike[str]) -> Path:
        """The path with its links followed. The refusal is the same whether or not it exists."""
        if "\0" not in (name := os.fspath(given)):
            path = Path(os.path.realpath(os.path.expanduser(name)))  # noqa: PTH111
            is_stored = self.store is not None and path.is_relative_to(self.store.resolve())
            if not is_stored and any(path.is_relative_to(folder.resolve()) for folder in self.folders):
                return path
        raise RefusedError(f"This server may not use {name!r}. Send the file itself, or start it with --allow-folder.")

    def tree(self, given: str) -> Path:
        """The same for a folder, none of whose links may lead elsewhere."""
        path = self.path(given)
        for inner in path.rglob("*"):
            if inner.is_symlink():
                self.path(inner)
        return path

    def attachment(self, item: Attachment) -> Attachment:
        """A URL is fetched here, so that every redirect is checked and nothing is fetched again later."""
        if isinstance(item.source, bytes):
            return item
        if not is_url(item.source):
            return replace(item, source=self.path(item.source), name=name_of(item))
        try:
            with self.downloads():
                content = b"".join(download(str(item.source), self.max_bytes))
        except MediaError as error:
            raise unreadable(shown(item), error) from error
        return replace(item, source=content, name=name_of(item), copy=True)

    @contextmanager
    def downloads(self) -> Iterator[None]:
        """Within this, the thread fetches from allowed hosts only."""
        token = request_checks.set([self._check_host])
        try:
            yield
        finally:
            request_checks.reset(token)

    def _check_host(self, request: httpx.Request) -> None:
        url = request.url
        port = url.port or (443 if url.scheme == "https" else 80)
        names = {f"{url.host}:{port}", *([] if url.port else [url.host])}
        if names.isdisjoint(host.lower() for host in self.hosts):
            raise RefusedError(
                f"This server may not fetch from {url.netloc.decode()}. "
                "Send the file itself, or start it with --allow-host."
            )
