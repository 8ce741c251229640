"""Small copies of media, to embed in the report. They are made in the decoding workers."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from more_itertools import chunked

from omnimem import Media, MediaError
from omnimem.media.jobs import Probe, Stills
from omnimem.protocols import SPEECH_RATE
from omnimem.runtime.decode_pool import DecodePool

BUDGET_BYTES = 8_000_000

_BATCH = 32
_PHOTO_SIDE = 320
_FRAME_SIDE = 192
_FRAME_POSITIONS = (0.15, 0.5, 0.85)
_JPEG_QUALITY = 60
_SOUND_SECONDS = 30
_BITS_PER_SECOND = 24_000


@dataclass(frozen=True)
class Preview:
    """A JPEG and an MP3, in base64. `note` says why there is neither."""

    number: int
    picture: str = field(default="", repr=False)
    width: int = 0
    height: int = 0
    sound: str = field(default="", repr=False)
    note: str = ""


def embed(media: Sequence[Media]) -> dict[str, Preview]:
    """Return a preview of each file, by id. Files come in order of importance, and the last may not fit."""
    previews: dict[str, Preview] = {}
    room = BUDGET_BYTES
    numbers = count()
    with closing(DecodePool()) as pool:
        for batch in chunked(media, _BATCH):
            jobs = [_Shrink(item.path, next(numbers)) for item in batch if room > 0]
            for item, job, made in zip(batch, jobs, pool.collect(jobs), strict=False):
                if isinstance(made, MediaError):
                    previews[item.id] = Preview(job.number, note=f"cannot be shown: {made}")
                elif (room := room - len(made[0].picture) - len(made[0].sound)) >= 0:
                    previews[item.id] = made[0]
    left_out = Preview(-1, note="left out, to keep the report small")
    return {item.id: previews.get(item.id, left_out) for item in media}


@dataclass(frozen=True)
class _Shrink:
    """A thumbnail, or a strip of frames, and the start of the sound."""

    path: Path
    number: int

    def run(self) -> Iterator[Preview]:
        [info] = filter(None, Probe(self.path).run())
        sound = self._sound() if info.modality == "audio" or info.has_sound else ""
        if info.modality == "audio":
            yield Preview(self.number, sound=sound)
        elif info.duration:
            seconds = [position * info.duration for position in _FRAME_POSITIONS]
            yield self._strip(Stills(self.path, info.modality, seconds, _FRAME_SIDE), sound)
        else:
            yield self._strip(Stills(self.path, info.modality, [None], _PHOTO_SIDE), sound)

    def _strip(self, stills: Stills, sound: str) -> Preview:
        from PIL import Image

        frames = [Image.fromarray(pixels) for pixels in stills.run()]
        width, height = frames[0].size
        strip = Image.new("RGB", (width * len(frames), height))
        for index, frame in enumerate(frames):
            strip.paste(frame, (index * width, 0))
        output = io.BytesIO()
        strip.save(output, "JPEG", quality=_JPEG_QUALITY, optimize=True)
        return Preview(self.number, _base64(output), strip.width, strip.height, sound)

    def _sound(self) -> str:
        import av

        from omnimem.media.audio import stretches

        start = next(stretches(self.path, SPEECH_RATE, _SOUND_SECONDS), None)
        if start is None:
            return ""
        frame = av.AudioFrame.from_ndarray(start.samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = SPEECH_RATE, 0
        output = io.BytesIO()
        with av.open(output, "w", format="mp3") as container:
            track = container.add_stream("mp3", rate=SPEECH_RATE, layout="mono", bit_rate=_BITS_PER_SECOND)
            container.mux([*track.encode(frame), *track.encode()])
        return _base64(output)


def _base64(content: io.BytesIO) -> str:
    return base64.b64encode(content.getvalue()).decode()
