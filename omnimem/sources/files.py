"""Read the files of a folder: first the exports, which claim their attachments, and then each file that is left."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from omnimem.base.checks import checked_text
from omnimem.base.errors import InputError, MediaError
from omnimem.base.files import FileInfo, Stamp
from omnimem.base.storage import Origin
from omnimem.base.types import Failure, OnProgress, Report
from omnimem.sources.bundles import Archive, Bundle, Folder, is_zip
from omnimem.sources.exports import DATE_ORDERS, Export
from omnimem.sources.folders import FoundFile, has_media_name, printable
from omnimem.sources.formats import UNKNOWN_FORMAT, Staging, document_format, read_export

POSITION_KEYS = ("latitude", "longitude")

_BATCH_FILES = 128
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (MINYEAR + 1, MAXYEAR))

Recognise: TypeAlias = Callable[[Sequence[Path]], Sequence[FileInfo | MediaError]]
"""Returns for each file what media it is, or why it is none."""


class ExportReader:
    """Finds and reads exports, and tells `report` what it leaves out.

    Afterwards `claimed` has the paths of the exports and their attachments, and `errors` has an error for each export
    that was unreadable or empty.
    """

    def __init__(self, date_order: str | None, staging: Staging, report: Report) -> None:
        if date_order not in (None, *DATE_ORDERS):
            raise InputError(f"date_order must be 'dmy', 'mdy' or 'ymd', not {date_order!r}.")
        self.claimed: set[Path] = set()
        self.errors: list[InputError] = []
        self._date_order, self._staging, self._report = date_order, staging, report

    def read(self, files: Iterable[FoundFile]) -> Iterator[Export]:
        """Yield each export with its turns. Its zip stays open until the next one is asked for."""
        for path in (file.path for file in files if not file.problem):
            yield from self._read_zip(path) if is_zip(path) else self._read(Folder(path.parent), path.name)

    def _read_zip(self, path: Path) -> Iterator[Export]:
        self.claimed.add(path)
        try:
            archive = Archive(path)
        except InputError as error:
            self._fail(path, error)
            return
        claimed_before = len(self.claimed)
        with closing(archive):
            for name in archive.names:
                yield from self._read(archive, name)
        if not (read := len(self.claimed) - claimed_before):
            self._skip(path, "it holds no chat export; unzip it to have its files read")
        elif (unread := len(archive.names) - read) > 0:
            self._skip(path, f"its files that no message names were not read: {unread:,}")

    def _read(self, bundle: Bundle, name: str) -> Iterator[Export]:
        export = Export(bundle, name, self._date_order)
        try:
            if not read_export(export, self._staging):
                return
        except InputError as error:
            self._fail(export.path, error)
        else:
            self._report_skipped(export)
            yield export
        self.claimed.update(bundle.path / member for member in (name, *export.claimed))

    def _report_skipped(self, export: Export) -> None:
        path, skipped = export.path, "; ".join(f"{kind}: {count:,}" for kind, count in export.skipped.items() if count)
        if not export.turns:
            held = f" ({skipped})" if skipped else ""
            self._fail(path, InputError(f"{path} has no message to store{held}. Export the chat again."))
        elif skipped:
            self._skip(path, f"the chat was read, but for its {skipped}")

    def _skip(self, path: Path, reason: str) -> None:
        self._report.skipped.append(Failure(printable(path), reason))

    def _fail(self, path: Path, error: InputError) -> None:
        self.errors.append(error)
        self._report.failed.append(Failure(printable(path), printable(str(error))))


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
            return Origin(self.file.path, self.info.id, is_note=False, essence=self.info.essence)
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
