"""The folders and hosts from which a request may have the server take media."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import httpx

from omnimem.base.disk import has_store
from omnimem.base.errors import InputError, MediaError
from omnimem.base.types import Attachment
from omnimem.ingest.acquire import download, name_of, path_checks, request_checks, shown, unreadable
from omnimem.server.keys import RefusedError
from omnimem.sources.parsing import is_url


@dataclass(frozen=True)
class Allowed:
    """What the operator has allowed. A host is a name, or a name with its port."""

    folders: Collection[Path] = ()
    hosts: Collection[str] = ()
    max_bytes: int = 500 * 10**6

    def __post_init__(self) -> None:
        for folder in self.folders:
            if not folder.is_dir():
                raise InputError(f"{folder} is not a folder. Check --allow-folder.")

    def path(self, given: str | os.PathLike[str]) -> Path:
        """The path with its links followed. The refusal is the same whether or not it exists.

        What is hidden within an allowed folder is refused, and so is any store or backup.
        """
        if "\0" not in (name := os.fspath(given)):
            path = _real(name)
            inner = [path.relative_to(folder) for folder in map(_real, self.folders) if path.is_relative_to(folder)]
            if not all(map(is_hidden, inner)) and not any(map(has_store, (path, *path.parents))):
                return path
        raise RefusedError(
            f"This server may not use {name!r}: it is hidden, in a store, or outside the allowed folders. "
            "Send the file itself, or have the user start the server with --allow-folder."
        )

    def tree(self, given: str) -> Path:
        """The same for a folder, none of whose visible links may lead elsewhere."""
        path = self.path(given)
        for inner in path.rglob("*"):
            if inner.is_symlink() and not is_hidden(inner.relative_to(path)):
                self.path(inner)
        return path

    def attachment(self, item: Attachment) -> Attachment:
        """A URL is fetched here, so that every redirect is checked and nothing is fetched again later."""
        if isinstance(item.source, bytes):
            return item
        if not is_url(item.source):
            return replace(item, source=self.path(item.source), name=name_of(item))
        try:
            with self.reading():
                content = b"".join(download(str(item.source), self.max_bytes))
        except MediaError as error:
            raise unreadable(shown(item), error) from error
        return replace(item, source=content, name=name_of(item), copy=True)

    @contextmanager
    def reading(self, *sources: Path) -> Iterator[None]:
        """Within this, the thread fetches from allowed hosts only, and checks the files that these sources name."""
        folders = [one.parent if one.is_file() else one for one in sources]

        def check_path(name: str) -> None:
            if any(map(Path(name).is_relative_to, folders)):
                self.path(name)

        hosts, paths = request_checks.set([self._check_host]), path_checks.set([check_path])
        try:
            yield
        finally:
            request_checks.reset(hosts)
            path_checks.reset(paths)

    def _check_host(self, request: httpx.Request) -> None:
        url = request.url
        port = url.port or (443 if url.scheme == "https" else 80)
        names = {f"{url.host}:{port}", *([] if url.port else [url.host])}
        if names.isdisjoint(host.lower() for host in self.hosts):
            raise RefusedError(
                f"This server may not fetch from {url.netloc.decode()}. "
                "Send the file itself, or start it with --allow-host."
            )


def is_hidden(path: PurePath) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 - the methods of `Path` may raise
