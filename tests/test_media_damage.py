"""Files that are damaged are reported with what was kept. Whole ones never are, and documents are not media."""

import io
import tarfile
import zipfile

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image
from toy_models import COLOURS, colour_of

from omnimem import MediaError, Turn
from omnimem.media.jobs import Stills
from omnimem.protocols import SPEECH_RATE
from support.make import facts, noise, photo, recording, tracks, video

VIDEOS = [
    *[(suffix, "libx264") for suffix in ("mp4", "mov", "mkv", "ts", "flv")],
    ("fragments.mp4", "libx264"),
    ("live.mkv", "libx264"),
    ("webm", "libvpx"),
    ("avi", "mpeg4"),
    ("mpg", "mpeg2video"),
    ("wmv", "wmv2"),
]
RECORDINGS = [
    ("wav", "pcm_s16le"),
    ("aiff", "pcm_s16be"),
    ("au", "pcm_s16be"),
    ("caf", "pcm_s16le"),
    ("w64", "pcm_s16le"),
    ("flac", "flac"),
    ("mp3", "mp3"),
    ("m4a", "aac"),
    ("aac", "aac"),
    ("ogg", "libopus"),
    ("mka", "libopus"),
]


def options_for(name):
    """An MP4's index goes first, as on the web."""
    if name.startswith(("fragments", "live")):
        return {"movflags": "frag_keyframe+empty_moov"} if name.endswith("mp4") else {"live": "1"}
    return {"movflags": "faststart"} if name in ("mp4", "mov", "m4a") else {}


def film(folder, name="mp4", codec="libx264", **more):
    shots = [(noise(seed), 0.2) for seed in range(30)]
    return video(folder / f"v.{name}", shots, codec=codec, rate=25, **{"options": options_for(name), **more})


def talk(folder, name, codec):
    sound = np.random.default_rng(0).normal(0, 0.1, (1, 6 * SPEECH_RATE))
    return tracks(folder / f"a.{name}", [sound], codec, options_for(name))


def cut(path, share, filler=b""):
    content = path.read_bytes()
    kept = int(share * len(content)) | 1
    path.write_bytes(content[:kept] + filler * (len(content) - kept))
    return path


def tiled_heic(path):
    """Blue, with grain so that every tile takes up room."""
    pixels = noise(0, (512, 512)) // 16 + np.uint8(COLOURS["blue"])
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(path, tile_size=128, quality=80)
    return path


@pytest.mark.parametrize("share", [0.55, 0.95])
@pytest.mark.parametrize(("name", "codec"), VIDEOS + RECORDINGS)
def test_a_cut_is_found_in_every_container_and_a_whole_file_has_none(tmp_path, name, codec, share):
    path = (film if (name, codec) in VIDEOS else talk)(tmp_path, name, codec)
    assert facts(path).damage is None
    assert facts(cut(path, share)).breaks_off == pytest.approx(6 * share, abs=1.4)


@pytest.mark.parametrize(("name", "codec"), [("mp4", "libx264"), ("mkv", "libx264"), ("webm", "libvpx")])
def test_a_download_whose_rest_is_zeros_is_cut_short(tmp_path, name, codec):
    assert facts(cut(film(tmp_path, name, codec), 0.5, b"\0")).breaks_off == pytest.approx(3, abs=0.6)


@pytest.mark.parametrize(("name", "codec"), [("ogg", "libopus"), ("mp3", "mp3"), ("m4a", "aac")])
def test_a_recording_whose_rest_is_zeros_is_cut_short(tmp_path, name, codec):
    assert facts(cut(talk(tmp_path, name, codec), 0.5, b"\0")).breaks_off == pytest.approx(3, abs=1.1)


@pytest.mark.parametrize("filler", [b"\0", b"\xa5"])
def test_a_hole_in_a_video_is_reported(memory, tmp_path, filler):
    content = bytearray((path := film(tmp_path)).read_bytes())
    fifth = len(content) // 5
    content[2 * fifth : 3 * fifth] = filler * fifth
    path.write_bytes(content)
    report = memory.index(path)
    assert report.added == 1 and "v.mp4 is damaged at 0:02: only the parts that still play" in report.warnings[0]


