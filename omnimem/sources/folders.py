"""Walk folders for media and notes, saying what is passed over."""

import mimetypes
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from omnimem.base.disk import has_store
from omnimem.base.errors import InputError
from omnimem.base.limits import MAX_NESTING

_NOTES = {".txt", ".md", ".markdown"}
_MEDIA_BEYOND_MIMETYPES = {".heic", ".heif", ".avif", ".webp", ".m4a", ".opus", ".flac", ".ogg", ".mkv"}


@dataclass(frozen=True)
class Found:
    """A file under `root`, or something that cannot be read, with the reason."""

    root: Path
    path: Path
    problem: str | None = None

    @property
    def is_note(self) -> bool:
        return self.path.suffix.lower() in _NOTES


def has_media_name(path: Path) -> bool:
    """Content decides what a file is. Its name decides only whether being unreadable is a failure."""
    kind = (mimetypes.guess_type(path.name)[0] or "").split("/")[0]
    suffix = path.suffix.lower()
    is_media = kind in {"image", "audio", "video"} and suffix not in {".svg", ".ts", ".m3u", ".m3u8"}
    return is_media or suffix in _MEDIA_BEYOND_MIMETYPES


def existing(paths: Sequence[Path]) -> list[Path]:
    """The paths, made absolute."""
    roots = [Path(os.path.abspath(path.expanduser())) for path in paths]  # noqa: PTH100
    if missing := [root for root in roots if not os.path.lexists(root)]:
        raise InputError(f"{missing[0]} does not exist. Check the path.")
    return roots


def walk(paths: Sequence[Path]) -> Iterator[Found]:
    """Every file in or under the paths, in name order. Hidden names, stores and links to folders are not entered."""
    for root in existing(paths):
        if root.is_dir():
            yield from _inside(root, root)
        else:
            yield _file(root.parent, root)


def _inside(root: Path, folder: Path) -> Iterator[Found]:
    if has_store(folder):  # its media belong to namespaces, which indexing would mix
        yield Found(root, folder, "it is a store or a backup; `omnimem export` and `import` move records")
        return
    try:
        children = sorted(folder.iterdir())
    except OSError as error:
        yield Found(root, folder, str(error.strerror))
        return
    for child in children:
        if child.name.startswith("."):
            yield Found(root, child, "it is hidden")
        elif not os.path.isdir(child):  # noqa: PTH112 - `is_dir` raises where it may not look
            yield _file(root, child)
        elif child.is_symlink():
            yield Found(root, child, "it is a link to a folder; name it to have it read")
        elif len(child.relative_to(root).parts) > MAX_NESTING:
            yield Found(root, child, f"it is over the limit of {MAX_NESTING} folders deep; name it to have it read")
        else:
            yield from _inside(root, child)


def _file(root: Path, path: Path) -> Found:
    if os.path.isfile(path):  # noqa: PTH113
        return Found(root, path)
    return Found(root, path, "it is a link to nothing" if path.is_symlink() else "it is not a regular file")
