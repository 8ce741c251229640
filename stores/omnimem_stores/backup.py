"""Copy a store while it is written to. Writers wait only while the latest changes are copied."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from omnimem.base.disk import PRIVATE_FOLDER, new_folder, remove
from omnimem_stores.database import CATALOGUE, Database
from omnimem_stores.media_folder import MEDIA
from omnimem_stores.staging import UNFINISHED

Stamps = dict[str, tuple[int, int]]


def back_up(store: Path, database: Database, target: Path) -> None:
    copied: Stamps = {}

    def mirror() -> None:
        for name in (MEDIA, "segments", UNFINISHED):
            _mirror(store / name, aside / name, copied)

    with new_folder(target, store) as aside, ExitStack() as stack:
        mirror()
        with database.locked():
            mirror()
            write_catalogue = stack.enter_context(database.snapshot())
        write_catalogue(aside / CATALOGUE)


def _mirror(source: Path, target: Path, copied: Stamps) -> None:
    """Copy what is new or changed, and remove what has gone."""
    target.mkdir(PRIVATE_FOLDER, exist_ok=True)
    outdated = {*target.iterdir()}
    for entry in _entries(source):
        copy = target / entry.name
        with suppress(FileNotFoundError):  # a writer removed it just now; the pass under the lock is the exact one
            if entry.is_dir():
                _mirror(Path(entry), copy, copied)
            elif copied.get(entry.path) != (stamp := _stamp(entry.stat())) or copy not in outdated:
                shutil.copy(entry, copy)
                copied[entry.path] = stamp
            outdated.discard(copy)
    for path in outdated:
        remove(path)


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if not entry.name.endswith(".lock"))


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
