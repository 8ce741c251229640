"""Where the store and the machine's cache are, and writing files so that they are whole, private and on the disk."""

import errno
import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from omnimem.base.errors import InputError, StoreError

PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600

_PARTIAL = ".partial"
ANNOUNCEMENT = "server.json"
"""In a store: where its server listens."""

log = logging.getLogger("omnimem")


def store_path(store: str | os.PathLike[str] | None) -> Path:
    """The given folder, else `$OMNIMEM_STORE`, else the user's data folder."""
    from platformdirs import user_data_path

    return Path(store or os.environ.get("OMNIMEM_STORE") or user_data_path("omnimem")).expanduser().absolute()


def has_store(folder: Path) -> bool:
    return os.path.isfile(folder / "catalogue.sqlite")  # noqa: PTH113 - `is_file` raises where it may not look


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Make room on its disk, and try again." if is_full(error) else "Check its permissions and its disk."
        raise StoreError(f"Cannot write in {folder}: {error.strerror or error}. {remedy}") from error


@contextmanager
def new_folder(path: Path, store: Path) -> Iterator[Path]:
    """Fill a folder aside, then move its contents into place: subfolders first, then files by name."""
    aside = path / _PARTIAL
    with writing_in(path):
        if path.resolve().is_relative_to(store.resolve()):
            raise InputError(f"{path} is inside the store. Choose a folder outside it.")
        if path.exists() and (not path.is_dir() or {*path.iterdir()} - {aside}):
            raise InputError(f"{path} exists and is not an empty folder. Choose a new one.")
        remove(aside)  # of a run that was killed
        aside.mkdir(parents=True)
        try:
            make_private(path)
            yield aside
            for inner in aside.rglob("*"):
                sync(inner)
            for child in sorted(aside.iterdir(), key=lambda child: (child.is_file(), child.name)):
                child.rename(path / child.name)
            sync(path)
        finally:
            remove(aside)


def make_private(folder: Path) -> None:
    """Someone else's folder, or one on a disk without owners, cannot be changed."""
    if os.name == "posix" and folder.stat().st_uid == os.geteuid():
        folder.chmod(PRIVATE_FOLDER)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_path(name: str) -> Path:
    """Return a place in the machine's cache. It is for what comes of models alone: nothing of any user's."""
    if folder := os.environ.get("OMNIMEM_CACHE"):
        return Path(folder, name)
    from platformdirs import user_cache_path  # not at the top: encoders must import from a bare checkout

    return user_cache_path("omnimem") / name


def keep(path: Path, write: Callable[[Path], object]) -> None:
    """Write a file whole or not at all. A cache that cannot be written only costs time, so that is a warning."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as aside:
            write(Path(aside, path.name))
            Path(aside, path.name).replace(path)
    except OSError as error:
        log.warning("Cannot cache in %s (%s). Set OMNIMEM_CACHE to a writable folder.", path.parent, error.strerror)
