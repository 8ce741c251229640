"""Open audio and video files with PyAV, and choose their tracks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import av
from av.container import InputContainer
from av.stream import Disposition

from omnimem.errors import MediaError
from omnimem.media.essence import Essence, payload

# FFmpeg would follow a playlist to other files and hosts, and play a text file as a video.
_OPTIONS = {"protocol_whitelist": "none"}
_NOT_MEDIA = {"hls", "dash", "concat", "sdp", "tty", "bin", "adf", "idf", "xbin", "image2"}
_KINDS: tuple[Literal["video", "audio"], ...] = ("video", "audio")
_PACKETS_PER_REPORT = 1000


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    """Open a file by its content alone: FFmpeg is not told its name."""
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as nameless:
        try:
            container = av.open(nameless, "r", container_options=_OPTIONS, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise MediaError("it is not a picture, recording or video, or its header is damaged") from error
        with container:
            if container.format.name in _NOT_MEDIA or container.format.name.endswith("_pipe"):
                raise MediaError("it is not a picture, recording or video in a format that omnimem reads")
            try:
                yield container
            except av.FFmpegError as error:
                raise MediaError(f"it is damaged ({error.strerror})") from error


def default_track(container: InputContainer, kind: Literal["video", "audio"]) -> Any:
    """The track that FFmpeg would play, or None. Cover art is not one."""
    tracks = [container.streams.best(kind), *getattr(container.streams, kind)]
    return next(filter(_is_playable, tracks), None)


def _is_playable(track: Any) -> bool:
    return track is not None and bool(track.codec_context) and not track.disposition & Disposition.attached_pic


def origin(container: InputContainer) -> float:
    """The timestamp that a player shows as second zero."""
    return (container.start_time or 0) / av.time_base


def length(container: InputContainer) -> float | None:
    return container.duration / av.time_base if container.duration else None


def packet_ends(path: Path, essence: Essence) -> Iterator[float]:
    """Read a file through without decoding, and now and then give the second that has been reached."""
    with opened(path) as container:
        tracks = [track for kind in _KINDS for track in getattr(container.streams, kind) if _is_playable(track)]
        for track in tracks:
            shape = (track.width, track.height) if track.type == "video" else track.sample_rate
            essence.add(track.index, [repr(shape).encode()])
        reached = 0.0
        with suppress(av.FFmpegError):  # it has then been read as far as it goes
            for count, packet in enumerate(container.demux(tracks), start=1):
                if packet.size:
                    essence.add(packet.stream.index, payload(packet))
                if packet.pts is not None and packet.time_base:
                    end = (
                        (packet.pts + (packet.duration or 0))
                        * packet.time_base.numerator
                        / packet.time_base.denominator
                    )
                    reached = max(reached, end - origin(container))
                if count % _PACKETS_PER_REPORT == 0:
                    yield reached
        yield reached


def decoded(container: InputContainer, track: Any) -> Iterator[Any]:
    """A track's frames, stepping over damaged packets as a player does. None at all is an error."""
    damage: av.FFmpegError | None = None
    played = False
    try:
        for packet in container.demux(track):
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                damage = error
                continue
            played = played or bool(frames)
            yield from frames
    except av.FFmpegError as error:
        damage = error
    if not played:
        cause = damage.strerror if damage else "it is empty"
        raise MediaError(f"nothing of its {track.type} track can be decoded ({cause})") from damage
