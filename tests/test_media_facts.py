"""When and where media were made, and the digest that outlasts their tags."""

import struct
from datetime import datetime

import av
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from support.make import facts, noise, photo, recording, video

XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description xmp:Rating="5" %s/></x:xmpmeta>'


def exif(taken=None, gps=None, **tags):
    made = Image.Exif()
    made.update({ExifTags.Base[name]: value for name, value in tags.items()})
    if taken:
        made.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    if gps:
        made.get_ifd(ExifTags.IFD.GPSInfo).update(gps)
    return made.tobytes()


def remuxed(path, target, **metadata):
    with av.open(path) as source, av.open(target, "w") as output:
        output.metadata.update(metadata)
        copies = {track.index: output.add_stream_from_template(track) for track in reversed(list(source.streams))}
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = copies[packet.stream.index]
            output.mux(packet)
    return target


@pytest.mark.parametrize(
    ("written", "taken"),
    [
        ("1964:07:18 14:30:00", "1964-07-18T14:30:00"),
        ("1888:10:14 00:00:00", "1888-10-14T00:00:00"),
        ("1970:06:01 09:00:00", "1970-06-01T09:00:00"),
        ("1964:07:18", "1964-07-18T00:00:00"),
        ("1964:07:18   :  :  ", "1964-07-18T00:00:00"),
        ("1964:00:00 00:00:00", "1964-01-01T00:00:00"),
        ("2019-03-02T24:10:00", "2019-03-02T00:10:00"),
        ("1970:01:01 00:00:07", None),
        ("1969:12:31 19:00:00", None),
        ("1904:01:01 00:00:00", None),
        ("0000:00:00 00:00:00", None),
        ("    :  :     :  :  ", None),
        ("2999:01:01 00:00:00", None),
    ],
)
def test_any_real_date_is_read_and_an_unset_clock_is_not(tmp_path, written, taken):
    assert facts(photo(tmp_path / "a.jpg", "red", exif=exif(written))).taken_at == taken


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_an_old_scan_is_dated_and_found_by_its_own_time(memory, tmp_path, suffix):
    memory.index(
        photo(tmp_path / f"a.{suffix}", "red", exif=exif("1964:07:18 14:30:00", DateTime="2020:01:02 03:04:05"))
    )
    [hit] = memory.search("red", after="1964-07-17", before="1964-07-20")
    assert hit.record.at.replace(tzinfo=None) == datetime.fromisoformat("1964-07-18T14:30")


def test_a_date_that_an_organiser_wrote_as_xmp_is_read(tmp_path):
    path = photo(tmp_path / "a.jpg", "red", xmp=XMP % b'photoshop:DateCreated="1964-07-18"')
    assert facts(path).taken_at == "1964-07-18T00:00:00"


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
@pytest.mark.parametrize("year", [1948, 1964, 2019])
def test_an_old_film_keeps_its_date(tmp_path, suffix, year):
    path = video(tmp_path / f"v.{suffix}", [("red", 1)], metadata={"creation_time": f"{year}-07-18T14:30:00Z"})
    assert facts(path).taken_at == f"{year}-07-18T14:30:00+00:00"


def test_a_recorders_wrong_clock_gives_no_date(tmp_path):
    content = bytearray(recording(path := tmp_path / "a.m4a", [("apple", 1)], "aac").read_bytes())
    struct.pack_into(">I", content, content.index(b"mvhd") + 8, 0x7A000000)  # 1968, or 2034 to FFmpeg
    path.write_bytes(content.replace(b"\xa9too", b"\xa9cmt"))
    assert facts(path).taken_at is None


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
@pytest.mark.parametrize(
    ("written", "position"),
    [
        ("+00.0000+000.0000/", None),
        ("-00.0000-000.0000+012.000/", None),
        ("+95.0000+010.0000/", None),
        ("+51.4779+000.0000/", (51.4779, 0)),
        ("-33.8568+151.2153+004.000/", (-33.8568, 151.2153)),
    ],
)
def test_a_video_without_a_fix_has_no_position(memory, tmp_path, suffix, written, position):
    memory.index(video(tmp_path / f"v.{suffix}", [("red", 1)], metadata={"location": written}))
    metadata = memory.list()[0].metadata
    found = [metadata[name] for name in ("latitude", "longitude") if name in metadata]
    assert found == pytest.approx(list(position or ()), abs=1e-4)


