"""Find and read the exports among a folder's files. They come first, since they claim their attachments."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from omnimem.base.errors import InputError
from omnimem.base.types import Failure, Report
from omnimem.sources.bundles import Archive, Bundle, Folder, is_zip
from omnimem.sources.exports import DATE_ORDERS, Export
from omnimem.sources.folders import FoundFile, printable
from omnimem.sources.formats import Staging, read_export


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
