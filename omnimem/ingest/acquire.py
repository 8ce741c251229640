"""Turn paths, URLs and bytes into recognised files on disk."""

import os
import re
import shutil
import stat
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

from omnimem.base.disk import is_full, writing_in
from omnimem.base.errors import MediaError, MissingMediaError
from omnimem.base.files import FileInfo
from omnimem.base.limits import MAX_DOWNLOAD_BYTES
from omnimem.base.redaction import guard_http_log
from omnimem.base.storage import Store
from omnimem.base.types import Attachment, Report, warn
from omnimem.media.jobs import Glance, Probe
from omnimem.runtime.decode_pool import DecodePool
from omnimem.sources.folders import printable
from omnimem.sources.parsing import is_url, without_secrets

request_checks: ContextVar[Sequence[Callable[[Any], None]]] = ContextVar("request_checks", default=())
"""Each sees every request of a download, redirects too, before it is sent."""
path_checks: ContextVar[Sequence[Callable[[str], None]]] = ContextVar("path_checks", default=())
"""Each sees every path before its file is read, except those that were unpacked into the store."""

_LONG_COPY_BYTES = 64 << 20
_PLAIN_SUFFIX = re.compile(r"\.[a-z0-9]{1,5}")


@dataclass(frozen=True)
class Acquired:
    """A readable file: a staged copy, or the original in its place."""

    info: FileInfo
    path: Path
    staged: bool


@dataclass(frozen=True)
class Recognised(Attachment):
    """A file in place that was recognised a moment ago, and need not be hashed again."""

    info: FileInfo | None = None


@dataclass(frozen=True, kw_only=True)
class Streamed(Attachment):
    """An upload, whose content is not its `source` but an open file."""

    stream: BinaryIO


@dataclass(frozen=True, kw_only=True)
class Staged(Attachment):
    """An upload that lies at a `path` in the store's staging folder, and was recognised there. Storing moves it."""

    path: Path
    info: FileInfo


def acquire(
    store: Store, decoder: DecodePool, items: Sequence[Attachment], staging: Path
) -> list[Acquired | MediaError]:
    """Fetch or copy what the store is to keep, and recognise it all in the decoding workers."""
    results: dict[int, Acquired | MediaError] = {}
    unknown: dict[tuple[Path, bool], list[int]] = {}
    with writing_in(store.path):
        for at, item in enumerate(items):
            if isinstance(item, Recognised) and item.info:
                results[at] = Acquired(item.info, Path(os.fsdecode(item.source)), staged=False)
                continue
            if isinstance(item, Staged):
                results[at] = Acquired(item.info, item.path.replace(_new_path(item, staging)), staged=True)
                continue
            try:
                path = place(decoder, item, staging)
            except MediaError as error:
                results[at] = error
                continue
            is_staged = path.parent == staging  # an export's files are unpacked there beforehand
            if info := store.files.recognise(path):
                results[at] = Acquired(info, path, is_staged)
            else:
                unknown.setdefault((path, is_staged), []).append(at)
    for (path, is_staged), found in zip(unknown, decoder.collect([Probe(path) for path, _ in unknown]), strict=True):
        result = found if isinstance(found, MediaError) else Acquired(found[0], path, is_staged)
        results |= dict.fromkeys(unknown[path, is_staged], result)
    return [results[at] for at in range(len(items))]


def recognise(store: Store, decoder: DecodePool, paths: Sequence[Path]) -> list[FileInfo | MediaError]:
    """Return for each file, which stays in its place, what media it is or why it is none."""
    with store.files.staging() as staging:
        found = acquire(store, decoder, [Attachment(one, copy=False) for one in paths], staging)
    return [one.info if isinstance(one, Acquired) else one for one in found]


def source_of(item: Attachment) -> str | None:
    """Return the URL or absolute path at which an item can be looked for again."""
    if isinstance(item.source, bytes):
        return None
    return str(item.source) if is_url(item.source) else os.path.abspath(os.path.expanduser(item.source))  # noqa: PTH100, PTH111


