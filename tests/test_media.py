"""Recognising and decoding pictures, video and sound."""

import io
import struct
import sys
import wave
import zlib
from importlib.util import find_spec
from itertools import pairwise
from operator import methodcaller

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin
from toy_models import COLOURS, Loudness, colour_of

from omnimem import MediaError
from omnimem.media import probe
from omnimem.media.clips import SpeechCutter
from omnimem.media.items import Stretch
from omnimem.media.jobs import Probe, PromptClip, Shots, Sound, Stills
from omnimem.protocols import Geometry
from omnimem.runtime.decode_pool import DecodePool
from support.jobs import PeakMemory
from support.make import RATE, photo, recording, tones, video

BACKENDS = ["pyav", pytest.param("decord", marks=pytest.mark.skipif(not find_spec("decord"), reason="no decord"))]


def run(pool, job):
    [result] = pool.collect([job])
    if isinstance(result, MediaError):
        raise result
    return result


def shots(pool, path, backend="pyav"):
    return run(pool, Shots(path, run(pool, Probe(path))[0], Geometry(32, 32), backend))


def landscape():
    """White, with a red corner at the top left."""
    pixels = np.full((64, 96, 3), 250, np.uint8)
    pixels[:32, :48] = COLOURS["red"]
    return pixels


def red_corner(pixels):
    height, width = len(pixels) // 2, len(pixels[0]) // 2
    corners = {(y, x): pixels[y * height :][:height, x * width :][:, :width] for y in (0, 1) for x in (0, 1)}
    return [corner for corner, part in corners.items() if colour_of(part) == "red"]


@pytest.mark.parametrize("suffix", ["jpg", "tiff", "webp"])
def test_every_exif_orientation_is_applied_once(pool, tmp_path, suffix):
    for orientation in range(1, 9):
        tags = Image.Exif()
        tags[0x0112] = orientation
        Image.fromarray(landscape()).save(path := tmp_path / f"a.{suffix}", exif=tags)
        expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))))
        [found] = run(pool, Stills(path, "image", [None], 512))
        assert (found.shape, red_corner(found)) == (expected.shape, red_corner(expected))


def test_broken_exif_costs_nothing(pool, tmp_path):
    Image.fromarray(landscape()).save(path := tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\xff\xff\xff\x7fjunk")
    assert red_corner(shots(pool, path)[0].frames[0]) == [(0, 0)]


@pytest.mark.parametrize(("ink", "paper"), [((0, 0, 0), "white"), ((255, 255, 255), "black")])
def test_transparency_is_composited_so_that_the_ink_shows(pool, tmp_path, ink, paper):
    image = Image.new("RGBA", (64, 64), (0, 255, 0, 0))
    image.paste((*ink, 255), (0, 0, 16, 16))
    image.save(path := tmp_path / "a.png")
    assert colour_of(shots(pool, path)[0].frames[0][16:, 16:]) == paper


def test_heic_cmyk_and_16_bit_pictures_are_known_by_content(pool, tmp_path):
    image = Image.fromarray(landscape())
    pillow_heif.from_pillow(image).save(heic := tmp_path / "heic.mp4", format="HEIF")
    image.convert("CMYK").save(cmyk := tmp_path / "cmyk.png", format="JPEG")
    for path in (heic, cmyk):
        assert run(pool, Probe(path))[0].modality == "image"
        assert red_corner(shots(pool, path)[0].frames[0]) == [(0, 0)]
    Image.fromarray(np.tile(np.linspace(0, 60000, 64).astype(np.uint16), (64, 1))).save(deep := tmp_path / "deep.png")
    assert shots(pool, deep)[0].frames.mean() == pytest.approx(127, abs=5)


@pytest.mark.parametrize("side", [16_000, 30_000])
@pytest.mark.parametrize("is_icon", [False, True])
def test_a_pixel_bomb_is_refused_from_its_header(pool, tmp_path, side, is_icon):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT")
    icon = struct.pack("<3H4B2H2I", 0, 1, 1, 16, 16, 0, 0, 1, 32, len(png), 22) + png
    (path := tmp_path / "bomb").write_bytes(icon if is_icon else png)
    with pytest.raises(MediaError, match="250 megapixels"):
        run(pool, Probe(path))


def test_every_frame_of_a_short_animation_is_considered(pool, tmp_path):
    names = ["red", "green", "blue", "yellow"]
    first, *rest = (Image.new("RGB", (32, 32), COLOURS[name]) for name in names)
    first.save(path := tmp_path / "a.gif", save_all=True, append_images=rest, duration=100)
    assert [colour_of(frame) for shot in shots(pool, path) for frame in shot.frames] == names


@pytest.mark.parametrize("backend", BACKENDS)
def test_video_is_cut_into_shots_without_repeated_frames(pool, tmp_path, backend):
    path = video(tmp_path / "v.mp4", [("red", 3), ("green", 25), ("blue", 2)])
    found = [(shot.start, shot.end, [*map(colour_of, shot.frames)]) for shot in shots(pool, path, backend)]
    assert found == [(0, 3, ["red"]), (3, 28, ["green"]), (28, 30, ["blue"])]
    assert [*map(colour_of, run(pool, Stills(path, "video", [1.0, 27.5, 29.0, 99.0], 64)))] == [
        "red",
        "green",
        "blue",
        "blue",
    ]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("rotation", "corner"), [(0, (0, 0)), (90, (1, 0)), (180, (1, 1)), (-90, (0, 1))])
