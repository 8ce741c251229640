"""Import the chat exports among a folder's files."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from omnimem.base.errors import InputError
from omnimem.base.types import Describe, Failure, OnProgress, Report
from omnimem.ingest.acquire import printable
from omnimem.ingest.chats import Importer
from omnimem.ingest.identity import Identified, lines, whatsapp
from omnimem.ingest.indexer import Indexer
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.chats import formats
from omnimem.sources.chats.bundles import Archive, Folder, is_zip, opened
from omnimem.sources.chats.stamps import ORDERS
from omnimem.sources.exports import Export, Message
from omnimem.sources.folders import Found

_STAGE = "Storing messages"
_BATCH_MESSAGES = 256


class Exports:
    """`refusals` has the error of each export that could not be read, or had nothing in it."""

    def __init__(
        self,
        tables: Tables,
        models: Models,
        decoder: DecodePool,
        date_order: str | None,
        report: Report,
        progress: OnProgress,
    ) -> None:
        if date_order not in (None, *ORDERS):
            raise InputError(f"date_order must be 'dmy', 'mdy' or 'ymd', not {date_order!r}.")
        self.refusals: list[InputError] = []
        self._tables, self._models, self._decoder = tables, models, decoder
        self._date_order = date_order
        self._report = report
        self._progress = progress
        self._keys: dict[int, None] = {}

    def index(self, found: Sequence[Found], describe: Describe | None) -> list[Found]:
        """Returns the files that belong to no export."""
        claimed = {path for one in found if not one.problem for path in self._take(one.path)}
        if self._keys:
            indexer = Indexer(self._tables, self._models, self._decoder, list(self._keys), self._report, self._progress)
            indexer.perceive()
            indexer.describe(describe)
        return [one for one in found if one.path not in claimed]

    def _take(self, path: Path) -> list[Path]:
        if not is_zip(path):
            export = Export(Folder(path.parent), path.name, self._date_order)
            return [path.parent / name for name in self._import(export)]
        with ExitStack() as stack:
            try:
                archive = stack.enter_context(opened(path))
            except InputError as error:
                self._refuse(path, error)
            else:
                self._take_archive(archive)
        return [path]

    def _take_archive(self, archive: Archive) -> None:
        claimed = {one for name in archive.names for one in self._import(Export(archive, name, self._date_order))}
        if not claimed:
            self._skip(archive.path, "it holds no chat export; unzip it to have its files read")
        elif (others := len(archive.names) - len(claimed)) > 0:
            self._skip(archive.path, f"its files that no message names were not read: {others:,}")

    def _import(self, export: Export) -> set[str]:
        """Returns the names of the files that make up the export, if it is one."""
        if (format := formats.format_of(export)) is None:
            return set()
        try:
            with self._tables.store.files.staging() as staging:
                messages = formats.read(export, format, staging)
        except InputError as error:
            self._refuse(export.path, error)
        else:
            if messages is None:
                return set()
            self._store(export, format, messages)
        return {export.name, *export.claimed}

    def _store(self, export: Export, format: formats.Format, messages: list[Message]) -> None:
        skipped = "; ".join(f"{kind}: {count:,}" for kind, count in export.skipped.items() if count)
        if not messages:
            held = f" ({skipped})" if skipped else ""
            self._refuse(
                export.path, InputError(f"{export.path} has no message to store{held}. Export the chat again.")
            )
        elif skipped:
            self._skip(export.path, f"the chat was read, but for its {skipped}")
        if export.tombstones:
            self._tables.marks.add_tombstones(export.tombstones)
        identified = self._identified(export, format, messages) if messages else []
        importer = Importer(self._tables, self._decoder, export, self._report, self._keys)
        for start in range(0, len(messages), _BATCH_MESSAGES):
            self._progress(_STAGE, start, len(messages))
            importer.store(batch := identified[start : start + _BATCH_MESSAGES])
            self._progress(_STAGE, start + len(batch), len(messages))

    def _identified(self, export: Export, format: formats.Format, messages: list[Message]) -> list[Identified]:
        if format == "whatsapp":
            return whatsapp.identified(self._tables, messages)
        if format == "lines":
            return lines.identified(self._tables, self._models, messages, export.path)
        return list(map(Identified, messages))

    def _skip(self, path: Path, reason: str) -> None:
        self._report.skipped.append(Failure(printable(path), reason))

    def _refuse(self, path: Path, error: InputError) -> None:
        self.refusals.append(error)
        self._report.failed.append(Failure(printable(path), printable(str(error))))
