"""Text files, in whatever encoding they were saved."""

import codecs
import io
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from omnimem.errors import InputError
from omnimem.limits import MAX_DOCUMENT_BYTES, MAX_LINE_CHARACTERS

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
    (codecs.BOM_UTF8, "UTF-8"),
)
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_MAX_CONTROL_SHARE = 0.1
_SOUND_CHARACTERS_PER_FAULT = 3
_MAX_WESTERN_SHARE = 0.2
_WESTERN = "£€°©®§½«»…\u2013\u2014\u2018\u2019\u201c\u201d\u00a0"
_HEAD_BYTES = 4 << 20
_MARK_FAULTS, _FAULT = "omnimem.mark", "\udc80"  # no encoding yields a lone surrogate

log = logging.getLogger("omnimem")
codecs.register_error(_MARK_FAULTS, lambda error: (_FAULT, getattr(error, "end", 0)))


def read_text(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> str:
    """Return a file's text, without a byte order mark and with `\\n` line ends. `limit` is in bytes."""
    with _opened(path) as file:
        size, data = os.fstat(file.fileno()).st_size, b""
        if size <= limit:
            data = file.read(-1 if size else limit + 1)  # a pipe has no size, and may have no end
    if max(size, len(data)) > limit:
        raise InputError(f"Cannot read {path}: it is over the limit of {limit / 1e6:,.0f} MB. Divide it.")
    text = _decode_as(_encoding_of(data, path), data, path)
    if not _is_text(text):
        raise _not_text(path)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: Path) -> Iterator[str]:
    """The same a line at a time, however long the file is. Its beginning decides the encoding."""
    with _opened(path) as file:
        head = file.read(_HEAD_BYTES)
        if len(head) == _HEAD_BYTES and 0 not in head:
            head = head.rstrip(bytes(range(128, 256)))  # it may end within a character
        encoding = _encoding_of(head, path)
        file.seek(0)
        with io.TextIOWrapper(file, encoding, errors=_MARK_FAULTS) as lines:
            for number, line in enumerate(iter(partial(lines.readline, MAX_LINE_CHARACTERS + 1), ""), start=1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"Cannot read {path}: line {number} is over the limit of {MAX_LINE_CHARACTERS:,} characters. "
                        "Divide it."
                    )
                if _FAULT in line:
                    raise _invalid(path, number, encoding)
                yield line.removeprefix("\ufeff").removesuffix("\n")


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error


def _encoding_of(data: bytes, path: Path) -> str:
    for mark, marked in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return marked
    if b"\0" in data:
        is_stray = data.count(0) < _MAX_CONTROL_SHARE * len(data) and _is_mostly_utf8(data.replace(b"\0", b""))
        encoding = None if is_stray else _guess_wide(data)
    elif _is_mostly_utf8(data):
        encoding = "UTF-8"
    elif encoding := _guess_legacy(data):
        log.warning("%s is not UTF-8, and was read as %s. If that is wrong, save it as UTF-8.", path, encoding)
    if encoding is None:
        raise _not_text(path)
    return encoding


def _not_text(path: Path) -> InputError:
    return InputError(f"Cannot read {path}: it is binary, or in an unknown encoding. Save it as UTF-8 text.")


def _invalid(path: Path, line: int, encoding: str) -> InputError:
    return InputError(f"Cannot read {path}: line {line} is not valid {encoding}. Mend it and save the file as UTF-8.")


def _decode_as(encoding: str, data: bytes, path: Path) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _invalid(path, data[: error.start].decode(encoding, "replace").count("\n") + 1, encoding) from error


def _is_text(text: str) -> bool:
    return "\0" not in text and len(_CONTROL.findall(text)) <= _MAX_CONTROL_SHARE * len(text)


def _is_mostly_utf8(data: bytes) -> bool:
    """Tell UTF-8, even damaged, from a legacy encoding, as which all its accents would be garbled."""
    sound = data.decode("utf-8", "ignore")
    faults = len(data.decode("utf-8", "replace")) - len(sound)
    return len(sound) - _count_ascii(sound) >= _SOUND_CHARACTERS_PER_FAULT * faults and _is_text(sound)


def _count_ascii(text: str) -> int:
    return len(text.encode("ascii", "ignore"))


def _guess_wide(data: bytes) -> str | None:
    """Read unmarked UTF-16 or UTF-32. Only the right byte order keeps the spaces and line ends."""
    readings = {}
    for encoding in _WIDE_ENCODINGS:
        with suppress(UnicodeDecodeError):  # which rules that encoding out
            readings[encoding] = codecs.getincrementaldecoder(encoding)().decode(data, final=len(data) != _HEAD_BYTES)
    scores = {encoding: _count_ascii(text) for encoding, text in readings.items() if _is_text(text)}
    return max(scores, key=scores.__getitem__, default=None)


def _guess_legacy(data: bytes) -> str | None:
    """Name the likeliest encoding. Short texts say little, and then the commonest encoding wins."""
    accents = [character for character in data.decode("cp1252", "replace") if not character.isascii()]
    if 0 < len(accents) <= _MAX_WESTERN_SHARE * len(data) and all(one.isalpha() or one in _WESTERN for one in accents):
        return "cp1252"
    matches = from_bytes(data)
    best = matches.best()
    if best is None:
        return None
    for match in matches:
        as_likely = match.chaos <= best.chaos and match.coherence >= best.coherence
        if as_likely and "cp1252" in match.could_be_from_charset:
            return "cp1252"
    return best.encoding
