"""The machine's cache, for what is computed from models alone. Nothing of any user's may go there."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

log = logging.getLogger("omnimem")


def cache_path(name: str) -> Path:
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
