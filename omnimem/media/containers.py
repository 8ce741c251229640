"""Open audio and video files with PyAV, and choose their tracks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import av
from av.container import InputContainer
from av.stream import Disposition

from omnimem.base.errors import MediaError
from omnimem.media import endings, formats

_OPTIONS = {"protocol_whitelist": "none"}  # FFmpeg would follow a playlist to other files and hosts


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    """Open a file by its content alone: FFmpeg is not told its name."""
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as nameless:
        try:
            container = av.open(nameless, "r", container_options=_OPTIONS, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            if endings.lacks_index(nameless):
                raise MediaError(
                    "it is damaged: it is cut short before its index, so none of it can be kept"
                ) from error
            raise MediaError("it is not a picture, recording or video, or its header is damaged") from error
        with container:
            with path.open("rb") as file:
                is_media = formats.is_media(file, container.format.name)
            if not is_media:
                raise MediaError("it is not a picture, recording or video in a format that omnimem reads")
            try:
                yield container
            except av.FFmpegError as error:
                raise MediaError(f"it is damaged ({error.strerror})") from error


def tracks(container: InputContainer, kind: str) -> list[Any]:
    """The "video" or "audio" tracks that can be played, FFmpeg's choice first. Cover art is not one."""
    best = container.streams.best("video" if kind == "video" else "audio")
    playable = [
        track
        for track in getattr(container.streams, kind)
        if track.codec_context and not track.disposition & Disposition.attached_pic
    ]
    return sorted(playable, key=lambda track: best is None or track.index != best.index)


def default_track(container: InputContainer, kind: Literal["video", "audio"]) -> Any:
    """The track that FFmpeg would play, or None."""
    return next(iter(tracks(container, kind)), None)


def origin(container: InputContainer) -> float:
    """The timestamp that a player shows as second zero."""
    return (container.start_time or 0) / av.time_base


def length(container: InputContainer) -> float | None:
    return container.duration / av.time_base if container.duration else None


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
