"""Upright frames of a video, one at a time, through PyAV or decord.

Every frame is decoded: seeking would find cuts only as finely as the key frames lie.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
from PIL import Image

from omnimem.base.errors import ConfigError, MediaError
from omnimem.media import containers
from omnimem.media.shots import TimedFrame

_FALLBACK_FRAMES_PER_SECOND = 25
_MIN_FRAMES_TO_SKIP = 5
_BT2020_CONSTANT_LUMINANCE = 10  # in FFmpeg's AVColorSpace


def pyav_frames(path: Path, every: float, side: int) -> Iterator[TimedFrame]:
    """A frame every so many seconds, and the last, with the shorter side at most `side`."""
    with containers.opened(path) as container:
        track = containers.default_track(container, "video")
        track.thread_type = "AUTO"
        if every * (track.average_rate or 0) >= _MIN_FRAMES_TO_SKIP:
            track.codec_context.skip_frame = "NONREF"  # no other frame needs these, and enough are left
        due, skipped, mirrored = 0.0, None, False
        for number, (start, end, frame) in enumerate(_timed(container, track)):
            if number == 0:  # reading side data keeps a frame in memory until the next garbage collection
                mirrored = _is_mirrored(frame)
            if start < due:
                skipped = start, end, frame
                continue
            due, skipped = start + every, None
            yield start, end, _upright(frame, track, side, mirrored)
        if skipped is not None:
            yield skipped[0], skipped[1], _upright(skipped[2], track, side, mirrored)


def frame_at(path: Path, second: float, side: int) -> Image.Image:
    """The frame on show at a second."""
    lead = 0.0
    while lead < second:  # in MPEG-TS and FLV a seek may land after its target, or after the last key frame
        with suppress(MediaError):  # reading from the start raises it, if the file is at fault
            start, picture = _play_until(path, second, side, seek=second - lead)
            if start <= second:
                return picture
        lead = max(1.0, 4 * lead)
    return _play_until(path, second, side, seek=None)[1]


def _play_until(path: Path, second: float, side: int, seek: float | None) -> tuple[float, Image.Image]:
    """The last frame that starts by a second, or else the first that is decoded, with its start."""
    with containers.opened(path) as container:
        track = containers.default_track(container, "video")
        if seek is not None and containers.length(container) and track.start_time is not None:
            container.seek(int((seek + containers.origin(container)) / track.time_base), stream=track)
        frames = _timed(container, track)
        since, _, shown = next(frames)
        for start, _, frame in frames:
            if start > second:
                break
            since, shown = start, frame
        return since, _upright(shown, track, side, _is_mirrored(shown))


def decord_frames(path: Path, every: float, side: int) -> Iterator[TimedFrame]:
    """The same frames through decord, which applies a video's rotation itself."""
    try:
        import decord
    except ImportError as error:
        raise ConfigError(
            'video_backend = "decord" needs an extra: pip install "omnimem[decord]", or use "pyav".'
        ) from error
    if _is_mirrored_or_stretched(path):  # decord heeds neither
        yield from pyav_frames(path, every, side)
        return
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


def _is_mirrored_or_stretched(path: Path) -> bool:
    with containers.opened(path) as container:
        track = containers.default_track(container, "video")
        return (track.sample_aspect_ratio or 1) != 1 or _is_mirrored(next(containers.decoded(container, track)))


def _is_mirrored(frame: Any) -> bool:
    """Whether the determinant of its display matrix is negative."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return bool(a * d < b * c)


def _upright(frame: Any, track: Any, side: int, mirrored: bool) -> Image.Image:
    width, height = _shrunk(frame.width * float(track.sample_aspect_ratio or 1), frame.height, side)
    options = {"width": width, "height": height, "interpolation": "AREA"}
    try:
        picture: Image.Image = frame.to_image(**options)
    except av.FFmpegError:  # FFmpeg does not convert from every colour space, and wrong hues beat no picture
        nearest = "bt2020" if frame.colorspace == _BT2020_CONSTANT_LUMINANCE else "itu709"
        picture = frame.to_image(**options, src_colorspace=nearest, dst_colorspace=nearest)
    if mirrored:  # `rotation` tells where the x axis goes, which leaves the y axis to flip
        picture = picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def _shrunk(width: float, height: float, side: int) -> tuple[int, int]:
    scale = min(1.0, side / min(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))