def name_of(item: Attachment) -> str:
    source = source_of(item)
    if item.name or source is None:
        return item.name or "attachment"
    if is_url(source):
        return PurePosixPath(unquote(re.split("[?#]", source)[0])).name
    return printable(os.path.basename(source))  # noqa: PTH119 - a path takes ten times as long


def shown(item: Attachment) -> str:
    """Return an item as messages name it."""
    source = source_of(item)
    if source is None:
        return name_of(item)
    return printable(without_secrets(source) if is_url(source) else source)


def plain_suffix(name: str) -> str:
    """Return a name's extension, if it is safe in a name of ours."""
    suffix = Path(name).suffix.lower()
    return suffix if _PLAIN_SUFFIX.fullmatch(suffix) else ""


def unreadable(name: str, cause: MediaError) -> MediaError:
    remedy = "Check the path." if isinstance(cause, MissingMediaError) else "Repair or convert it, or leave it out."
    return type(cause)(f"Cannot read {name}: {cause}. {remedy}")


def report_damage(report: Report, name: str, info: FileInfo) -> None:
    """Warn, and say what is kept, if a file that is being stored is cut short."""
    if info.damage:
        warn(report, f"{name} {info.damage}. Index a whole copy if you have one.")


def place(decoder: DecodePool, item: Attachment, staging: Path) -> Path:
    """Return where an item can be read: in its own place, or as a copy in `staging`."""
    source = source_of(item) or ""
    path = _new_path(item, staging) if _is_copied(item) else Path(source)
    _check_path(source, staging)
    try:
        if isinstance(item, Streamed):
            with path.open("wb") as file:
                shutil.copyfileobj(item.stream, file)
        elif isinstance(item.source, bytes):
            path.write_bytes(item.source)
        elif is_url(source):
            with path.open("wb") as file:
                file.writelines(download(source, MAX_DOWNLOAD_BYTES))
        elif not stat.S_ISREG(os.stat(source).st_mode):  # noqa: PTH116
            raise MediaError("it is not a regular file (`omnimem index` takes folders)")
        elif item.copy:
            _check_before_long_copy(decoder, Path(source))
            shutil.copyfile(source, path)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise MissingMediaError("it does not exist") from error
    except (OSError, ValueError) as error:
        if is_full(error):
            raise  # no fault of this file's
        raise MediaError(getattr(error, "strerror", None) or str(error)) from error
    return path


def _new_path(item: Attachment, staging: Path) -> Path:
    return staging / (uuid.uuid4().hex + plain_suffix(name_of(item)))


def _is_copied(item: Attachment) -> bool:
    return item.copy or isinstance(item, Streamed) or isinstance(item.source, bytes) or is_url(item.source)


def _check_path(source: str, staging: Path) -> None:
    for check in path_checks.get():
        if source and not is_url(source) and not Path(source).is_relative_to(staging.parent):
            check(source)


def _check_before_long_copy(decoder: DecodePool, path: Path) -> None:
    if path.stat().st_size > _LONG_COPY_BYTES:
        [found] = decoder.collect([Glance(path)])
        if isinstance(found, MediaError):
            raise found


def download(url: str, max_bytes: int) -> Iterator[bytes]:
    import httpx

    guard_http_log()
    try:
        with (
            httpx.Client(follow_redirects=True, timeout=30, event_hooks={"request": [*request_checks.get()]}) as client,
            client.stream("GET", url) as response,
        ):
            if not response.is_success:
                raise MissingMediaError(f"the server answered {response.status_code} {response.reason_phrase}")
            announced, received = int(response.headers.get("Content-Length", 0)), 0
            for chunk in response.iter_bytes():
                if max(announced, received := received + len(chunk)) > max_bytes:
                    raise MediaError(f"it is over the {max_bytes / 1e9:.2g} GB limit for a download")
                yield chunk
    except (httpx.InvalidURL, UnicodeError) as error:
        raise MediaError("it is not a valid URL") from error
    except httpx.HTTPError as error:
        raise MissingMediaError(f"{urlsplit(url).hostname} cannot be reached ({type(error).__name__})") from error
