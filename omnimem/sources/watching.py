"""Notice what changes in a followed folder, and tell a deleted file from one on a disk that is away.

The system's notices only say where to look. What is found there is held against what was there before.
"""

import hashlib
import os
import time
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Event
from typing import NamedTuple, TypeAlias

from omnimem.sources.folders import FoundFile, family_name, has_media_name, walk_part

SETTLE_SECONDS = 0.7
"""How long a file must stay as it is before it is read, or stay away before it counts as gone."""
TICK_SECONDS = 0.1

_BURST_SECONDS = 3  # how long a settled file waits for others that are still arriving, such as a chat's photos
_LATEST_SECONDS = 30  # a log never settles
_LONGEST_RETRY_SECONDS = 300
_UNFINISHED = (".part", ".partial", ".crdownload", ".download", ".tmp", "~")

_State: TypeAlias = tuple[int, int, int] | None
"""A file's size and its two times of change, or None if it is not there."""


class _Identity(NamedTuple):
    device: int
    inode: int
    is_readable: bool


@dataclass
class _Change:
    state: _State
    since: float
    due: float
    tries: int = 0


@dataclass
class _Contents:
    """A folder as it was when its files were last indexed."""

    identity: _Identity | None
    files: dict[Path, _State] = field(default_factory=dict)


class FollowedFolder:
    """Call `look` for each notice, index what is `due`, and then call `done` or `put_off`.

    `mounts` has a digest of each folder at which a disk was ever seen.
    """

    def __init__(self, root: Path, mounts: set[str]) -> None:
        self.root, self.mounts = root, mounts
        self._folders: dict[Path, _Contents] = {}
        self._changes: dict[Path, _Change] = {}
        self._anchors: dict[Path, _Identity | None] = {}
        """The folders that can come or go without a notice."""

    def survey(self, stored: Iterable[Path]) -> list[FoundFile]:
        """Look at everything, and for the `stored` files under the root. Return what is passed over."""
        self._anchors = {self.root: _identity(self.root)}
        passed_over, now = self.look(self.root), time.monotonic()
        self._anchors |= {folder: _identity(folder) for folder in self._folders if _digest(folder) in self.mounts}
        for path in stored:
            if path not in self._changes and not self._known(path) and _is_under(path, self.root) and not _state(path):
                self._hold(path, None, now)
        return passed_over

    def look(self, part: Path) -> list[FoundFile]:
        """Find the changes in or under a path, and return what is passed over there."""
        found = walk_part(self.root, part)
        states = {one.path: _state(one.path) for one in found if not one.problem and self._is_wanted(one.path)}
        now = time.monotonic()
        for path in {*states, *self._known_under(part), *({part} & self._changes.keys())}:
            if path in self._changes or states.get(path) != self._known(path):
                self._hold(path, states.get(path), now)
        passed_over = [one for one in found if one.problem]
        for one in passed_over:
            if (identity := _identity(one.path)) and not identity.is_readable:
                self._anchors[one.path] = identity
        return passed_over

    @property
    def has_shifted(self) -> bool:
        """Whether a disk or an unreadable folder has come or gone since the last survey."""
        return any(_identity(folder) != identity for folder, identity in self._anchors.items())

    @property
    def is_settled(self) -> bool:
        return not self._changes

    def due(self) -> tuple[list[Path], list[Path]]:
        """Return the changes that have settled: the files that are there, and those that are gone."""
        now = time.monotonic()
        is_burst = any(now < change.since + SETTLE_SECONDS for change in self._changes.values())
        if is_burst and all(now < change.due + _BURST_SECONDS for change in self._changes.values()):
            return [], []
        for path in [path for path, change in self._changes.items() if change.due <= now and change.state]:
            self._hold(path, _state(path), now)
        due = sorted(path for path, change in self._changes.items() if change.due <= now)
        return [path for path in due if self._changes[path].state], [
            path for path in due if not self._changes[path].state
        ]

    def companions(self, paths: Iterable[Path]) -> set[Path]:
        """Return the indexed files of which these may have been sidecars or other halves."""
        stems = {(path.parent, family_name(path.name)) for path in paths}
        beside = (other for folder in {folder for folder, _ in stems} for other in self._files_in(folder))
        return {one for one in beside if one not in self._changes and (one.parent, family_name(one.name)) in stems}

    def is_new(self, path: Path) -> bool:
        return not self._known(path)

    def note_mounts(self, paths: Iterable[Path]) -> None:
        """Add to `mounts` the disks that these files lie on."""
        one_of_each_folder = {path.parent: path for path in paths}.values()
        for folder in filter(_is_mount, {folder for path in one_of_each_folder for folder in self._way_up(path)}):
            self.mounts.add(_digest(folder))
            self._anchors.setdefault(folder, _identity(folder))

    def sort_out(self, gone: Collection[Path]) -> tuple[set[Path], set[Path]]:
        """Return those of the files that were deleted, and the folders that keep the others out of reach."""
        has_files = cache(lambda folder: any(not one.problem for one in walk_part(self.root, folder)))
        is_all = len(gone) > 1 and len(gone) >= sum(len(contents.files) for contents in self._folders.values())
        is_emptied = is_all and not has_files(self.root)
        deleted, away = set(), set()
        for path in (path for path in gone if not os.path.lexists(path)):
            way = [*self._way_up(path)]
            home = next((folder for folder in way if os.path.lexists(folder)), self.root)
            identity = _identity(home)
            if is_emptied or not (identity and identity.is_readable and _is_absent(path)):
                away.add(self.root if is_emptied else home)
            elif self._was_seen_to_go(path, home):
                deleted.add(path)
            elif unplugged := [folder for folder in way if _digest(folder) in self.mounts and not _is_mount(folder)]:
                away.update(unplugged)
            elif has_files(home):
                deleted.add(path)
            else:
                away.add(home)
        self._anchors |= {folder: _identity(folder) for folder in away - self._anchors.keys()}
        return deleted, away

    def done(self, paths: Iterable[Path]) -> None:
        """Take the files as indexed."""
        folders: set[Path] = set()
        for path in paths:
            if state := self._changes.pop(path).state:
                folders.update(() if path.parent in folders else self._way_up(path))
                self._folders.setdefault(path.parent, _Contents(None)).files[path] = state
            else:
                self._files_in(path.parent).pop(path, None)
        for folder in folders:
            self._folders.setdefault(folder, _Contents(None)).identity = _identity(folder)

    def put_off(self, paths: Sequence[Path]) -> None:
        """Have the files tried again, ever later, and in two halves, so that one of them cannot hold up the rest."""
        now = time.monotonic()
        for at, change in enumerate(self._changes[path] for path in paths):
            change.tries += 1
            change.due = now + min(2**change.tries, _LONGEST_RETRY_SECONDS) * (1 if 2 * at < len(paths) else 1.5)

    def again(self, path: Path) -> None:
        """Have a file indexed once more, although it has not changed."""
        self._hold(path, _state(path), time.monotonic())

    def _hold(self, path: Path, state: _State, now: float) -> None:
        change = self._changes.setdefault(path, _Change(state, now, now + SETTLE_SECONDS))
        if state != change.state:
            is_overdue = state and now > change.since + _LATEST_SECONDS and not has_media_name(path)
            change.state, change.due = state, change.due if is_overdue else now + SETTLE_SECONDS

    def _is_wanted(self, path: Path) -> bool:
        """Not a download or an editor's copy, nor a link to what is indexed under its own name."""
        if path.name.lower().endswith(_UNFINISHED):
            return False
        return not (os.path.islink(path) and _is_under(path.resolve(), self.root.resolve()))  # noqa: PTH114

    def _files_in(self, folder: Path) -> dict[Path, _State]:
        return self._folders[folder].files if folder in self._folders else {}

    def _known(self, path: Path) -> _State:
        return self._files_in(path.parent).get(path)

    def _known_under(self, part: Path) -> Iterator[Path]:
        if self._known(part):
            yield part
        for folder, contents in self._folders.items() if part in self._folders else ():
            if _is_under(folder, part):
                yield from contents.files

    def _way_up(self, path: Path) -> Sequence[Path]:
        return path.parents[: len(path.parts) - len(self.root.parts)]

    def _was_seen_to_go(self, path: Path, home: Path) -> bool:
        """Whether a file lay on the disk of this folder above it, which is still the very same folder."""
        if not self._known(path):
            return False
        then, own = self._folders[home].identity, self._folders[path.parent].identity
        return bool(then and own and then == _identity(home) and own.device == then.device)


