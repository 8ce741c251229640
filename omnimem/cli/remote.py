"""Hand a command to the server that is running on its store, whose models are loaded already."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from omnimem.base import errors
from omnimem.base.disk import ANNOUNCEMENT, store_path
from omnimem.base.limits import MAX_SERVED
from omnimem.base.types import Answer, Filters, Hit, Record
from omnimem.cli.options import open_existing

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
        return self._post("/v1/records", {"text": text, **fields}, Record, "turn", media)

    def search(self, query: str, k: int, *, media: Sequence[str], **filters: Unpack[Filters]) -> list[Hit]:
        return self._post("/v1/search", {"query": query, "k": k, **filters}, list[Hit], "search", media)

    def ask(self, question: str, k: int, *, history: Any, media: Sequence[str], **filters: Unpack[Filters]) -> Answer:
        return self._post(
            "/v1/ask", {"question": question, "k": k, "history": history, **filters}, Answer, "ask", media
        )

    def _post(self, route: str, body: object, kind: type[T], field: str = "", media: Sequence[str] = ()) -> T:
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
def reach(
    store: Path | None,
    namespace: str,
    config: str | None,
    device: str,
    media: Sequence[str] = (),
    new: bool = False,
    k: int = 1,
) -> Iterator["Memory | Remote"]:
    """The store itself, unless its server would do just the same. With `new`, it need not hold anything yet."""
    with ExitStack() as stack:
        is_plain = config is None and device == "auto" and k <= MAX_SERVED and all(map(_can_be_uploaded, media))
        if is_plain and (client := _connect(stack, store_path(store), namespace, media, new)):
            yield Remote(client)
        elif new:
            from omnimem.memory import Memory

            yield stack.enter_context(Memory(store, namespace, config, device=device))
        else:
            yield stack.enter_context(open_existing(store, namespace, config, device))


def _can_be_uploaded(path: str) -> bool:
    return path.isprintable() and os.access(path, os.R_OK) and Path(path).is_file()


def _connect(stack: ExitStack, store: Path, namespace: str, media: Sequence[str], new: bool) -> "httpx.Client | None":
    """None if no server is there, or if it will not serve us. Nothing is sent before it has proved that it has the key.

    A server that was killed leaves its announcement, and another user may since have taken its port.
    """
    if not (store / ANNOUNCEMENT).is_file():
        return None
    import httpx

    from omnimem.server.keys import new_secret, proof

    try:
        announced = json.loads((store / ANNOUNCEMENT).read_text())
        client = stack.enter_context(httpx.Client(base_url=announced["url"], trust_env=False, timeout=None))
        key, challenge = str(announced["key"]), new_secret()
        health = client.get("/health", params={"challenge": challenge}, timeout=_GREETING_SECONDS).json()
        size = _FORM_BYTES + sum(Path(path).stat().st_size for path in media)
        if health["proof"] != proof(key, challenge) or size > health["max_upload_bytes"]:
            return None
        client.params = client.params.set("namespace", namespace)
        client.headers["Authorization"] = f"Bearer {key}"
        newest = client.get("/v1/records", params={"limit": 1}, timeout=_GREETING_SECONDS)
    except (httpx.HTTPError, OSError, ValueError, LookupError, TypeError):
        return None  # left by a server that was killed: the command opens the store itself
    return client if newest.is_success and (new or newest.json()) else None
