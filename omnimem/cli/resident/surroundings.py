"""What a resident process must have in common with a command to stand in for it, and where the two meet."""

import hashlib
import inspect
import os
import re
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from omnimem.base.disk import PRIVATE_FOLDER

_OF_THE_SHELL = re.compile(
    r"_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|WINDOWID|GPG_TTY|STY|XDG_SESSION_ID|OMNIMEM_STORE"
    r"|(SSH|TMUX|TERM|ITERM|KITTY|KONSOLE|GNOME_TERMINAL|WEZTERM|WT|STARSHIP|ATUIN|HYPERFINE)(_.*)?"
)
_RIGHTS = ("Umask", "CapEff", "NoNewPrivs", "Seccomp", "Cpus_allowed:")
_LONGEST_FOLDER = 90  # a socket's whole path has at most 103 bytes
_PACKAGE = Path(__file__).parents[2]


def private_folder() -> Path | None:
    """Return a folder that no other user can enter or replace, or None. It is never in the home folder."""
    user = os.geteuid()
    for parent in filter(None, [os.environ.get("XDG_RUNTIME_DIR"), os.environ.get("TMPDIR"), "/tmp"]):
        folder = Path(parent, f"omnimem-{user}")
        with suppress(OSError):  # the next place may do
            above = folder.parent.stat()
            is_safe = above.st_uid in (0, user) and (above.st_mode & stat.S_ISVTX or not above.st_mode & 0o022)
            if is_safe and folder.is_absolute() and len(bytes(folder)) <= _LONGEST_FOLDER:
                folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
                found = folder.lstat()
                if stat.S_ISDIR(found.st_mode) and found.st_uid == user and not found.st_mode & 0o077:
                    return folder
    return None


def import_paths() -> list[Path]:
    return [Path(folder).absolute() for folder in sys.path]


def fingerprint() -> str:
    """Return a digest of this process's Python, installed packages, environment, rights and limits."""
    import resource

    packages = [path for folder in import_paths() for path in folder.glob("*-info")]
    facts: list[object] = [
        (sys.executable, sys.version, import_paths()),
        change_times([*packages, *(package / "entry_points.txt" for package in packages)]),
        sorted(item for item in os.environ.items() if not _OF_THE_SHELL.fullmatch(item[0])),
        (os.getegid(), os.getgroups(), os.nice(0), Path("/").stat().st_ino),
        [resource.getrlimit(getattr(resource, name)) for name in dir(resource) if name.startswith("RLIMIT_")],
    ]
    if (own := Path("/proc/self")).is_dir():  # a sandbox may share its /tmp with what runs outside it
        facts += [line for line in (own / "status").read_text().splitlines() if line.startswith(_RIGHTS)]
        facts += [path.readlink() for path in sorted(own.glob("ns/*")) if not path.name.endswith("children")]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def change_times(paths: Iterable[str | Path]) -> dict[str, int]:
    """Return when each of the files that exist was last written, replaced or moved."""
    times = {}
    for path in sorted(map(str, paths)):
        with suppress(OSError):
            times[path] = os.stat(path).st_ctime_ns  # noqa: PTH116 - for thousands of files
    return times


class LoadedCode:
    """The files of this process's modules, as they were when it `started`, in nanoseconds."""

    def __init__(self, started: int) -> None:
        self._started, self._roots = started, tuple(sys.path)
        self._times: dict[str, int] = {}
        self._note(path for path in _PACKAGE.rglob("*.*") if path.suffix != ".pyc")

    def note_imports(self) -> None:
        files = (inspect.getattr_static(module, "__file__", None) for module in [*sys.modules.values()])
        self._note(file for file in files if isinstance(file, str) and file not in self._times)

    def is_current(self) -> bool:
        return change_times(self._times) == self._times

    def _note(self, paths: Iterable[str | Path]) -> None:
        """A file that has changed since the start may have done so after its import, unless a library generated it."""
        for path, time in change_times(paths).items():
            self._times[path] = min(time, self._started) if path.startswith(self._roots) else time
