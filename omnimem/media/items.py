"""What decoding yields."""

from dataclasses import dataclass, field
from pathlib import Path

from omnimem.protocols import Pixels, Samples
from omnimem.types import Modality


@dataclass(frozen=True)
class Stamp:
    """A file's size and its time in nanoseconds, by which a change shows without reading it."""

    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class FileInfo:
    """What a file is. `id` is the SHA-256 of its content; only an animated image has a duration.

    `essence` is a SHA-256 of what it shows or plays, without its metadata; older catalogues lack it.
    `breaks_off` is the second at which it ends, if that is well before its header says.
    `stamp` is that of the place where it was just recognised, from before the content was read.
    """

    id: str
    modality: Modality
    duration: float | None = None
    has_sound: bool = False
    taken_at: str | None = None
    position: tuple[float, float] | None = None
    breaks_off: float | None = field(default=None, compare=False)
    stamp: Stamp | None = field(default=None, compare=False)
    essence: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Shot:
    """The distinct frames between two cuts; or a photo, as one frame without times."""

    start: float | None
    end: float | None
    frames: Pixels


@dataclass(frozen=True)
class Stretch:
    """Mono sound from a given second on."""

    start: float
    samples: Samples
    rate: int

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / self.rate
