"""Read the files of a folder that no export has claimed, each as a turn of its own."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from omnimem.base.checks import checked_text
from omnimem.base.errors import InputError, MediaError
from omnimem.base.files import FileInfo, Stamp
from omnimem.base.places import POSITION_KEYS
from omnimem.base.storage import Origin
from omnimem.base.types import Failure, OnProgress, Report
from omnimem.sources.folders import FoundFile, has_media_name, printable
from omnimem.sources.formats import UNKNOWN_FORMAT, document_format

_BATCH_FILES = 128
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (MINYEAR + 1, MAXYEAR))

Recognise: TypeAlias = Callable[[Sequence[Path]], Sequence[FileInfo | MediaError]]
"""Returns for each file what media it is, or why it is none."""


@dataclass(frozen=True)
class FileContent:
    """A file that makes a turn by itself: a document with its `text`, or media with their `info`."""

    file: FoundFile
    made_at: datetime | str
    text: str
    info: FileInfo | None

    @property
    def origin(self) -> Origin:
        if self.info:
            return Origin(
                self.file.path, self.info.id, is_note=self.info.modality == "document", essence=self.info.essence
            )
        return Origin(self.file.path, text_digest(self.text), is_note=True)

    @property
    def metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = {"path": printable(self.file.path.relative_to(self.file.root).as_posix())}
        if self.info and self.info.position:
            metadata.update(zip(POSITION_KEYS, self.info.position, strict=True))
        return metadata


def read_files(
    files: Sequence[FoundFile], recognise: Recognise, report: Report, progress: OnProgress
) -> Iterator[FileContent]:
    """Yield the content of each document and media file, and tell `report` of every other file."""
    for start in range(0, len(files), _BATCH_FILES):
        progress("Reading files", start, len(files))
        batch = files[start : start + _BATCH_FILES]
        paths = [file.path for file in batch if not (file.problem or document_format(file.path))]
        media = dict(zip(paths, recognise(paths), strict=True))
        for file in batch:
            name, info = printable(file.path), media.get(file.path)
            if file.problem or (isinstance(info, MediaError) and not has_media_name(file.path)):
                report.skipped.append(Failure(name, file.problem or UNKNOWN_FORMAT))
            elif isinstance(info, MediaError):
                report.failed.append(Failure(name, str(info)))
            else:
                try:
                    text, info = ("", info) if info else _read_document(file.path, recognise)
                    yield FileContent(file, _made_at(file.path, info), text, info)
                except InputError as error:
                    report.failed.append(Failure(name, printable(str(error))))
    progress("Reading files", len(files), len(files))


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _read_document(path: Path, recognise: Recognise) -> tuple[str, FileInfo | None]:
    """Return a document's text, or else what media it is: it may be a picture under the wrong name."""
    format = document_format(path)
    assert format is not None
    try:
        return checked_text(format.read(path), "It"), None
    except InputError:
        [info] = recognise([path])
        if isinstance(info, MediaError):
            raise
        return "", info


def _made_at(path: Path, info: FileInfo | None) -> datetime | str:
    """Return the time that a file states, or else the time of its last change."""
    if info and info.taken_at:
        return info.taken_at
    try:
        seconds = ((info and info.stamp) or Stamp.of(path)).modified / 10**9
    except OSError as error:
        raise InputError(f"it went away while it was being read ({error.strerror})") from error
    if not _EARLIEST <= seconds < _LATEST:
        raise InputError("its modification time is no date; set it with `touch`")
    return datetime.fromtimestamp(seconds, UTC)
