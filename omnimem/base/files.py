"""Media files in a store: what each is, what was perceived in it, and what is said of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

from omnimem.base.times import clock
from omnimem.base.types import Match, Media, Modality
from omnimem.protocols import Vectors

StepName: TypeAlias = Literal["visual", "speech", "sound", "ocr", "caption", "document", "voices"]
TAG_MARK = "tags: "
_CAPTIONS_IN_SUMMARY = 5
_OPENING_PIECES, _OPENING_CHARACTERS = 30, 2000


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

    `words` are the captions and keywords in its tags.
    `essence` is a SHA-256 of what it shows or plays, without its metadata; older catalogues lack it.
    `breaks_off` is the second at which it ends, if it is cut short; `share_kept` is what is left of a picture that is.
    `spoilt_at` is the first second that cannot be played, if there is one before its end.
    `stamp` is that of the place where it was just recognised, from before the content was read.

    A document has a `format`, and a number of `characters`. A PDF also has `pages`, and lists from 0 those that are
    `pictured`, for the visual encoder, and those that are `scanned`, for OCR.
    """

    id: str
    modality: Modality
    duration: float | None = None
    has_sound: bool = False
    taken_at: str | None = None
    position: tuple[float, float] | None = None
    words: str = field(default="", compare=False)
    breaks_off: float | None = field(default=None, compare=False)
    stamp: Stamp | None = field(default=None, compare=False)
    essence: str | None = field(default=None, compare=False)
    share_kept: float | None = field(default=None, compare=False)
    spoilt_at: float | None = field(default=None, compare=False)
    format: str | None = field(default=None, compare=False)
    characters: int = field(default=0, compare=False)
    pages: int | None = field(default=None, compare=False)
    pictured: Sequence[int] = field(default=(), compare=False)
    scanned: Sequence[int] = field(default=(), compare=False)

    @property
    def has_pictures(self) -> bool:
        return self.modality in ("image", "video") or bool(self.pictured)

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


@dataclass(frozen=True)
class Piece:
    """What one step found in a file, or between two seconds of it.

    A page stands for one second, from 0 on. A passage of a document's own text has its page as `start`, and no `end`.
    """

    start: float | None
    end: float | None
    text: str
    vector: Vectors | None = None


Perceptions: TypeAlias = defaultdict[StepName, list[Piece]]


class Files(Protocol):
    """Media and what was perceived in them, by content hash."""

    def staging(self) -> AbstractContextManager[Path]:
        """A temporary folder inside the store, for files on their way in."""

    def recognise(self, path: Path) -> FileInfo | None:
        """The file last seen at a path, if its size and time are unchanged."""

    def register(self, info: FileInfo, path: Path, staged: bool) -> None:
        """Adopt a staged copy, or note where a file lay when `info` got its stamp."""

    def locate(self, id: str, preferred: Path | str | None = None) -> Path | None:
        """A place that still has this content: the preferred one, if it does."""

    def done(self, step: StepName, ids: Iterable[str], producer: str | None = None) -> set[str]:
        """Those of the files that a step has finished, with this producer or with any."""

    def pieces(self, id: str, step: StepName, producer: str | None = None, limit: int = -1) -> list[Piece]: ...

    def perceived(self, id: str) -> Perceptions:
        """The latest texts of all that was seen or heard in a file: without a document's own, and without voices."""

    def save(self, id: str, step: StepName, producer: str, pieces: Sequence[Piece]) -> None:
        """Finish a step, which outdates the rows of every turn that has the file."""

    def mark_damaged(self, id: str) -> None:
        """Hide a file from its records until a step succeeds on it, unless one already has."""

    def damaged_copies(self) -> Iterator[tuple[str, Path]]:
        """The id and path of each of the store's own copies that is gone or has changed. Reads them all."""

    def strays(self) -> list[Path]:
        """Copies that no turn has."""


def captioned(shots: Sequence[Piece], captions: Sequence[Piece]) -> list[Piece]:
    """The shots, each with its caption in place of its tags once it has one."""
    written = {caption.start: caption.text for caption in captions}
    return [replace(shot, text=written.get(shot.start, shot.text)) for shot in shots]


def match_in(media: Media | None, start: float | None, end: float | None, text: str) -> Match:
    """Return a match in a file. The seconds of a document are its page."""
    if media and media.modality == "document":
        return Match(media, None, None, text, None if start is None else int(start) + 1)
    return Match(media, start, end, text)


def opening(files: Files, id: str) -> str | None:
    """Return the beginning of a document's text, which ends in an ellipsis unless it is all."""
    pieces = [*files.pieces(id, "document", limit=_OPENING_PIECES), *files.pieces(id, "ocr", limit=_OPENING_PIECES)]
    text = "\n".join(piece.text for piece in sorted(pieces, key=lambda piece: piece.start or 0))
    is_cut = len(pieces) >= _OPENING_PIECES or len(text) > _OPENING_CHARACTERS
    return text[:_OPENING_CHARACTERS] + "…" * is_cut or None


def summarise(files: Files, id: str) -> tuple[str | None, str | None, str | None]:
    """A file's caption, transcript and OCR text."""
    found = files.perceived(id)
    seen = found["caption"] or found["visual"] or found["sound"]
    captions = _distinct(piece.text for piece in seen)[:_CAPTIONS_IN_SUMMARY]
    transcript = " ".join(piece.text for piece in found["speech"])
    ocr = "\n".join(_distinct(piece.text for piece in found["ocr"]))
    return " / ".join(captions) or None, transcript or None, ocr or None


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
