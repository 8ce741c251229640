"""Recognise a document, and read it within the limits. To add a format, give it a line in `_READERS`."""

import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from omnimem.base import limits
from omnimem.base.errors import MediaError
from omnimem.base.files import Piece
from omnimem.base.tags import plausible
from omnimem.base.text_files import decode_head
from omnimem.media.documents import Document, check_limit, damaged, encrypted
from omnimem.media.documents.delimited import is_table

_READERS = {
    "pdf": "pdf:read",
    "docx": "word:read",
    "pptx": "slides:read",
    "xlsx": "workbooks:read",
    "csv": "delimited:read",
    "html": "web:read_page",
    "epub": "web:read_book",
}
_MAIN_PARTS = {
    "docx": re.compile(r"word/document\d*\.xml"),
    "pptx": re.compile(r"ppt/presentation\.xml"),
    "xlsx": re.compile(r"xl/workbook\.xml"),
    "epub": re.compile(r"META-INF/container\.xml"),
}
_TEXT_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".html": "html", ".htm": "html", ".xhtml": "html"}
_HEAD_BYTES = 16 << 10
_PDF = re.compile(rb"\A\s*%PDF-")
_ZIP, _COMPOUND_FILE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_PAGE = re.compile(r"(?is)\s*(?:<\?xml[^>]*>\s*|<!--(?:(?!-->).)*-->\s*)*<(?:!doctype html|html)\b")
_TEMPLATE = re.compile(r"<\?php|<%|\{%")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\xad\ud800-\udfff\ufeff\ufffe\uffff]")
_FIRST_YEAR = 1990
_STOCK_DATES = {
    "1996-10-14T23:33",  # Excel's templates
    "2006-09-13T11:21",
    "2006-09-16T00:00",
    "2006-09-28T05:33",
    "2015-06-05T18:17",
    "2015-06-05T18:19",
    "2006-08-16T00:00",  # PowerPoint's
    "2013-12-23T23:15",  # python-docx
    "2013-01-27T09:14",  # python-pptx
    "2000-01-01T00:00",  # builds that are to be reproducible
    "2001-01-01T00:00",
}


def format_of(path: Path) -> str | None:
    """Return which kind of document a file is, if any. Raises `MediaError` for one that is locked or too large."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    suffix, size = path.suffix.lower(), -(-path.stat().st_size // 10**6)
    if _PDF.match(head) or (suffix == ".pdf" and b"%PDF-" in head[:1024]):
        check_limit(size, limits.MAX_PACKED_DOCUMENT_BYTES // 10**6, "MB")
        return "pdf"
    if head.startswith(_ZIP):
        return _zipped_format(path)
    if head.startswith(_COMPOUND_FILE):
        raise MediaError("it is encrypted, or in an old format of Office; save it as DOCX, XLSX or PPTX, unlocked")
    if found := _text_format(decode_head(head), suffix):
        check_limit(size, limits.MAX_PLAIN_DOCUMENT_BYTES // 10**6, "MB")
    return found


def refusal(path: Path) -> MediaError | None:
    """Return why a file that is named as a document, and is no media at all, cannot be read."""
    name = _TEXT_SUFFIXES.get(path.suffix.lower(), path.suffix.lower()[1:])
    return damaged(f"its content is not {name.upper()}") if name in _READERS else None


def read_through(path: Path, format: str) -> Generator[None, None, dict[str, Any]]:
    """Yield signs of life, and return the fields of `FileInfo` that only reading it all can give."""
    characters = 0
    with _faults_as_damage():
        document = _opened(path, format)
        for piece in _pieces(document):
            characters += len(piece.text)
            yield None
    return {
        "taken_at": _own_date(document.created),
        "characters": characters,
        "pages": document.pages,
        "pictured": document.pictured[: limits.MAX_PICTURED_PAGES],
        "scanned": document.scanned,
    }


def read(path: Path, format: str) -> Iterator[Piece]:
    """Yield a document's passages."""
    with _faults_as_damage():
        yield from (piece for piece in _pieces(_opened(path, format)) if piece.text)


def _opened(path: Path, format: str) -> Document:
    document: Document = resolve_name(f"{__package__}.{_READERS[format]}")(path)
    return document


def _pieces(document: Document) -> Iterator[Piece]:
    characters = 0
    for count, (page, text) in enumerate(document.passages, start=1):
        check_limit(page + 1, limits.MAX_PAGES, "pages")
        check_limit(count, limits.MAX_ROWS, "rows and sections")
        check_limit(characters := characters + len(text), limits.MAX_DOCUMENT_CHARACTERS, "characters")
        yield Piece(page, None, _UNPRINTABLE.sub("", text).strip())


@contextmanager
def _faults_as_damage() -> Iterator[None]:
    """The libraries raise these for a part that is cut short, missing or malformed."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, SyntaxError, LookupError, ValueError) as error:
        raise damaged(str(error)[:200]) from error


def _zipped_format(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile as error:
        raise damaged("it is cut short") from error
    found = next((name for name, part in _MAIN_PARTS.items() for one in members if part.fullmatch(one.filename)), None)
    if found is None:
        return None
    if any(member.flag_bits & 1 for member in members):
        raise encrypted()
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise damaged("it is packed in an unusual way")  # zipfile puts no bound on what the other methods yield
    room = max(limits.MIN_EXPANDED_BYTES, limits.MAX_EXPANSION * path.stat().st_size)
    unpacked = sum(member.file_size for member in members)  # zipfile yields no more than a member declares
    check_limit(-(-unpacked // 10**6), min(room, limits.MAX_PACKED_DOCUMENT_BYTES) // 10**6, "MB when unpacked")
    return found


def _text_format(head: str, suffix: str) -> str | None:
    """Text says little of what it is, so it is taken for a table only if its name does not say otherwise."""
    if _PAGE.match(head) and not _TEMPLATE.search(head):
        return "html"
    if head and suffix in _TEXT_SUFFIXES:
        return _TEXT_SUFFIXES[suffix]
    return "csv" if not suffix and is_table(head) else None


def _own_date(created: datetime | None) -> str | None:
    """Return an ISO time, unless it is that of a template or an unset clock, or lies in the future."""
    if created is None or created.isoformat()[:16] in _STOCK_DATES or created.year < _FIRST_YEAR:
        return None
    return plausible(created.isoformat())
