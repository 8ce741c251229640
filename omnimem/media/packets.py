"""Read a recording or video through without decoding it: hash what it plays, and see whether it is all there."""

from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from omnimem.media import containers, truncation
from omnimem.media.digests import ContentDigest, is_garbled, payload

_PACKETS_PER_REPORT = 1000
_SLACK_SECONDS = 0.15  # encoders pad, and headers round
_UNCOMPRESSED = ("pcm_", "adpcm_", "rawvideo", "dsd_")
_NEVER_BLANK = ("aac", "mpeg4", "vp8", "vp9", "av1", "mjpeg", "prores")
_BARE = ("mp3", "aac", "ac3", "eac3", "dts", "amr", "loas", "truehd")  # whose duration may be guessed from their size


@dataclass
class _Progress:
    """How far a track has been read. `last` is its latest packet, and `reached` the second at which good ones end."""

    reached: float = 0.0
    spoilt_at: float | None = None
    first_byte: int | None = None
    last: Any = None
    before_last: Any = None
    sizes: dict[int, int] = field(default_factory=dict)  # of the first MP3 frame of each kind


def read_through(path: Path, content: ContentDigest) -> Generator[None, None, dict[str, Any]]:
    """Yields signs of life. Returns the fields of `FileInfo` that tell of damage."""
    with containers.opened(path) as container, path.open("rb") as file:
        played = {track.index: track for kind in ("video", "audio") for track in containers.tracks(container, kind)}
        for index, track in played.items():
            shape = (track.width, track.height) if track.type == "video" else track.sample_rate
            content.add(index, [repr(shape).encode()])
        progress = {track.index: _Progress() for track in container.streams}
        origin, is_mp3, has_failed = containers.origin(container), container.format.name == "mp3", False
        try:
            for count, packet in enumerate(container.demux(), start=1):
                if packet.size and (index := packet.stream.index) in progress:
                    if index in played:
                        content.add(index, payload(packet))
                    _advance(progress[index], packet, origin)
                    if is_mp3:
                        progress[index].sizes.setdefault(_mp3_kind(packet), packet.size)
                if count % _PACKETS_PER_REPORT == 0:
                    containers.check_duration(max(progress[index].reached for index in played))
                    yield None
        except av.FFmpegError:
            has_failed = True  # it has then been read as far as it goes
        containers.check_duration(reached := max(progress[index].reached for index in played))
        yield None

        is_cut = truncation.is_cut(file, container.format.name)
        if not is_cut and (is_cut is None or has_failed or truncation.ends_in_zeros(file)):
            is_cut = _falls_short(container, list(progress.values()), path.stat().st_size)
        if is_cut or any(_ends_badly(container, progress[index]) for index in played):
            lacking = [progress[index].reached for index, track in played.items() if _lacks(track, progress[index])]
            return {"breaks_off": round(min(lacking, default=reached), 3)}
        spoilt = [at for index in played if (at := progress[index].spoilt_at) is not None]
        return {"spoilt_at": min(spoilt, default=None)}


def _advance(progress: _Progress, packet: Any, origin: float) -> None:
    progress.before_last, progress.last = progress.last, packet
    if progress.first_byte is None:
        progress.first_byte = packet.pos
    if progress.spoilt_at is None and _is_spoilt(packet):
        progress.spoilt_at = round(progress.reached, 3)
    stamp = packet.dts if packet.pts is None else packet.pts
    if stamp is not None and (unit := packet.time_base) and not _is_blank(packet):
        end = (stamp + (packet.duration or 0)) * unit.numerator / unit.denominator
        progress.reached = max(progress.reached, end - origin)


def _is_spoilt(packet: Any) -> bool:
    codec = packet.stream.codec_context
    return bool(codec) and (
        is_garbled(packet) or (codec.name in _NEVER_BLANK and packet.size > 8 and _is_blank(packet))
    )


def _is_blank(packet: Any) -> bool:
    """Whether it is room that was never filled. Only where nothing is compressed are zeros silence, or black."""
    codec = packet.stream.codec_context
    return not any(memoryview(packet)[:64]) and bool(codec) and not codec.name.startswith(_UNCOMPRESSED)


def _falls_short(container: InputContainer, progress: list[_Progress], size: int) -> bool:
    """Whether the packets end before the duration in the header, unless FFmpeg guessed that from the file's size."""
    length = containers.length(container) or 0.0
    first_byte = min((one.first_byte for one in progress if one.first_byte is not None), default=0)
    codecs = [track.codec_context for track in container.streams if track.codec_context]
    rate = sum(filter(None, (codec.bit_rate for codec in codecs)))
    is_guess = container.format.name in _BARE and abs(length * rate / 8 - (size - first_byte)) < 0.001 * size
    pause = max((_last_step(one) for one in progress), default=0.0)
    length -= max(0.0, containers.origin(container))  # some containers count it from zero
    return not is_guess and max(one.reached for one in progress) < length - _SLACK_SECONDS - pause


def _last_step(progress: _Progress) -> float:
    """The seconds between the last two packets, if the last does not say how long it lasts."""
    last, before = progress.last, progress.before_last
    if before is None or last.duration or last.dts is None or before.dts is None:
        return 0.0
    return float((last.dts - before.dts) * last.time_base)


def _ends_badly(container: InputContainer, progress: _Progress) -> bool:
    """Whether a track's last packet is only the beginning of one."""
    last, before = progress.last, progress.before_last
    if last is None or last.stream.codec_context.name.startswith(_UNCOMPRESSED):
        return False
    if (format := container.format.name) not in (*_BARE, "flac"):
        return bool(last.is_corrupt)
    if before is None or bytes(last)[:2] != bytes(before)[:2]:
        return False  # a tag, not a frame
    if format == "mp3":  # whose decoder would not complain
        return bool(last.size < progress.sizes.get(_mp3_kind(last), 0) - 1)
    if format in ("aac", "flac"):
        try:
            last.decode()
        except av.FFmpegError:
            return True
    return False


def _mp3_kind(packet: Any) -> int:
    """Frames whose headers give the same rates have the same size, to within a byte."""
    return int.from_bytes(memoryview(packet)[1:3]) >> 2


def _lacks(track: Any, progress: _Progress) -> bool:
    return bool(track.duration) and progress.reached < float(track.duration * track.time_base) - _SLACK_SECONDS
