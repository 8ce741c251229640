"""Files on their way in. They wait in the store's staging folder until a job has indexed them, or nobody comes back."""

import errno
import os
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from omnimem.base.disk import PRIVATE_FOLDER, writing_in
from omnimem.base.errors import ConflictError, InputError, NotFoundError
from omnimem.base.limits import MAX_NESTING
from omnimem.base.storage import Store
from omnimem.base.types import Failure
from omnimem.sources.parsing import relative_parts

_MAX_OPEN, _MAX_FILES, _IDLE_MINUTES = 64, 100_000, 30
_ROOT = "Uploaded"  # a chat may take its title from its folder
_NAME_FAULTS = {
    errno.EEXIST: "another of these files has the same path",
    errno.ENOTDIR: "another of these files has the name of its folder",
    errno.ENAMETOOLONG: "its name is too long; rename it",
    errno.EINVAL: "the store's disk cannot hold such a name; rename it",
    errno.EILSEQ: "the store's disk cannot hold such a name; rename it",
}
_GONE = (
    "There is no such upload. The server keeps one until it is indexed, until it stops, "
    f"or for {_IDLE_MINUTES} minutes without a file. Send the files again."
)


class Upload:
    """`failed` has the files that could not be put under `root`."""

    def __init__(self, store: Store, namespace: str) -> None:
        self.id, self.namespace = uuid.uuid4().hex, namespace
        self.failed: list[Failure] = []
        self._count, self._is_open, self._lock = 0, True, threading.Lock()
        self._keeper, self._held = ThreadPoolExecutor(1, "upload"), ExitStack()  # one thread must lock and unlock it
        self.root: Path = self._keeper.submit(self._make_root, store).result()

    def receive(self, name: str, modified: float | None, content: BinaryIO) -> None:
        """`name` is a relative path, with slashes."""
        with self._lock, writing_in(self.root.parents[2]):
            if not self._is_open:
                raise NotFoundError(_GONE)
            if self._count >= _MAX_FILES:
                raise InputError(f"An upload may have {_MAX_FILES:,} files. Send fewer at once, or follow the folder.")
            self._count += 1
            if fault := self._write(name, modified, content):
                self.failed.append(Failure(name, fault))

    def seal(self) -> None:
        """Waits for the file that is being written, and takes no other."""
        with self._lock:
            self._is_open = False

    def erase(self) -> None:
        self.seal()
        with self._keeper:
            self._keeper.submit(self._held.close).result()

    def _make_root(self, store: Store) -> Path:
        with ExitStack() as stack, writing_in(store.path):
            root = stack.enter_context(store.files.staging()) / _ROOT
            root.mkdir(PRIVATE_FOLDER)
            self._held = stack.pop_all()
        return root

    def _write(self, name: str, modified: float | None, content: BinaryIO) -> str | None:
        """Returns what is wrong with the name, if anything."""
        parts = relative_parts(name)
        if not parts or "/".join(parts) != name:
            return "its name is not a plain relative path; rename it"
        if len(parts) > MAX_NESTING + 1:
            return f"it is over the limit of {MAX_NESTING} folders deep; add its own folder"
        path = self.root.joinpath(*parts)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            copy = path.open("xb")
        except OSError as error:
            if error.errno in _NAME_FAULTS:
                return _NAME_FAULTS[error.errno]
            raise
        try:
            with copy:
                shutil.copyfileobj(content, copy)
        except OSError:
            path.unlink()  # half a file must not be indexed
            raise
        if modified is not None:
            os.utime(path, (modified, modified))
        return None


class Uploads:
    """Those that still take files. Each is found only through its own namespace."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._open: dict[str, tuple[Upload, threading.Timer]] = {}
        with store.files.staging():  # which erases what a killed server had received
            pass

    def begin(self, namespace: str) -> Upload:
        with self._lock:
            if len(self._open) >= _MAX_OPEN:
                raise ConflictError(f"{_MAX_OPEN} uploads are under way already. Try again later.")
            return self._keep(Upload(self._store, namespace))

    def get(self, namespace: str, id: str) -> Upload:
        """Its time to wait begins afresh."""
        with self._lock:
            return self._keep(self._pop(namespace, id))

    def take(self, namespace: str, id: str) -> Upload:
        """The caller must erase it."""
        with self._lock:
            upload = self._pop(namespace, id)
        upload.seal()
        return upload

    def close(self) -> None:
        for id in [*self._open]:
            self._give_up(id)

    def _keep(self, upload: Upload) -> Upload:
        timer = threading.Timer(60 * _IDLE_MINUTES, self._give_up, [upload.id])
        timer.daemon = True
        self._open[upload.id] = upload, timer
        timer.start()
        return upload

    def _pop(self, namespace: str, id: str) -> Upload:
        if id not in self._open or self._open[id][0].namespace != namespace:
            raise NotFoundError(_GONE)
        upload, timer = self._open.pop(id)
        timer.cancel()
        return upload

    def _give_up(self, id: str) -> None:
        with self._lock:
            found = self._open.pop(id, None)
        if found:
            found[1].cancel()
            found[0].erase()
