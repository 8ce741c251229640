"""The formats that `index` reads, besides media. To add one, write its reader and give it a line in `FORMATS`."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from omnimem.base.errors import InputError, MediaError
from omnimem.base.limits import MAX_EXPORT_BYTES, MAX_TEXT_CHARACTERS
from omnimem.base.text_files import read_text
from omnimem.sources import calendars, chatgpt, claude, jsonl, mailboxes, telegram, whatsapp
from omnimem.sources.exports import Export, IdScope, Item, Setting, SourceTurn

Staging: TypeAlias = Callable[[], AbstractContextManager[Path]]
"""Makes a temporary folder, into which a zip's files are unpacked."""


@dataclass(frozen=True)
class ExportFormat:
    """A file of many turns, such as a chat. It may lie in a zip, and name other files as its attachments.

    `recognises` judges by the file's name and beginning. `read` is given the whole file, on disk, and returns its
    turns, or None if it is not of this format after all.
    """

    suffixes: tuple[str, ...]
    recognises: Callable[[Export], bool]
    read: Callable[[Export, Path], Iterable[SourceTurn] | None]
    id_scope: IdScope = "global"


@dataclass(frozen=True)
class StreamFormat:
    """A file of any number of turns, such as a mailbox, which `read` yields one by one in a decoding process.

    A file without a suffix is of this format if `recognises` knows its first bytes.
    """

    suffixes: tuple[str, ...]
    recognises: Callable[[bytes], bool]
    read: Callable[[Path, Setting], Iterator[Item]]


@dataclass(frozen=True)
class DocumentFormat:
    """A file that becomes one turn, such as a note. `read` returns its text, or raises `InputError`."""

    suffixes: tuple[str, ...]
    read: Callable[[Path], str]


def _read_note(path: Path) -> str:
    return read_text(path, 4 * MAX_TEXT_CHARACTERS)  # a character has at most four bytes


FORMATS: list[ExportFormat | DocumentFormat] = [
    ExportFormat((".json",), chatgpt.recognises, chatgpt.read),
    ExportFormat((".json",), claude.recognises, claude.read),
    ExportFormat((".json",), telegram.recognises, telegram.read),
    ExportFormat((".jsonl", ".ndjson"), jsonl.recognises, jsonl.read, id_scope="file"),
    ExportFormat((".txt",), whatsapp.recognises, whatsapp.read, id_scope=None),
    DocumentFormat((".txt", ".md", ".markdown"), _read_note),
]
MAILBOX = StreamFormat((".eml", ".mbox", ".mbx"), mailboxes.recognises, mailboxes.read)
STREAM_FORMATS = [MAILBOX, StreamFormat((".ics", ".ical", ".icalendar"), calendars.recognises, calendars.read)]
UNKNOWN_FORMAT = "it is neither media, a document, a .txt or .md file, mail, a calendar nor a chat export"


def read_export(export: Export, staging: Staging) -> bool:
    """Fill in all of an export's turns, so that a mistake is met before any is stored. Return False if it is none."""
    formats = [one for one in _formats_of(export.path) if isinstance(one, ExportFormat) and one.recognises(export)]
    if not formats:
        return False
    with staging() as folder:
        unpacked = folder / "export"
        try:
            path = export.bundle.document(export.name, unpacked, MAX_EXPORT_BYTES)
            for format in formats:
                if (turns := format.read(export, path)) is not None:
                    export.turns, export.id_scope = list(turns), format.id_scope
                    return True
        except MediaError as error:
            raise InputError(f"Cannot read {export.path}: {error}.") from error
        except InputError as error:
            raise InputError(str(error).replace(str(unpacked), str(export.path))) from error
    return False


def stream_format(path: Path, head: Callable[[], bytes]) -> StreamFormat | None:
    """Return a file's format. `head` returns its first bytes, and is called only if its name has no real suffix."""
    if re.fullmatch(r"\.\w{1,10}", path.suffix):
        return next((one for one in STREAM_FORMATS if path.suffix.lower() in one.suffixes), None)
    beginning = head()
    return next((one for one in STREAM_FORMATS if one.recognises(beginning)), None)


def document_format(path: Path) -> DocumentFormat | None:
    return next((one for one in _formats_of(path) if isinstance(one, DocumentFormat)), None)


def _formats_of(path: Path) -> list[ExportFormat | DocumentFormat]:
    return [one for one in FORMATS if path.suffix.lower() in one.suffixes]
