"""The work that a decoding worker can be given. Decoders are imported only there, in `run`."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from omnimem.base.files import FileInfo, Piece
from omnimem.base.types import Modality
from omnimem.media.items import Shot, Stretch
from omnimem.protocols import Clip, Geometry, Picture, Pixels

if TYPE_CHECKING:
    from PIL.Image import Image

Region: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom, from 0 to 1."""

_REGION_SOURCE_SIDE = 4096
_LEAST_SHEET_SIDE = 64  # RapidOCR would enlarge a sliver to gigabytes
_LEAST_PROMPT_SIDE = 32  # Qwen-VL and others refuse less than a patch, or sides of over 200 to 1


@dataclass(frozen=True)
class Probe:
    """What a file is."""

    path: Path

    def run(self) -> Iterator[FileInfo | None]:
        from omnimem.media.probe import probe

        return probe(self.path)


@dataclass(frozen=True)
class Glance:
    """Fails if a file's header already shows that it will be refused."""

    path: Path

    def run(self) -> Iterator[None]:
        from omnimem.media.probe import header_facts

        header_facts(self.path)
        yield None


@dataclass(frozen=True)
class Passages:
    """A document's text."""

    path: Path
    format: str

    def run(self) -> Iterator[Piece]:
        from omnimem.media.documents.formats import read

        return read(self.path, self.format)


@dataclass(frozen=True)
class Shots:
    """A photo, the pages of a scan or a PDF, or the shots of a video or an animation, in a model's geometry."""

    path: Path
    info: FileInfo
    geometry: Geometry
    backend: str = "pyav"

    def run(self) -> Iterator[Shot | None]:
        from omnimem.media import images, shots

        side = 2 * max(self.geometry.width, self.geometry.height)
        pace = shots.Pace.of(self.info.duration)
        if self.info.modality == "video":
            from omnimem.media import video  # photos need no PyAV

            read = video.decord_frames if self.backend == "decord" else video.pyav_frames
            yield from shots.cut_shots(read(self.path, pace.inspect, side), pace, self.geometry)
            return
        if self.info.modality == "document":
            from omnimem.media.documents import pdf

            for at in self.info.pictured:
                yield Shot(at, at + 1, images.fit(pdf.picture(self.path, at, side), self.geometry)[np.newaxis])
            return
        with images.opened(self.path) as image:
            if images.is_animated(image):
                yield from shots.cut_shots(images.animation(image), pace, self.geometry)
            elif self.info.duration:
                for number, page in enumerate(islice(images.pages(image), int(self.info.duration))):
                    yield Shot(number, number + 1, images.fit(images.still(page, side), self.geometry)[np.newaxis])
            else:
                yield Shot(None, None, images.fit(images.still(image, side), self.geometry)[np.newaxis])


@dataclass(frozen=True)
class Sound:
    """A recording, or a video's sound, in stretches. See `audio.stretches` for `depth`."""

    path: Path
    rate: int
    seconds: float
    depth: float = 0.0

    def run(self) -> Iterator[Stretch]:
        from omnimem.media.audio import stretches

        return stretches(self.path, self.rate, self.seconds, self.depth)


@dataclass(frozen=True)
class Stills:
    """One picture for each of the seconds (None for a photo), its longer side at most `side`.

    A `region` is cut out of it, at as much of its resolution as fits.
    """

    path: Path
    modality: Modality
    seconds: Sequence[float | None]
    side: int
    region: Region | None = None

    def run(self) -> Iterator[Any]:
        for second in self.seconds:
            picture = self._picture(second or 0.0, _REGION_SOURCE_SIDE if self.region else self.side)
            if self.region:
                left, top, right, bottom = np.multiply(self.region, picture.size * 2)
                picture = picture.crop((int(left), int(top), math.ceil(right), math.ceil(bottom)))
            yield self._pack(picture)

    def _pack(self, picture: "Image") -> Pixels | list[Pixels] | Picture:
        picture.thumbnail((self.side, self.side))
        return np.asarray(picture)

    def _shorter_side(self, picture: "Image", side: int) -> int:
        """The least that is to be decoded."""
        return side

    def _picture(self, second: float, side: int) -> "Image":
        from omnimem.media import images, video

        if self.modality == "video":
            return video.frame_at(self.path, second, side)
        if self.modality == "document":
            from omnimem.media.documents import pdf

            return pdf.picture(self.path, int(second), side)
        with images.opened(self.path) as image:
            if not images.is_animated(image):
                page = images.page(image, int(second))
                return images.still(page, self._shorter_side(page, side))
            for _, end, frame in images.animation(image):  # noqa: B007
                if second < end:
                    break
            return frame


class Sheets(Stills):
    """The same pictures, ready to have their text read: each is a list of its parts."""

    def _pack(self, picture: "Image") -> list[Pixels]:
        from omnimem.media.images import padded, sheets

        return [np.asarray(padded(sheet, _LEAST_SHEET_SIDE)) for sheet in sheets(picture, self.side)]


class PromptPictures(Stills):
    """The same pictures, ready for a prompt. They carry none of the file's EXIF data."""

    def _shorter_side(self, picture: "Image", side: int) -> int:
        """No more than is kept, so that the thumbnail within a HEIC may do."""
        return max(1, side * min(picture.size) // max(picture.size))

    def _pack(self, picture: "Image") -> Picture:
        from omnimem.media.images import padded

        picture.thumbnail((self.side, self.side))
        picture.info.clear()
        padded(picture, min(self.side, _LEAST_PROMPT_SIDE)).save(output := io.BytesIO(), "JPEG", quality=92)
        return Picture(output.getvalue())


@dataclass(frozen=True)
class PromptClip:
    """The sound between two seconds, ready for a prompt."""

    path: Path
    start: float
    end: float

    def run(self) -> Iterator[Clip]:
        from omnimem.media.audio import excerpt

        yield Clip(excerpt(self.path, self.start, self.end))
