"""The store's own copies of media, named by their content."""

import filecmp
from collections.abc import Collection
from pathlib import Path

from omnimem.base.disk import PRIVATE_FILE, PRIVATE_FOLDER, remove, sync, writing_in

MEDIA = "media"


class MediaFolder:
    def __init__(self, store: Path) -> None:
        self.path = store / MEDIA

    def adopt(self, staged: Path, name: str) -> None:
        """Move a file in, and wait for the disk. It takes the place of a copy that has been damaged."""
        target = self.path / name
        with writing_in(self.path):
            if target.exists() and filecmp.cmp(staged, target, shallow=False):
                return
            for folder in (self.path, target.parent):
                if not folder.is_dir():
                    folder.mkdir(PRIVATE_FOLDER)
                    sync(folder.parent)
            staged.chmod(PRIVATE_FILE)
            sync(staged)
            staged.replace(target)
            sync(target.parent)

    def strays(self, names: Collection[str]) -> list[Path]:
        """The files but those named, which a writer leaves when it is killed between a file and the catalogue."""
        return [path for path in self.path.glob("*/*") if path.relative_to(self.path).as_posix() not in names]

    def keep_only(self, names: Collection[str]) -> None:
        for path in self.strays(names):
            remove(path)
        for folder in self.path.glob("*/"):
            if not any(folder.iterdir()):
                folder.rmdir()
