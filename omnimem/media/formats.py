"""Which of FFmpeg's guesses to believe. It would find media inside a document, play a text, or follow a playlist."""

import re
from typing import BinaryIO

# By FFmpeg's names. These begin with a signature of their own.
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


def is_media(file: BinaryIO, name: str) -> bool:
    """Whether a file that FFmpeg takes for the format `name` is one from its start, rather than holding one."""
    if (name := name.partition(",")[0]) not in _FRAMED:
        return name in _SIGNED
    file.seek(after_tags(file))
    head, frame = file.read(_PADDING_BYTES), re.compile(_FRAMED[name])
    if frame.match(head) or frame.match(head.lstrip(b"\0")):
        return True
    if after_tags(file):
        return True  # whose length is often written wrongly
    # A recording of a broadcast may begin in the middle of a frame.
    return not _OTHER_FORMAT.match(head) and frame.search(head, 0, _FRAME_BYTES) is not None


def after_tags(file: BinaryIO) -> int:
    """Where the ID3 tags at the start of a file end."""
    at = file.seek(0)
    while len(head := file.read(10)) == 10 and head.startswith(b"ID3") and head[3] < 5:
        at = file.seek(at + 10 + sum((byte & 127) << 7 * place for place, byte in enumerate(head[:5:-1])))
    return at
