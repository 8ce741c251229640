"""Folders of work under way: files on their way in, and marks of writes. A free lock shows that the owner died."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from omnimem.base.disk import PRIVATE_FILE, PRIVATE_FOLDER, remove, writing_in
from omnimem.base.errors import ConflictError, InputError, MediaError, NotFoundError
from omnimem_stores.database import digest

STAGING, UNFINISHED = "staging", "unfinished"


class LockedFolders:
    """Subfolders that each belong to a process for as long as it holds their lock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def new(self, prefix: str = "") -> Iterator[Path]:
        """The folder stays behind unless the caller removes it."""
        path = self._folder / (prefix + secrets.token_hex(8))
        with ExitStack() as stack:
            with writing_in(self._folder.parent):
                self._folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
                stack.enter_context(_owned(path))
                path.mkdir()
            yield path

    def abandoned(self, prefix: str = "") -> list[str]:
        with writing_in(self._folder.parent):
            return [path.name for path in self._folder.glob(f"{prefix}*/") if _is_abandoned(path)]

    def remove(self, names: Iterable[str]) -> None:
        with writing_in(self._folder.parent):
            for name in names:
                with _owned(self._folder / name, wait=True):
                    remove(self._folder / name)


class MarkedWrites:
    """An empty folder stands for each write to a namespace, until that write has run its course."""

    def __init__(self, store: Path, namespace: str) -> None:
        self._folders = LockedFolders(store / UNFINISHED)
        self._prefix = f"{digest(namespace).hex()}-"

    @contextmanager
    def under_way(self) -> Iterator[None]:
        with self._folders.new(self._prefix) as mark:
            try:
                yield
            except (InputError, ConflictError, NotFoundError, MediaError):  # a refusal leaves nothing half done
                remove(mark)
                raise
            remove(mark)

    def interrupted(self) -> list[str]:
        return self._folders.abandoned(self._prefix)

    def note_interruption(self) -> None:
        with self._folders.new(self._prefix):
            pass

    def dismiss(self, interruptions: Iterable[str]) -> None:
        self._folders.remove(interruptions)


def _is_abandoned(path: Path) -> bool:
    try:
        with _owned(path):
            return path.exists()
    except Timeout:
        return False


@contextmanager
def _owned(path: Path, wait: bool = False) -> Iterator[None]:
    lock = path.with_name(f"{path.name}.lock")
    with FileLock(lock, mode=PRIVATE_FILE).acquire(blocking=wait):
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
