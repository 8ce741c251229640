"""What programs leave in the store's `eval` folder, which erasing anything forgotten removes whole."""

import base64
import hashlib
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from omnimem.base.disk import PRIVATE_FOLDER, writing_in
from omnimem.base.storage import Store

_LINE = re.compile(rb"^([0-9a-f]{32}) ([A-Za-z0-9+/=]*) \.$", re.MULTILINE)
_BATCH = 256
_MARK_BYTES = 16


def kept_path(store: Store, name: str, suffix: str) -> Path:
    return store.path / "eval" / f"programs-{_digest(name).decode()}{suffix}"


class Cache:
    """Encodings and replies, in a file that a purge erases.

    It is only appended to. A line that a kill cut short lacks its full stop, and is passed over.
    It opens with a random mark. Once a purge has taken that away, nothing is added: it may be of forgotten turns.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._path = store, kept_path(store, name, ".cache")
        with store.locked(), writing_in(store.path):
            if not self._read(_MARK_BYTES):
                self._path.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
                self._path.write_text(secrets.token_hex(_MARK_BYTES // 2))
            content = self._read()
        self._mark = content[:_MARK_BYTES]
        self._values = {key: base64.b64decode(value) for key, value in _LINE.findall(content)}

    def get(self, texts: Sequence[str], make: Callable[[list[str]], Sequence[bytes]]) -> list[bytes]:
        due = [text for text in dict.fromkeys(texts) if _digest(text) not in self._values]
        for start in range(0, len(due), _BATCH):
            batch = due[start : start + _BATCH]
            made = dict(zip(map(_digest, batch), make(batch), strict=True))
            self._values |= made
            self._append(made)
        return [self._values[_digest(text)] for text in texts]

    def _append(self, values: Mapping[bytes, bytes]) -> None:
        with self._store.locked(), writing_in(self._store.path):
            if self._read(_MARK_BYTES) == self._mark:
                with self._path.open("ab") as file:
                    file.writelines(b"\n%s %s ." % (key, base64.b64encode(value)) for key, value in values.items())

    def _read(self, size: int = -1) -> bytes:
        if not self._path.is_file():
            return b""
        with self._path.open("rb") as file:
            return file.read(size)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32].encode()