def test_video_is_turned_upright_exactly_once(pool, tmp_path, backend, rotation, corner):
    path = video(tmp_path / "v.mp4", [(landscape(), 1)], rotation=rotation)
    assert red_corner(shots(pool, path, backend)[0].frames[0]) == [corner]
    assert run(pool, Stills(path, "video", [0.5], 512))[0].shape[:2] == ((96, 64) if rotation % 180 else (64, 96))
    assert "decord" not in sys.modules


def test_a_playlist_is_not_followed(pool, tmp_path):
    video(tmp_path / "v.mp4", [("red", 1)])
    (path := tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile v.mp4\n")
    with pytest.raises(MediaError, match="not a picture"):
        run(pool, Probe(path))


def test_a_video_keeps_its_picture_when_its_sound_is_ruined(memory, tmp_path):
    import av

    path = video(tmp_path / "v.mp4", [("green", 2)], sound=[("apple", 2)])
    content = bytearray(path.read_bytes())
    with av.open(path) as container:
        for packet in filter(lambda packet: packet.size, container.demux(audio=0)):
            content[packet.pos : packet.pos + packet.size] = b"\x5a" * packet.size
    path.write_bytes(content)
    record = memory.add("", [path])
    assert (record.media[0].transcript, memory.search("green")[0].record) == (None, record)


def test_a_smooth_video_keeps_its_cuts_although_frames_are_skipped(pool, tmp_path):
    path = video(tmp_path / "v.mp4", [("red", 3), ("green", 5), ("blue", 2)], rate=30)
    found = shots(pool, path, "pyav")
    assert [colour_of(shot.frames[0]) for shot in found] == ["red", "green", "blue"]
    assert [shot.end for shot in found] == pytest.approx([3, 8, 10], abs=0.35)


def test_sound_is_resampled_and_cut_exactly(pool, tmp_path):
    path = recording(tmp_path / "a.flac", [(None, 12), ("apple", 13)])
    found = run(pool, Sound(path, 48_000, 10))
    assert [(one.start, round(one.end, 2)) for one in found] == [(0, 10), (10, 20), (20, 25)]
    with wave.open(io.BytesIO(run(pool, PromptClip(path, 11, 14))[0].wav)) as clip:
        samples = np.frombuffer(clip.readframes(10**6), "<i2") / 32768
    assert Loudness("").find_speech(samples) == [(1.0, 3.0)]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(["apple", None]), st.integers(1, 70)), min_size=1, max_size=8))
def test_clips_hold_all_the_speech_once_in_order(parts):
    sound, cutter, block = tones(parts), SpeechCutter(Loudness("")), 30 * RATE
    fed = (cutter.feed(Stretch(at / RATE, sound[at : at + block], RATE)) for at in range(0, len(sound), block))
    clips = [clip for found in fed for clip in found] + cutter.finish()
    assert all(0 < len(clip.samples) <= block for clip in clips)
    assert all(earlier.end <= later.start + 1e-6 for earlier, later in pairwise(clips))
    assert all(np.array_equal(clip.samples, sound[round(clip.start * RATE) :][: len(clip.samples)]) for clip in clips)
    assert sum(np.count_nonzero(clip.samples) for clip in clips) == np.count_nonzero(sound)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_a_files_length(tmp_path):
    pool, peaks = DecodePool(1), []
    for minutes in (1, 10):
        scenes = [("red", 3), ("blue", 3)] * 10 * minutes
        path = video(tmp_path / "v.mp4", scenes, sound=[("hum", 60 * minutes)], codec="mpeg4")
        jobs = [Shots(path, run(pool, Probe(path))[0], Geometry(384, 384)), Sound(path, 48_000, 10)]
        assert sum(1 for _ in pool.stream(jobs)) > 26 * minutes
        peaks += run(pool, PeakMemory())
    pool.close()
    assert peaks[1] - peaks[0] < 20e6  # the frames come to 88 MB and the sound to 115


