"""Upright frames of a video, one at a time, through PyAV or decord."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from omnimem.errors import ConfigError, MediaError
from omnimem.media import containers
from omnimem.media.shots import TimedFrame

_FALLBACK_FRAMES_PER_SECOND = 25
_MIN_FRAMES_TO_SKIP = 5


def pyav_frames(path: Path, every: float, side: int) -> Iterator[TimedFrame]:
    """A frame every so many seconds, and the last, with the shorter side at most `side`."""
    with containers.opened(path) as container:
        track = containers.default_track(container, "video")
        track.thread_type = "AUTO"
        if every * (track.average_rate or 0) >= _MIN_FRAMES_TO_SKIP:
            track.codec_context.skip_frame = "NONREF"  # no other frame needs these, and enough are left
        due, skipped = 0.0, None
        for start, end, frame in _timed(container, track):
            if start < due:
                skipped = start, end, frame
                continue
            due, skipped = start + every, None
            yield start, end, _upright(frame, track, side)
        if skipped is not None:
            yield skipped[0], skipped[1], _upright(skipped[2], track, side)


def frame_at(path: Path, second: float, side: int) -> Image.Image:
    """The frame on show at a second."""
    with containers.opened(path) as container:
        track = containers.default_track(container, "video")
        if containers.length(container) and track.start_time is not None:
            container.seek(int((second + containers.origin(container)) / track.time_base), stream=track)
        shown = None
        for start, _, frame in _timed(container, track):
            if shown is not None and start > second:
                break
            shown = frame
        return _upright(shown, track, side)


def decord_frames(path: Path, every: float, side: int) -> Iterator[TimedFrame]:
    """The same frames through decord, which applies a video's rotation itself."""
    try:
        import decord
    except ImportError as error:
        raise ConfigError(
            'video_backend = "decord" needs an extra: pip install "omnimem[decord]", or use "pyav".'
        ) from error
    try:
        with path.open("rb") as file:  # decord takes only UTF-8 names, and would hold a file object in memory
            by_number = Path(f"/dev/fd/{file.fileno()}")
            reader = decord.VideoReader(str(by_number if by_number.exists() else path), num_threads=1)
        due = 0.0
        for index in range(len(reader)):
            start, end = map(float, reader.get_frame_timestamp(index))
            if start < due and index < len(reader) - 1:
                reader.skip_frames(1)
                continue
            due = start + every
            picture = Image.fromarray(reader.next().asnumpy())
            yield start, end, picture.resize(_shrunk(*picture.size, side), Image.Resampling.BOX)
    except (decord.DECORDError, RuntimeError, StopIteration) as error:
        raise MediaError('decord cannot decode it, though video_backend = "pyav" may') from error


def _timed(container: Any, track: Any) -> Iterator[tuple[float, float, Any]]:
    """Frames with their times, which never run backwards. A raw stream's frames are counted."""
    usual = 1 / float(track.average_rate or track.guessed_rate or _FALLBACK_FRAMES_PER_SECOND)
    origin, start, end = containers.origin(container), 0.0, 0.0
    for frame in containers.decoded(container, track):
        start = end if frame.time is None else max(start, frame.time - origin)
        end = start + (float(frame.duration * track.time_base) if frame.duration else usual)
        yield start, end, frame


def _upright(frame: Any, track: Any, side: int) -> Image.Image:
    width, height = _shrunk(frame.width * float(track.sample_aspect_ratio or 1), frame.height, side)
    picture: Image.Image = frame.to_image(width=width, height=height, interpolation="AREA")
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def _shrunk(width: float, height: float, side: int) -> tuple[int, int]:
    scale = min(1.0, side / min(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))
