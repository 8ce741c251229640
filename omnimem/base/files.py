"""What is known of a media file before any model has seen it."""

from dataclasses import dataclass, field
from pathlib import Path

from omnimem.base.times import clock
from omnimem.base.types import Modality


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
    """What a file is. `id` is the SHA-256 of its content. An image has a duration if it has frames or pages.

    `essence` is a SHA-256 of what it shows or plays, without its metadata; older catalogues lack it.
    `breaks_off` is the second at which it ends, if it is cut short; `share_kept` is what is left of a picture that is.
    `spoilt_at` is the first second that cannot be played, if there is one before its end.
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
    share_kept: float | None = field(default=None, compare=False)
    spoilt_at: float | None = field(default=None, compare=False)

    @property
    def damage(self) -> str | None:
        """What is missing and what is kept, in words that follow the file's name. None if it is whole."""
        if self.breaks_off is not None:
            whole = f" of {clock(self.duration)}" if int(self.duration or 0) > self.breaks_off and self.duration else ""
            return f"is cut short at {clock(self.breaks_off)}{whole}: it is damaged, and only the part before is kept"
        if self.share_kept is not None:
            return f"is cut short: it is damaged, and only about {int(100 * self.share_kept)}% of the picture is kept"
        if self.spoilt_at is not None:
            return f"is damaged at {clock(self.spoilt_at)}: only the parts that still play are kept"
        return None