@pytest.mark.parametrize(("name", "codec"), RECORDINGS)
@pytest.mark.parametrize("parts", [[("apple", 0.05)], [("apple", 1), (None, 3)], [(None, 2)]])
def test_brief_and_silent_recordings_are_whole(tmp_path, name, codec, parts):
    assert facts(recording(tmp_path / f"a.{name}", parts, codec)).damage is None


@pytest.mark.parametrize("name", ["mp4", "mkv", "ts", "flv"])
@pytest.mark.parametrize("seconds", [1, 9])
def test_tracks_of_unequal_length_are_whole(tmp_path, name, seconds):
    assert facts(video(tmp_path / f"v.{name}", [("black", 4)], sound=[("apple", seconds)])).damage is None


@pytest.mark.parametrize("trailer", [b"\0" * 4096, b"TAG" + b"A title".ljust(125), b"SEFH a phone's own data SEFT"])
def test_what_programs_append_is_no_damage(tmp_path, trailer):
    paths = [film(tmp_path), film(tmp_path, "mkv"), tiled_heic(tmp_path / "a.heic")]
    paths += [photo(tmp_path / f"a.{suffix}", "red") for suffix in ("jpg", "png", "gif", "tiff")]
    paths += [talk(tmp_path, *kind) for kind in RECORDINGS if kind[0] in ("mp3", "flac", "wav", "ogg", "aac")]
    for path in paths:
        path.write_bytes(path.read_bytes() + trailer)
    assert {path.name: damage for path in paths if (damage := facts(path).damage)} == {}


def test_a_recording_that_was_written_to_a_pipe_is_whole(tmp_path):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    for format, codec in [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "mp3"), ("webm", "libopus")]:
        with av.open(pipe := Pipe(), "w", format) as target, av.open(talk(tmp_path, format, codec)) as source:
            track = target.add_stream_from_template(source.streams[0])
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = track
                target.mux(packet)
        (path := tmp_path / "piped").write_bytes(pipe.getvalue())
        assert facts(path).damage is None, format


@pytest.mark.parametrize("filler", [b"", b"\0"])
def test_a_cut_heic_keeps_its_tiles_and_gains_no_green(pool, tmp_path, filler):
    path = tiled_heic(tmp_path / "a.heic")
    assert facts(path).damage is None
    assert facts(cut(path, 0.6, filler)).share_kept == pytest.approx(0.6, abs=0.05)
    [[pixels]] = pool.collect([Stills(path, "image", [None], 512)])
    assert pixels.shape[:2] == (384, 512) and pixels[..., 1].max() < 80 and colour_of(pixels) == "blue"


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000"])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_no_cut_picture_passes_as_whole(memory, tmp_path, format, share):
    pillow_heif.register_heif_opener()
    Image.fromarray(noise(0)).save(path := tmp_path / "a.jpg", format)
    report = memory.index(cut(path, share))
    assert (len(memory), "damaged" in report.failed[0].reason) == (0, True)


def test_a_jpeg_whose_rest_is_zeros_is_reported(tmp_path):
    Image.fromarray(noise(0, (512, 512))).save(path := tmp_path / "a.jpg")
    assert facts(cut(path, 0.6, b"\0")).share_kept == pytest.approx(0.6, abs=0.05)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")
def test_a_scan_keeps_the_pages_before_its_cut(tmp_path):
    first, *rest = (Image.fromarray(noise(seed)) for seed in range(4))
    for compression in ("raw", "tiff_lzw"):
        first.save(path := tmp_path / "a.tiff", save_all=True, append_images=rest, compression=compression)
        assert (facts(path).duration, facts(path).damage) == (4, None)
        assert facts(cut(path, 0.6)).breaks_off == 2


@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")
def test_a_scan_that_is_cut_before_its_tags_is_refused_as_damaged(tmp_path):
    Image.fromarray(noise(0)).save(path := tmp_path / "a.tiff", compression="tiff_lzw")
    with pytest.raises(MediaError, match="damaged"):
        facts(cut(path, 0.5))


