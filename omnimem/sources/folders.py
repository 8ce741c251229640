"""Walk folders for their files, with a reason for each one that is passed over."""

import mimetypes
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from omnimem.base.checks import checked_path
from omnimem.base.disk import has_store
from omnimem.base.errors import InputError
from omnimem.base.limits import MAX_NESTING
from omnimem.base.tags import RAW_SUFFIXES

JUNK = "it holds a system's thumbnails, snapshots or deleted files"

_JUNK_FOLDERS = {
    *("@eadir", "#recycle", "#snapshot", "@sharesnap", "@tmp"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),  # QNAP
    *("$recycle.bin", "recycler", "system volume information"),
    *("__macosx", "network trash folder", "lost+found"),
}
_MEDIA_BEYOND_MIMETYPES = {".heic", ".heif", ".avif", ".webp", ".m4a", ".opus", ".flac", ".ogg", ".mkv"}
_DOCUMENTS = {".pdf", ".docx", ".pptx", ".xlsx", ".csv", ".tsv", ".html", ".htm", ".xhtml", ".epub"}


@dataclass(frozen=True)
class FoundFile:
    """A file under `root`, or something that cannot be read, with the reason."""

    root: Path
    path: Path
    problem: str | None = None


def has_media_name(path: Path) -> bool:
    """Whether a file is named as media are. That decides only whether being unreadable counts as a failure."""
    kind = (mimetypes.guess_type(path.name)[0] or "").split("/")[0]
    suffix = path.suffix.lower()
    is_media = kind in {"image", "audio", "video"} and suffix not in {".svg", ".ts", ".m3u", ".m3u8"}
    return is_media or suffix in _MEDIA_BEYOND_MIMETYPES or suffix in _DOCUMENTS or suffix in RAW_SUFFIXES


def existing(paths: Sequence[Path]) -> list[Path]:
    """Return the paths made absolute, or raise if one does not exist."""
    roots = [checked_path(path) for path in paths]
    if missing := [root for root in roots if not os.path.lexists(root)]:
        raise InputError(f"{missing[0]} does not exist. Check the path.")
    return roots


def walk(paths: Sequence[Path]) -> list[FoundFile]:
    """Return each file in or under the paths, in name order, and once even if it is named twice or linked to.

    Hidden folders, a system's own, stores and links to folders are not entered.
    """
    files: list[FoundFile] = []
    for root in existing(paths):
        files += _inside(root, root) if root.is_dir() else [_file(root.parent, root)]
    return list({one.path if one.problem else os.path.realpath(one.path): one for one in files}.values())


def by_folder(files: Sequence[FoundFile], claimed: Collection[Path]) -> dict[Path, list[Path]]:
    """Return these files and their families in each folder, but for claimed ones, and links that are not given."""
    given = {one.path for one in files if not one.problem}
    families: defaultdict[Path, set[bytes]] = defaultdict(set)
    for path in given:
        families[path.parent].add(family_name(path.name))
    listed = {
        folder: [one for one in folder.glob("[!.]*") if family_name(one.name) in names and one not in claimed]
        for folder, names in families.items()
    }
    return {
        folder: sorted(one for one in paths if one in given or (os.path.isfile(one) and not one.is_symlink()))  # noqa: PTH113
        for folder, paths in listed.items()
    }


def walk_part(root: Path, part: Path) -> list[FoundFile]:
    """Return what a walk of the root finds in or under one of its paths, or else why it does not get there."""
    return [*_inside(root, root, part.relative_to(root).parts)]


def _inside(root: Path, folder: Path, way: Sequence[str] = ()) -> Iterator[FoundFile]:
    if has_store(folder):  # its media belong to namespaces, which indexing would mix
        yield FoundFile(root, folder, "it is a store or a backup; `omnimem export` and `import` move records")
        return
    try:
        children = [folder / way[0]] if way else sorted(folder.iterdir())
    except OSError as error:
        yield FoundFile(root, folder, str(error.strerror))
        return
    for child in children:
        if child.name.startswith("."):
            yield FoundFile(root, child, "it is hidden")
        elif child.name.startswith("~$"):
            yield FoundFile(root, child, "it is a lock file of Office")
        elif child.name.casefold() in _JUNK_FOLDERS:
            yield FoundFile(root, child, JUNK)
        elif not os.path.isdir(child):  # noqa: PTH112 - `is_dir` raises where it may not look
            yield _file(root, child)
        elif child.is_symlink():
            yield FoundFile(root, child, "it is a link to a folder; name it to have it read")
        elif len(child.relative_to(root).parts) > MAX_NESTING:
            yield FoundFile(root, child, f"it is over the limit of {MAX_NESTING} folders deep; name it to have it read")
        else:
            yield from _inside(root, child, way[1:])


def _file(root: Path, path: Path) -> FoundFile:
    if os.path.isfile(path):  # noqa: PTH113
        return FoundFile(root, path)
    return FoundFile(root, path, "it is a link to nothing" if os.path.islink(path) else "it is not a regular file")  # noqa: PTH114


def family_name(name: str) -> bytes:
    """Return what a file's name shares with those of its sidecars and its shot's other files, and with few others.

    Their names may be cut short, be numbered in brackets, or have a word added.
    """
    beginning = os.fsencode(unicodedata.normalize("NFC", name).lower().partition(".")[0].partition("(")[0])
    return re.sub(rb"[-_]\D*$", b"", beginning[:32])


def printable(name: str | Path) -> str:
    """Return a file name as text, even if it is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
