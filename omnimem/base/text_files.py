"""Text files, in whatever encoding they were saved."""

import codecs
import io
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import chardet

from omnimem.base.errors import InputError
from omnimem.base.limits import MAX_DOCUMENT_BYTES, MAX_LINE_CHARACTERS

_ERAS = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO  # short notes are mistaken for rarer ones
_HEAD_STARTS = {"cp1252": 0.006, "cp1250": 0.001}  # a few words fit several encodings, and these are the commonest
_LONG_ASCII = re.compile(rb"(?<![\t-\r -~])([\t-\r -~]{200})[\t-\r -~]+([\t-\r -~]{200})")
_SOUND_CHARACTERS_PER_FAULT = 3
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
    encoding = _checked_encoding(data, path)
    text = _tidied(data.decode(encoding, _MARK_FAULTS))
    if "\0" in text:
        raise _not_text(path, f"has a stray NUL in line {_line_of(chr(0), text)}")
    if _FAULT in text:
        raise _invalid(path, _line_of(_FAULT, text), encoding)
    return text


def read_lines(path: Path) -> Iterator[str]:
    """Yield a text file's lines, however long the file is. Its beginning decides the encoding."""
    with _opened(path) as file:
        head = file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES)  # half a character would pass for a legacy one
        encoding = _checked_encoding(head, path)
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


def decode_head(head: bytes) -> str:
    """Return the beginning of a file as text, to tell its kind by. That of a binary file is empty."""
    encoding = _encoding_of(head)
    return _tidied(head.decode(encoding, "replace")) if encoding else ""


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error


def _encoding_of(data: bytes) -> str | None:
    """Return the likeliest encoding, or None if the data are binary.

    chardet weighs only the first 16 KB, so long runs of ASCII are left out. It takes a terminal's colours for binary.
    """
    sample = _LONG_ASCII.sub(rb"\1\2", data.replace(b"\x1b", b" "))
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=_ERAS,
        max_bytes=len(sample) + 1,
        compat_names=False,
        no_match_encoding=None,
    )
    best = max(guesses, key=lambda guess: guess["confidence"] + _HEAD_STARTS.get(guess["encoding"] or "", 0))
    return "utf-8" if best["encoding"] == "ascii" else best["encoding"]


def _checked_encoding(data: bytes, path: Path) -> str:
    """Refuses UTF-8 with a few damaged bytes, which fits a legacy encoding only with all its accents garbled."""
    if (encoding := _encoding_of(data)) is None:
        raise _not_text(path, "in an unknown encoding")
    if not encoding.startswith("utf"):
        text = data.decode("utf-8", _MARK_FAULTS)
        faults = text.count(_FAULT)
        if faults and len(text) - len(text.encode("ascii", "ignore")) - faults >= _SOUND_CHARACTERS_PER_FAULT * faults:
            raise _invalid(path, _line_of(_FAULT, text), "utf-8")
        log.warning("%s is not UTF-8, and was read as %s. If that is wrong, save it as UTF-8.", path, encoding)
    return encoding


def _tidied(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _line_of(character: str, text: str) -> int:
    return text.count("\n", 0, text.index(character)) + 1


def _not_text(path: Path, otherwise: str) -> InputError:
    return InputError(f"Cannot read {path}: it is binary, or {otherwise}. Save it as UTF-8 text.")


def _invalid(path: Path, line: int, encoding: str) -> InputError:
    name = encoding.upper().removesuffix("-SIG")
    return InputError(f"Cannot read {path}: line {line} is not valid {name}. Mend it and save the file as UTF-8.")
