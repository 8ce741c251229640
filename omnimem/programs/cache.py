"""Encodings and replies that programs have asked for, kept where a purge erases them."""

import base64
import hashlib
import re
from collections.abc import Callable, Sequence

from omnimem.disk import PRIVATE_FOLDER, writing_in
from omnimem.storage import Store

_LINE = re.compile(rb"^([0-9a-f]{32}) ([A-Za-z0-9+/=]*) \.$", re.MULTILINE)
_BATCH = 256


class Cache:
    """A file that is only appended to. A line that a kill cut short lacks its full stop, and is passed over."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._path = store, store.path / "eval" / f"programs-{_digest(name).decode()}.cache"
        with store.locked():
            lines = _LINE.findall(self._path.read_bytes()) if self._path.is_file() else []
        self._values = {key: base64.b64decode(value) for key, value in lines}

    def get(self, texts: Sequence[str], make: Callable[[list[str]], Sequence[bytes]]) -> list[bytes]:
        due = [text for text in dict.fromkeys(texts) if _digest(text) not in self._values]
        for start in range(0, len(due), _BATCH):
            batch = due[start : start + _BATCH]
            made = dict(zip(map(_digest, batch), make(batch), strict=True))
            self._values |= made
            with self._store.locked(), writing_in(self._store.path):
                self._path.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
                with self._path.open("ab") as file:
                    file.writelines(b"\n%s %s ." % (key, base64.b64encode(value)) for key, value in made.items())
        return [self._values[_digest(text)] for text in texts]


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32].encode()
