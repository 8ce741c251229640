"""Hand a command to the server that is running on its store, whose models are loaded already."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from omnimem.base import errors
from omnimem.base.disk import ANNOUNCEMENT, store_path
from omnimem.base.limits import MAX_SERVED
from omnimem.base.types import Answer, Hit, Record
from omnimem.cli.options import MemoryOptions
from omnimem.cli.resident import Resident

if TYPE_CHECKING:
    import httpx

    from omnimem.memory import Memory

T = TypeVar("T")

_GREETING_SECONDS = 2
_FORM_BYTES = 500_000

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Remote:
    """The methods of `Memory` that need models."""

    client: "httpx.Client"

    def add(self, text: str, media: Sequence[str], **fields: Any) -> Record:
        return self._post("/v1/records", "turn", {"text": text, **fields}, media, Record)

    def search(self, *, media: Sequence[str], **body: Any) -> list[Hit]:
        return self._post("/v1/search", "search", body, media, list[Hit])

    def ask(self, *, media: Sequence[str], **body: Any) -> Answer:
        return self._post("/v1/ask", "ask", body, media, Answer)

    def _post(self, route: str, field: str, body: object, media: Sequence[str], kind: type[T]) -> T:
        """With media, the body goes in this `field` of a form, beside the files."""
        import httpx
        from pydantic import TypeAdapter

        try:
            with ExitStack() as stack:
                if files := [("files", stack.enter_context(Path(path).open("rb"))) for path in media]:
                    reply = self.client.post(f"{route}/upload", data={field: json.dumps(body)}, files=files)
                else:
                    headers = {"Content-Type": "application/json"}
                    reply = self.client.post(route, content=json.dumps(body), headers=headers)
            found = reply.json()
        except (httpx.HTTPError, ValueError) as error:
            raise errors.StoreError(
                f"The server at {self.client.base_url} gave no answer ({error}). See its log, or stop it and try again."
            ) from error
        if not reply.is_success:
            raise getattr(errors, found["error"], errors.OmnimemError)(found["message"])
        for warning in found.get("warnings", ()) if kind is Record else ():
            log.warning(warning)
        return TypeAdapter(kind).validate_python(found)


@contextmanager
def for_adding(options: MemoryOptions, media: Sequence[str]) -> Iterator["Memory | Remote"]:
    """The store's server, or else the memory itself."""
    with ExitStack() as stack:
        yield _server(stack, options, media, create=True) or stack.enter_context(options.open_or_create())


@contextmanager
def for_queries(options: MemoryOptions, media: Sequence[str], k: int) -> Iterator[Remote | Resident]:
    """The store's server, or else the resident process."""
    with ExitStack() as stack:
        yield (k <= MAX_SERVED and _server(stack, options, media, create=False)) or Resident(options)


def _server(stack: ExitStack, options: MemoryOptions, media: Sequence[str], create: bool) -> Remote | None:
    """The store's server, if one is running that would give the same result."""
    can_be_served = options.config is None and options.device == "auto" and all(map(_can_be_uploaded, media))
    return Remote(client) if can_be_served and (client := _connect(stack, options, media, create)) else None


def _can_be_uploaded(path: str) -> bool:
    return path.isprintable() and os.access(path, os.R_OK) and Path(path).is_file()


def _connect(stack: ExitStack, options: MemoryOptions, media: Sequence[str], create: bool) -> "httpx.Client | None":
    """None if no server is there, or if it will not serve us. Nothing is sent before it has proved that it has the key.

    A server that was killed leaves its announcement, and another user may since have taken its port.
    """
    if not (announcement := store_path(options.store) / ANNOUNCEMENT).is_file():
        return None
    import httpx

    from omnimem.server.keys import new_secret, proof

    try:
        announced = json.loads(announcement.read_text())
        client = stack.enter_context(httpx.Client(base_url=announced["url"], trust_env=False, timeout=None))
        key, challenge = str(announced["key"]), new_secret()
        health = client.get("/health", params={"challenge": challenge}, timeout=_GREETING_SECONDS).json()
        size = _FORM_BYTES + sum(Path(path).stat().st_size for path in media)
        if health["proof"] != proof(key, challenge) or size > health["max_upload_bytes"]:
            return None
        client.params = client.params.set("namespace", options.namespace)
        client.headers["Authorization"] = f"Bearer {key}"
        newest = client.get("/v1/records", params={"limit": 1}, timeout=_GREETING_SECONDS)
    except (httpx.HTTPError, OSError, ValueError, LookupError, TypeError):
        return None  # left by a server that was killed: the command opens the store itself
    return client if newest.is_success and (create or newest.json()) else None
