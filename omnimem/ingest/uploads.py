"""Make a turn of uploaded files: dated as a folder's files are, and with an id that sending them again repeats."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import count, zip_longest
from pathlib import Path

from omnimem.base.disk import writing_in
from omnimem.base.errors import ConflictError, InputError
from omnimem.base.times import DATE_SOURCE
from omnimem.base.types import Attachment, Record, Report, Turn, quietly
from omnimem.ingest.acquire import Streamed, name_of, plain_suffix, recognise
from omnimem.ingest.catalogue import record_of
from omnimem.ingest.folders import index_paths
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables
from omnimem.sources.bundles import Folder
from omnimem.sources.exports import Export
from omnimem.sources.files import FileContent, FileReader
from omnimem.sources.folders import FoundFile
from omnimem.sources.formats import document_format, read_export

_STEM_BYTES = 200


def turn_of(
    tables: Tables, decoder: DecodePool, given: Turn, files: Sequence[Streamed], modified: Sequence[float]
) -> Turn:
    """Return the turn with the files, which were last `modified` at these seconds of Unix time.

    Without a time it takes the earliest that they state, and without words their captions. A note gives its text.
    """
    turn = replace(given, id=_id(tables, given, files))
    versions = tables.turns.history(key) if (key := tables.turns.key_of(str(turn.id))) else []
    contents: list[FileContent] = []
    media: list[Attachment] = []
    notes: list[tuple[str, str]] = []
    for file, seconds in zip_longest(files, modified[: len(files)]):
        contents += (read := _read(tables, decoder, file, seconds) if _is_text(file) or not versions else [])
        media += read[0].pictures if read and not read[0].info else [file]
        notes += [(name_of(file), one.text) for one in read if not one.info]
    if versions:
        return replace(turn, media=media, text=versions[0].text, at=versions[0].at, metadata=versions[0].metadata)
    captions = "\n".join(dict.fromkeys(one.words for one in contents if one.info and one.words))
    texts = [given.text if given.text.strip() else captions, *(text for _, text in notes)]
    metadata = {"path": notes[0][0]} if len(notes) == 1 else {}
    turn = replace(turn, text="\n\n".join(filter(None, texts)), media=media, metadata=metadata)
    if given.at is None and (found := _date(tables, contents, has_words=bool(given.text.strip()))):
        return replace(turn, at=found[0], metadata=metadata | {DATE_SOURCE: found[1]})
    return turn


def add_chat(tables: Tables, models: Models, decoder: DecodePool, file: Streamed) -> Record | None:
    """Index a text file that is a chat export, and return its first record. For any other file, return None."""
    if not _is_text(file):
        return None
    with _staged(tables, file) as path:
        if not read_export(Export(Folder(path.parent), path.name, None), tables.store.files.staging):
            return None
        with tables.writes.under_way():
            report = index_paths(tables, models, decoder, [path], None, quietly, None)
    if id := next(filter(tables.turns.key_of, report.ids), None):
        return record_of(tables, id)
    raise ConflictError(f"All that {name_of(file)} holds was forgotten, and stays so.")


def _id(tables: Tables, turn: Turn, files: Sequence[Streamed]) -> str:
    """What was forgotten gets another, since to upload it is to ask for it."""
    digests = []
    for file in files:
        digests.append(hashlib.file_digest(file.stream, "sha256").digest())  # type: ignore[call-overload]
        file.stream.seek(0)
    return next(id for id in ids_of(turn, digests) if not tables.marks.is_forgotten(id))


def ids_of(turn: Turn, digests: Sequence[bytes]) -> Iterator[str]:
    """Yield the ids of an uploaded turn whose files have these SHA-256s: the first, and one after each forgetting."""
    digest = hashlib.sha256(json.dumps([turn.text, str(turn.at), turn.speaker]).encode() + b"".join(digests)).digest()
    return (hashlib.sha256(b"%s %d" % (digest, number)).hexdigest()[:32] for number in count())


def _is_text(file: Streamed) -> bool:
    return document_format(Path(name_of(file))) is not None


@contextmanager
def _staged(tables: Tables, file: Streamed) -> Iterator[Path]:
    """Give a copy of the file, named as nearly like it as is safe. An error calls it by its own name."""
    name = name_of(file)
    stem = re.sub(r"[^\w .,()-]", "_", Path(name).stem).encode()[:_STEM_BYTES].decode(errors="ignore").strip(".")
    with tables.store.files.staging() as staging, writing_in(tables.store.path):
        path = staging / f"{stem or 'file'}{Path(name).suffix if _is_text(file) else plain_suffix(name)}"
        with path.open("wb") as copy:
            shutil.copyfileobj(file.stream, copy)
        file.stream.seek(0)
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from error


def _read(tables: Tables, decoder: DecodePool, file: Streamed, modified: float | None) -> list[FileContent]:
    """Return what indexing would make of the file. A bad note raises; of bad media, storing them tells the cause."""
    with _staged(tables, file) as path:
        if modified is not None:
            os.utime(path, (modified, modified))
        report = Report()
        reader = FileReader([FoundFile(path.parent, path)], (), partial(recognise, tables.store, decoder), report)
        contents = [one for shot in reader.read(reader.groups, quietly) for one in shot]
        if _is_text(file) and report.failed:
            raise InputError(report.failed[0].reason)
        if any(not (one.info or one.text.strip()) for one in contents):
            raise InputError(f"{path} is empty. Choose a file with some text in it.")
        return contents


def _date(tables: Tables, contents: Sequence[FileContent], has_words: bool) -> tuple[datetime, str] | None:
    """Return a time and its source. Words that were just written are not dated by a modification time."""
    best = [(at, source) for one in contents for source, at in [*one.dates(tables.store.zone).items()][:1]]
    stated = [one for one in best if one[1] != "modified"]
    return min(stated if stated or has_words else best, default=None)
