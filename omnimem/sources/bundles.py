"""Where an export's files lie: a folder or a zip. Nothing outside it can be reached."""

import os
import shutil
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from omnimem.base.disk import writing_in
from omnimem.base.errors import InputError, MediaError
from omnimem.base.limits import MAX_EXPANSION, MAX_FILE_BYTES, MIN_EXPANDED_BYTES
from omnimem.sources.parsing import relative_parts

_HEAD_BYTES = 64 << 10
_DEPTHS = ("", "*/", "*/*/")
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1


class Folder:
    """Its files are used in place."""

    is_zipped = False

    def __init__(self, path: Path) -> None:
        self.path = path

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def starting_with(self, prefix: str, under: PurePosixPath) -> list[str]:
        """Return the files, at most two folders down, whose names begin so."""
        found = (path for depth in _DEPTHS for path in sorted((self.path / under).glob(f"{depth}{prefix}*")))
        return [path.relative_to(self.path).as_posix() for path in found if not os.path.isdir(path)]  # noqa: PTH112

    def head(self, name: str) -> bytes:
        try:
            with (self.path / name).open("rb") as file:
                return file.read(_HEAD_BYTES)
        except OSError as error:
            raise MediaError(str(error.strerror)) from error

    def document(self, name: str, target: Path, limit: int) -> Path:
        """Return the path of an export's own file. The user named it or its folder, so it may be a link."""
        return self.path / name

    def attachment(self, name: str, target: Path) -> Path:
        if not Path(os.path.realpath(self.path / name)).is_relative_to(self.path.resolve()):
            raise MediaError("it is a link that leads outside the export")
        return self.path / name


class Archive:
    """Its files are unpacked one at a time, to places of our choosing."""

    is_zipped = True

    def __init__(self, path: Path) -> None:
        try:
            self._file = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
            raise InputError(f"Cannot open {path} ({error}). If it was cut short, get it again.") from error
        self._members = {name: member for member in self._file.infolist() if (name := _name_of(member))}
        self._room = max(MIN_EXPANDED_BYTES, MAX_EXPANSION * path.stat().st_size)
        self.path, self.names = path, sorted(self._members)

    def close(self) -> None:
        self._file.close()

    def has(self, name: str) -> bool:
        return _composed(name) in self._members

    def starting_with(self, prefix: str, under: PurePosixPath) -> list[str]:
        paths = map(PurePosixPath, self.names)
        return [str(path) for path in paths if path.name.startswith(prefix) and path.is_relative_to(under)]

    def head(self, name: str) -> bytes:
        with self._opened(name) as member:
            return member.read(_HEAD_BYTES)

    def document(self, name: str, target: Path, limit: int) -> Path:
        size = self._members[_composed(name)].file_size  # zipfile yields no more than a member declares
        if size > limit:
            raise MediaError(f"it would unpack to over the limit of {limit / 1e9:g} GB")
        if size > self._room:
            raise MediaError(f"the zip would unpack to over {MAX_EXPANSION} times its size; if you trust it, unzip it")
        self._room -= size
        with self._opened(name) as member, writing_in(target.parent), target.open("wb") as copy:
            shutil.copyfileobj(member, copy)
        return target

    def attachment(self, name: str, target: Path) -> Path:
        return self.document(name, target, MAX_FILE_BYTES)

    @contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        member = self._members[_composed(name)]
        # zipfile puts no bound on what one read of the other methods yields.
        if member.flag_bits & _ENCRYPTED or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise MediaError("it is encrypted or packed in an unusual way; unzip it first")
        try:
            with self._file.open(member) as file:
                yield file
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, UnicodeError) as error:
            raise MediaError(f"the zip is damaged ({error}); get it again") from error


Bundle = Folder | Archive


def is_zip(path: Path) -> bool:
    """Whether a file is a zip by name and content: office documents begin as zips do, and a photo may be misnamed."""
    if path.suffix.lower() != ".zip":
        return False
    try:
        return Folder(path.parent).head(path.name).startswith(b"PK") or zipfile.is_zipfile(path)
    except MediaError:
        return True  # opening it says why not


def _name_of(member: zipfile.ZipInfo) -> str | None:
    """Return a member's path, or None for folders, hidden files and names that lead outside."""
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # many programs write UTF-8 without saying so; this one did not
            name = name.encode("cp437").decode()
    parts = relative_parts(name)
    if not parts or name.endswith("/") or any(part.startswith(".") for part in parts):
        return None
    return _composed("/".join(parts))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