def notices(roots: Sequence[Path], store: Path, stop: Event) -> Generator[set[tuple[Path, Path]], None, None]:
    """Yield at every tick where something has happened, as pairs of a root and a path under it, until `stop` is set."""
    import watchfiles

    real = {root: root.resolve() for root in roots if (identity := _identity(root)) and identity.is_readable}
    if not real:
        yield from ticks(stop)
        return
    own, tick = store.resolve(), int(1000 * TICK_SECONDS)
    for changes in watchfiles.watch(
        *real.values(),
        watch_filter=None,
        debounce=2 * tick,
        rust_timeout=tick,
        yield_on_timeout=True,
        stop_event=stop,
        ignore_permission_denied=True,
    ):
        paths = {Path(name) for kind, name in changes if not (kind == kind.modified and os.path.isdir(name))}  # noqa: PTH112
        yield {
            (root, root / path.relative_to(top))
            for path in paths
            for root, top in real.items()
            if _is_under(path, top) and not _is_under(path, own)
        }


def ticks(stop: Event) -> Iterator[set[tuple[Path, Path]]]:
    """Yield no notices, at their pace."""
    while not stop.wait(TICK_SECONDS):
        yield set()


def _state(path: Path) -> _State:
    try:
        status = path.stat()
    except OSError:
        return None  # `sort_out` asks why
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_absent(path: Path) -> bool:
    """Whether the system says that there is no such file, and not that it cannot tell."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _identity(folder: Path) -> _Identity | None:
    try:
        status = folder.stat()
    except OSError:
        return None  # gone, or on a disk that does not answer
    return _Identity(status.st_dev, status.st_ino, os.access(folder, os.R_OK | os.X_OK))


def _is_mount(folder: Path) -> bool:
    return os.path.ismount(os.path.realpath(folder))


def _is_under(path: Path, folder: Path) -> bool:
    return path.parts[: len(folder.parts)] == folder.parts  # `is_relative_to` is ten times slower


def _digest(folder: Path) -> str:
    """A folder's name must not outlast its forgotten files."""
    return hashlib.sha256(os.fsencode(folder)).hexdigest()
