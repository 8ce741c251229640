"""Mail and calendars that are given as a turn's media. They are not media, but hold turns of their own."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from omnimem.base.errors import MediaError
from omnimem.base.types import Attachment, Failure, Report, quietly
from omnimem.ingest.acquire import Streamed, name_of, place, shown, source_of, unreadable
from omnimem.ingest.exports import store_export
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.bundles import Folder
from omnimem.sources.export_reader import ExportReader
from omnimem.sources.folders import FoundFile
from omnimem.sources.formats import stream_format
from omnimem.sources.parsing import is_url

_HEAD_BYTES = 64 << 10


def holds_turns(item: Attachment) -> bool:
    return stream_format(Path(name_of(item)), lambda: _head(item)) is not None


def store_enclosed(
    tables: Tables, models: Models, decoder: DecodePool, items: Sequence[Attachment], report: Report
) -> list[int]:
    """Store what the files hold, as `index` would, and return the keys. An unreadable one is in `report.failed`."""
    keys, staging = [], tables.store.files.staging
    for item in items:
        own = Report()
        with staging() as folder:
            try:
                path = place(decoder, replace(item, copy=False), folder)
            except MediaError as error:
                report.failed.append(Failure(shown(item), str(unreadable(shown(item), error))))
                continue
            if path.suffix.lower() != (suffix := Path(name_of(item)).suffix.lower()):
                path = Path(shutil.copy2(path, folder / f"given{suffix}"))
            for export in ExportReader(None, staging, own, decoder, tables.store.zone).read([FoundFile(folder, path)]):
                keys += store_export(tables, models, decoder, export, report, quietly)
        for theirs, ours in ((own.failed, report.failed), (own.skipped, report.skipped)):
            for one in theirs:
                source, reason = (text.replace(str(path), shown(item)) for text in (one.source, one.reason))
                ours.append(Failure(source, reason))
    return keys


def _head(item: Attachment) -> bytes:
    if isinstance(item, Streamed):
        head = item.stream.read(_HEAD_BYTES)
        item.stream.seek(-len(head), os.SEEK_CUR)
        return head
    if isinstance(item.source, bytes):
        return item.source[:_HEAD_BYTES]
    if not is_url(source := source_of(item) or "") and os.path.isfile(source):  # noqa: PTH113
        with suppress(MediaError):  # reading it as media says why
            return Folder(Path(source).parent).head(Path(source).name)
    return b""