def test_a_video_that_is_cut_before_its_index_is_refused_as_damaged(memory, tmp_path):
    with pytest.raises(MediaError, match=r"v\.mp4: it is damaged: it is cut short before its index"):
        memory.add("", [cut(film(tmp_path, options={}), 0.5)])


@pytest.mark.parametrize("way", ["index", "add", "add_many"])
def test_damage_is_reported_however_a_file_arrives_and_each_time(memory, tmp_path, caplog, way):
    (folder := tmp_path / "in").mkdir()
    paths = [cut(path, 0.6) for path in (tiled_heic(folder / "a.heic"), film(folder), talk(folder, "mp3", "mp3"))]
    for _ in range(2):
        caplog.clear()
        if way == "add":
            memory.add("", paths, id="one")
        else:
            report = memory.index(folder) if way == "index" else memory.add_many([Turn("", paths, id="one")])
            assert (len(report.warnings), report.failed) == (3, [])
        assert "a.heic is cut short: it is damaged, and only about" in caplog.text
        assert "v.mp4 is cut short at 0:03 of 0:06: it is damaged, and only the part before is kept" in caplog.text
        assert "a.mp3 is cut short at 0:03" in caplog.text
    assert sum(len(record.media) for record in memory.list()) == 3


def test_a_whole_copy_takes_the_place_of_a_cut_one(memory, tmp_path):
    memory.add("Holiday", [cut(film(tmp_path), 0.5)], id="one")
    whole = film(tmp_path)
    assert [item.id for item in memory.add("Holiday", [whole], id="one").media] == [facts(whole).id]


def test_archives_that_hold_media_are_not_media(memory, tmp_path):
    (folder := tmp_path / "in").mkdir()
    pictures = [Image.fromarray(noise(seed)) for seed in range(6)]
    pictures[0].save(scan := tmp_path / "scan.pdf", save_all=True, append_images=pictures[1:])
    assert (facts(scan).modality, facts(scan).scanned) == ("document", [*range(6)])
    for number, picture in enumerate(pictures):
        picture.save(tmp_path / f"{number}.jpg")
    inside = {
        "letter.docx": sorted(tmp_path.glob("*.jpg")),
        "talk.pptx": [talk(tmp_path, "mp3", "mp3")],
        "radio.odt": [talk(tmp_path, "aac", "aac")],
        "films.zip": [film(tmp_path, "ts")],
        "disc.epub": [film(tmp_path, "mpg", "mpeg2video")],
    }
    for name, paths in inside.items():
        with zipfile.ZipFile(folder / name, "w") as stored, tarfile.open(folder / f"{name}.tar", "w") as archive:
            for path in paths:
                stored.write(path, f"media/{path.name}")
                archive.add(path, path.name)
    (folder / "game.so").write_bytes(b"\x7fELF\2\1\1" + bytes(57) + inside["talk.pptx"][0].read_bytes()[1001:])
    report = memory.index(folder)
    assert (len(memory), len(report.failed), len(report.skipped)) == (0, 3, 8)  # three are named as documents
    for path in folder.iterdir():
        with pytest.raises(MediaError, match="not a picture, recording, video or document"):
            memory.add("", [path.read_bytes()])


@pytest.mark.parametrize(("name", "codec"), [("mp3", "mp3"), ("aac", "aac")])
def test_a_broadcast_that_begins_within_a_frame_is_a_recording(tmp_path, name, codec):
    path = talk(tmp_path, name, codec)
    path.write_bytes(path.read_bytes()[1001:])
    assert facts(path).modality == "audio"


def test_a_whole_copy_in_a_folder_takes_over_the_damaged_files_record(memory, tmp_path):
    memory.index(cut(film(tmp_path), 0.5))
    report = memory.index(whole := film(tmp_path))
    assert ([record.media[0].id for record in memory.list()], report.warnings) == ([facts(whole).id], [])
