"""Open audio and video files with PyAV, and choose their tracks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

import av
from av.container import InputContainer
from av.stream import Disposition

from omnimem.base.errors import MediaError
from omnimem.base.limits import MAX_SECONDS
from omnimem.media import truncation

_OPTIONS = {"protocol_whitelist": "none"}  # FFmpeg would follow a playlist to other files and hosts
# The formats that are read, by FFmpeg's names. It would also find media inside a document, or play a text.
# These begin with a signature of their own.
_SIGNED = frozenset(
    """4xm aa aiff amr ape asf ast au avi avr bfstm bink bonk brstm caf cine dhav dirac dnxhd dsf dss dtshd dv ea
    film_cpk flac flic flv gxf hca hxvs iamf iff ifv ircam ivf ivr kux live_flv lxf matroska mlv mmf moflex mov mpc
    mpc8 mpjpeg mtv mxf nistsphere nsp nsv nut nuv ogg oma osq paf pvf qcp qoa r3d rka rm roq sds shn smjpeg smk sox
    swf tak thp tta vag voc vqf w64 wav wavarc wsd wtv wv wve xwma yuv4mpegpipe""".split()  # noqa: SIM905
)
_START_CODE = rb"\x00*\x01"  # what is left of it after any zeros
_MPEG_SOUND = rb"\xff[\xe0-\xff]"
# These are bare runs of frames, which FFmpeg looks for anywhere in a file. Each has the way that a frame starts.
_FRAMED = {
    **dict.fromkeys(["mp3", "aac"], _MPEG_SOUND),
    **dict.fromkeys(["ac3", "eac3"], rb"\x0b\x77|\x77\x0b"),
    **dict.fromkeys(["mpeg", "mpegvideo", "m4v", "h264", "hevc", "vvc", "vc1"], _START_CODE),
    "mpegts": rb"(?s)(?:.{4})?G.{187}(?:.{4}|.{16})?G",
    "dts": rb"\x7f\xfe\x80\x01|\xfe\x7f\x01\x80",
    "loas": rb"\x56[\xe0-\xff]",
    "h263": rb"\x00\x00[\x80-\x83]",
    "mlp": rb"(?s).{4}\xf8\x72\x6f",
    "truehd": rb"(?s).{4}\xf8\x72\x6f",
    "obu": rb"\x12\x00",
}
_FRAME_BYTES = 4096
_PADDING_BYTES = 1 << 16
# Text, an archive, or the small numbers of some binary header.
_OTHER_FORMAT = re.compile(rb"(?s)[\x00\t\n\r -~]{4}|PK|7z\xbc|\x1f\x8b|\xd0\xcf|\xef\xbb\xbf|.{0,13}\x00{3}")


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    """Open a file by its content alone: FFmpeg is not told its name."""
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as nameless:
        try:
            container = av.open(nameless, "r", container_options=_OPTIONS, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            if truncation.lacks_index(nameless):
                raise MediaError(
                    "it is damaged: it is cut short before its index, so none of it can be kept"
                ) from error
            raise MediaError("it is not a picture, recording, video or document, or its header is damaged") from error
        with container:
            with path.open("rb") as file:
                if not _is_media(file, container.format.name):
                    raise MediaError("it is not a picture, recording, video or document in a format that omnimem reads")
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


def _is_media(file: BinaryIO, name: str) -> bool:
    """Whether a file that FFmpeg takes for the format `name` is one from its start, rather than holding one."""
    if (name := name.partition(",")[0]) not in _FRAMED:
        return name in _SIGNED
    file.seek(_after_tags(file))
    head, frame = file.read(_PADDING_BYTES), re.compile(_FRAMED[name])
    if frame.match(head) or frame.match(head.lstrip(b"\0")):
        return True
    if _after_tags(file):
        return True  # whose length is often written wrongly
    # A recording of a broadcast may begin in the middle of a frame.
    return not _OTHER_FORMAT.match(head) and frame.search(head, 0, _FRAME_BYTES) is not None


def _after_tags(file: BinaryIO) -> int:
    """Where the ID3 tags at the start of a file end."""
    at = file.seek(0)
    while len(head := file.read(10)) == 10 and head.startswith(b"ID3") and head[3] < 5:
        at = file.seek(at + 10 + sum((byte & 127) << 7 * place for place, byte in enumerate(head[:5:-1])))
    return at


def check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise MediaError(f"it lasts {seconds / 3600:,.0f} hours or more, over the limit of {MAX_SECONDS // 3600} hours")