@pytest.mark.parametrize(
    ("degrees", "status", "position"), [(0, "A", None), (10, "V", None), (100, "A", None), (10, "A", (-10, -10))]
)
def test_a_photo_without_a_fix_has_no_position(tmp_path, degrees, status, position):
    gps = {1: "S", 2: (degrees, 0, 0), 3: "W", 4: (degrees, 0, 0), 9: status}
    assert facts(photo(tmp_path / "a.jpg", "red", exif=exif(gps=gps))).position == position


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF"])
def test_a_pictures_essence_outlasts_rating_tagging_and_turning(tmp_path, format):
    def saved(pixels, **options):
        Image.fromarray(pixels).save(tmp_path / "a", format, **options)
        return facts(tmp_path / "a")

    pillow_heif.register_heif_opener()
    edits = [{}, {"xmp": XMP % b""}, {"exif": exif("1964:07:18 14:30:00", Rating=5, ImageDescription="Gran")}]
    edits += [{"exif": exif(Orientation=turn)} for turn in (2, 3, 6, 8)]
    versions = [saved(noise(0), **edit) for edit in edits]
    assert len({one.id for one in versions}) >= len(edits) - 1 and len({one.essence for one in versions}) == 1
    changed = noise(0)
    changed[8:16, 8:16] = 0
    assert saved(changed).essence != versions[0].essence


def test_the_same_pixels_are_the_same_essence_however_they_are_packed(tmp_path):
    picture, words = Image.fromarray(noise(0)), PngImagePlugin.PngInfo()
    words.add_text("Title", "Gran")
    picture.save(tmp_path / "a.png", compress_level=1)
    picture.convert("RGBA").save(tmp_path / "b.png", pnginfo=words)
    picture.save(tmp_path / "c.tiff", compression="tiff_lzw")
    picture.save(tmp_path / "d.webp", lossless=True)
    assert len({facts(path).essence for path in tmp_path.glob("?.*")}) == 1


def test_plain_pictures_of_other_sizes_have_other_essences(tmp_path):
    for suffix in ("jpg", "png"):
        assert len({facts(photo(tmp_path / f"a.{suffix}", "red", shade)).essence for shade in range(3)}) == 3


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_videos_essence_outlasts_tagging_turning_and_remuxing(tmp_path, codec):
    def made(name, seed=0, word="apple", **more):
        return video(tmp_path / name, [(noise(seed), 1)], sound=[(word, 1)], codec=codec, **more)

    path = made("v.mp4")
    same = [remuxed(path, tmp_path / f"w.{suffix}", title="Gran") for suffix in ("mp4", "mov", "mkv", "ts")]
    same.append(made("turned.mp4", rotation=90))
    assert {facts(one).essence for one in same} == {facts(path).essence}
    assert len({facts(one).essence for one in (path, made("a.mp4", seed=1), made("b.mp4", word="cherry"))}) == 3


@pytest.mark.parametrize(
    ("suffix", "codec", "other"),
    [
        ("mp3", "mp3", "mka"),
        ("flac", "flac", "mka"),
        ("m4a", "aac", "aac"),
        ("ogg", "libopus", "webm"),
        ("wav", "pcm_s16le", "caf"),
    ],
)
def test_a_recordings_essence_outlasts_tagging_and_remuxing(tmp_path, suffix, codec, other):
    path = recording(tmp_path / f"a.{suffix}", [("apple", 2)], codec)
    copies = [remuxed(path, tmp_path / f"b.{one}", title="Gran " * 500) for one in (suffix, other)]
    assert {facts(one).essence for one in copies} == {facts(path).essence}
    assert facts(recording(tmp_path / f"c.{suffix}", [("cherry", 2)], codec)).essence != facts(path).essence


@pytest.mark.parametrize("trailer", [b"TAG" + b"Gran".ljust(125, b"\0"), b""])
def test_an_mp3s_essence_outlasts_a_tag_at_either_end(tmp_path, trailer):
    before = facts(path := recording(tmp_path / "a.mp3", [("apple", 2)], "mp3")).essence
    path.write_bytes(b"ID3\3\0\0\0\0\1\0" + bytes(128) + path.read_bytes() + trailer)
    assert facts(path).essence == before


def test_an_animations_essence_is_that_of_all_its_frames(tmp_path):
    def essence(seeds, **options):
        first, *rest = (Image.fromarray(np.uint8(noise(seed)[..., 0] > 128) * 255) for seed in seeds)
        first.save(tmp_path / "a.gif", save_all=True, append_images=rest, **options)
        return facts(tmp_path / "a.gif").essence

    assert essence([0, 1]) == essence([0, 1], comment="Gran") != essence([0, 2])