@pytest.mark.parametrize("format", ["HEIF", "AVIF"])
def test_heic_and_avif_are_turned_upright_exactly_once(pool, tmp_path, format):
    pillow_heif.register_heif_opener()
    for orientation, corner in enumerate([(0, 0), (0, 1), (1, 1), (1, 0)] * 2, start=1):
        tags = Image.Exif()
        tags[0x0112] = orientation
        Image.fromarray(landscape()).save(path := tmp_path / "a", format, exif=tags.tobytes())
        [found] = run(pool, Stills(path, "image", [None], 512))
        assert (found.shape[:2], red_corner(found)) == ((96, 64) if orientation > 4 else (64, 96), [corner])


def test_a_png_may_carry_megabytes_of_xmp(pool, tmp_path):
    texts = PngImagePlugin.PngInfo()
    texts.add_itxt("XML:com.adobe.xmp", "<a>x</a>" * 400_000, zip=True)
    assert colour_of(shots(pool, photo(tmp_path / "a.png", "red", pnginfo=texts))[0].frames[0]) == "red"


@pytest.mark.parametrize("names", [["red", "green"], ["red", "green", "blue"]])
def test_a_gif_that_is_cut_in_its_last_frame_keeps_the_others(pool, tmp_path, names):
    first, *rest = (Image.new("RGB", (32, 32), COLOURS[name]) for name in names)
    first.save(path := tmp_path / "a.gif", save_all=True, append_images=rest, duration=100)
    whole = path.read_bytes()
    assert run(pool, Probe(path))[0].breaks_off is None
    for cut in range(whole.rindex(b"!\xf9") + 1, len(whole) - 4):
        path.write_bytes(whole[:cut])
        assert [colour_of(frame) for shot in shots(pool, path) for frame in shot.frames] == names[:-1]
    assert run(pool, Probe(path))[0].breaks_off == pytest.approx(0.1 * (len(names) - 1))


def test_a_file_that_changes_while_it_is_hashed_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "_HASHED_BYTES", 1024)
    steps = probe.probe(path := photo(tmp_path / "a.bmp", "red"))
    next(steps)
    photo(path, "blue", shade=9)
    with pytest.raises(MediaError, match="changed while it was being read"):
        list(steps)


@pytest.mark.parametrize("suffix", ["ts", "flv"])
def test_the_frame_on_show_is_found_where_seeking_overshoots(pool, tmp_path, suffix):
    path = video(tmp_path / f"v.{suffix}", [("red", 3), ("green", 3), ("blue", 3)], rate=25)
    found = run(pool, Stills(path, "video", [0, 1.5, 2.8, 4.5, 7.5, 8.9, 99], 64))
    assert [*map(colour_of, found)] == ["red"] * 3 + ["green"] + ["blue"] * 3


@pytest.mark.parametrize("backend", BACKENDS)
def test_mirrored_video_is_shown_as_a_player_would(pool, tmp_path, backend):
    for rotation, flip, corner in [(0, "hflip", (0, 1)), (0, "vflip", (1, 0)), (90, "hflip", (1, 1))]:
        mirror = methodcaller("set_display_rotation", rotation, **{flip: True})
        path = video(tmp_path / "v.mp4", [(landscape(), 1)], prepare=mirror)
        assert red_corner(shots(pool, path, backend)[0].frames[0]) == [corner]
        assert red_corner(run(pool, Stills(path, "video", [0.5], 512))[0]) == [corner]


def x264(parameters):
    return lambda track: track.options.update({"x264-params": parameters})


@pytest.mark.parametrize("backend", BACKENDS)
def test_pixels_that_are_not_square_are_stretched(pool, tmp_path, backend):
    path = video(tmp_path / "v.mp4", [("white", 1)], size=(64, 64), prepare=x264("sar=2/1"))
    [shot] = run(pool, Shots(path, run(pool, Probe(path))[0], Geometry(32, 32, fit="pad"), backend))
    assert (shot.frames[0] > 128).mean() == pytest.approx(0.5)
    assert run(pool, Stills(path, "video", [0.5], 512))[0].shape[:2] == (64, 128)


@pytest.mark.parametrize("matrix", ["YCgCo", "bt2020c"])
def test_video_in_a_rare_colour_space_is_read(pool, tmp_path, matrix):
    path = video(tmp_path / "v.mp4", [(landscape(), 1)], prepare=x264(f"colormatrix={matrix}"))
    assert red_corner(shots(pool, path)[0].frames[0]) == [(0, 0)]
