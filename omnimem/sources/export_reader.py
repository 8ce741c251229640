"""Find and read the exports among a folder's files. They come first, since they claim their attachments."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path

from omnimem.base.errors import InputError, MediaError
from omnimem.base.limits import MAX_FILE_BYTES
from omnimem.base.types import Failure, Report
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.decode_worker import End
from omnimem.sources import mailboxes
from omnimem.sources.bundles import Archive, Bundle, Folder, is_zip
from omnimem.sources.exports import DATE_ORDERS, Export, Item, LeftOut, Series, Setting, SourceTurn
from omnimem.sources.folders import FoundFile, printable
from omnimem.sources.formats import MAILBOX, Staging, StreamFormat, read_export, stream_format


def check_date_order(order: object) -> None:
    if order not in (None, *DATE_ORDERS):
        raise InputError(f"date_order must be 'dmy', 'mdy' or 'ymd', not {order!r}.")


class ExportReader:
    """Finds and reads exports, and tells `report` what it leaves out.

    Afterwards `claimed` has the paths of the exports and their attachments, and `errors` has an error for each export
    that was unreadable or empty.
    """

    def __init__(
        self, date_order: str | None, staging: Staging, report: Report, decoder: DecodePool, zone: tzinfo
    ) -> None:
        check_date_order(date_order)
        self.claimed: set[Path] = set()
        self.errors: list[InputError] = []
        self._date_order, self._staging, self._report = date_order, staging, report
        self._decoder, self._zone, self._owners = decoder, zone, frozenset[str]()

    def read(self, files: Sequence[FoundFile]) -> Iterator[Export]:
        """Yield each export with its turns. Its zip stays open until the next one is asked for."""
        paths = [file.path for file in files if not file.problem]
        mail = [path for path in paths if _stream_format(Folder(path.parent), path.name) is MAILBOX]
        self._owners = mailboxes.owners(self._decoder, mail)
        for path in paths:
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
            self._skip(path, "it holds no chat export, mail or calendar; unzip it to have its files read")
        elif (unread := len(archive.names) - read) > 0:
            self._skip(path, f"its files that no message names were not read: {unread:,}")

    def _read(self, bundle: Bundle, name: str) -> Iterator[Export]:
        export = Export(bundle, name, self._date_order)
        if format := _stream_format(bundle, name):
            self.claimed.add(export.path)
            with closing(self._stream(export, format)) as export.stream:
                yield export
            return
        try:
            if not read_export(export, self._staging):
                return
        except InputError as error:
            self._fail(export.path, error)
        else:
            self._report_skipped(export, bool(export.turns), "chat")
            yield export
        self.claimed.update(bundle.path / member for member in (name, *export.claimed))

    def _stream(self, export: Export, format: StreamFormat) -> Generator[SourceTurn | Series]:
        """Yield what a decoding process reads. What came before a fault in the file is kept."""
        is_used = False
        with self._staging() as folder:
            try:
                path = export.bundle.document(export.name, folder / "export", MAX_FILE_BYTES)
                saved_at, today = datetime.fromtimestamp(path.stat().st_mtime, UTC), datetime.now(self._zone).date()
                setting = Setting(export.path, saved_at, self._zone, today, self._owners)
                for _, item in self._decoder.stream([_Read(path, format, setting)]):
                    if isinstance(item, SourceTurn | Series):
                        is_used = True
                        yield item
                    elif isinstance(item, LeftOut):
                        export.skipped[item.kind] += 1
                    elif isinstance(item, Failure):
                        is_used = True
                        self._report.failed.append(Failure(printable(f"{export.path}, {item.source}"), item.reason))
                    elif isinstance(item, End) and item.error:
                        raise item.error
            except (MediaError, OSError) as error:
                self._fail(export.path, InputError(f"Cannot read {export.path}: {error}."))
                return
        if not (is_used or export.skipped):
            self._skip(export.path, "it has no messages or events")
        else:
            self._report_skipped(export, True, "file")

    def _report_skipped(self, export: Export, has_turns: bool, noun: str) -> None:
        path, skipped = export.path, [(kind, count) for kind, count in export.skipped.items() if count]
        if not has_turns:
            held = f" ({'; '.join(f'{kind}: {count:,}' for kind, count in skipped)})" if skipped else ""
            self._fail(path, InputError(f"{path} has no message to store{held}. Export the chat again."))
        elif skipped:
            kinds = "; ".join(f"{kind} ({count:,})" for kind, count in skipped)
            self._skip(path, f"the {noun} was read, and only these were left out: {kinds}")

    def _skip(self, path: Path, reason: str) -> None:
        self._report.skipped.append(Failure(printable(path), reason))

    def _fail(self, path: Path, error: InputError) -> None:
        self.errors.append(error)
        self._report.failed.append(Failure(printable(path), printable(str(error))))


@dataclass(frozen=True)
class _Read:
    """The job of a decoding process."""

    path: Path
    format: StreamFormat
    setting: Setting

    def run(self) -> Iterator[Item]:
        return self.format.read(self.path, self.setting)


def _stream_format(bundle: Bundle, name: str) -> StreamFormat | None:
    try:
        return stream_format(Path(name), partial(bundle.head, name))
    except MediaError:
        return None  # it is then reported as any other file is
