"""A file is dated by its sidecar, its content, its name, and only then by its modification time."""

import json
import os
import shutil
import struct
from base64 import b64encode
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, TiffImagePlugin

from omnimem.base.errors import InputError
from omnimem.cli.summary import problem_lines
from omnimem.sources.name_dates import date_in_name
from omnimem.sources.notes import front_matter_date
from omnimem.sources.sidecars import Sidecars
from support.make import facts, photo, video
from test_folders import by_path, exif
from test_identity_files import counts

COPIED = 1763640000  # 20 November 2025
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF><rdf:Description exif:DateTimeOriginal="{}"
 exif:GPSLatitude="51,3.0N" exif:GPSLongitude="3,43,30W"><dc:description><rdf:Alt>
 <rdf:li xml:lang="x-default">{}</rdf:li></rdf:Alt></dc:description></rdf:Description></rdf:RDF></x:xmpmeta>"""
LONG = "Screenshot_20220207_102421_com.snapchat.android"


def takeout(path, title="a.jpg", seconds=1684045815, **fields):
    path.write_text(json.dumps({"title": title, "photoTakenTime": {"timestamp": str(seconds)}, **fields}))
    return path


def raw(path, taken="2023:05:14 14:30:15"):
    """A DNG whose sensor saw only red."""
    tags, sensor = TiffImagePlugin.ImageFileDirectory_v2(), np.zeros((96, 128), np.uint16)
    sensor[::2, ::2] = 50_000
    for tag, kind, value in [(262, 3, 32803), (33421, 3, (2, 2)), (33422, 1, b"\0\1\1\2"), (50706, 1, b"\1\4\0\0")]:
        tags.tagtype[tag], tags[tag] = kind, value
    tags[ExifTags.Base.DateTimeOriginal], tags[ExifTags.Base.Orientation] = taken, 6
    Image.fromarray(sensor).save(path, "TIFF", tiffinfo=tags)
    data = path.read_bytes()  # Pillow insists that it is grey
    path.write_bytes(data.replace(struct.pack("<HHIH", 262, 3, 1, 1), struct.pack("<HHIH", 262, 3, 1, 32803)))
    return path


def dated(memory):
    return {path: (str(one.at.date()), one.metadata["date_source"]) for path, one in by_path(memory).items()}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


NAMES = {
    "T00:00:00": "IMG-20230514-WA0001|PTT-20230514-WA0012|2023-05-14|2023_5_14 Sunday|Minutes 14.05.2023|5-14-2023"
    "|14 May 2023|Notes May 14th, 2023|2023年5月14日|Scan_20230514|Invoice 2023-05-14|2023-05-14 2023-06-01",
    "T14:30:15": "20230514_143015|IMG_20230514_143015_HDR|IMG20230514143015|Screenshot_20230514-143015_Maps"
    "|Screenshot 2023-05-14 at 14.30.15|Screen Shot 2023-05-14 at 2.30.15\u202fPM (2)|Screenshot 2023-05-14 143015"
    "|Bildschirmfoto 2023-05-14 um 14.30.15|signal-2023-05-14-14-30-15-123|signal-2023-05-14-143015_002"
    "|photo_2023-05-14_14-30-15|photo_1@14-05-2023_14-30-15|Recording 2023-05-14 14-30-15|Voice 230514_143015"
    "|WhatsApp Image 2023-05-14 at 2.30.15 p.m.|스크린샷 2023-05-14 오후 2.30.15"
    "|Screenshot_2023-05-14-14-30-15-12_40deb401b9ffe8e1df2f1cc5ba480b12",
    "T06:30:15+00:00": "PXL_20230514_063015123|PXL_20230514_063015123.MP|GMT20230514-063015|FB_IMG_1684045815123",
}


@pytest.mark.parametrize(("time", "names"), NAMES.items(), ids=NAMES)
def test_a_name_gives_its_date(time, names):
    found = {name: date_in_name(name, is_recording=True) for name in names.split("|")}
    assert found == dict.fromkeys(found, f"2023-05-14{time}")


def test_numbers_in_a_name_are_no_date():
    names = (
        "IMG_0042|DSC20230514|INV-20230514|Order #20190312|02-03-2023|2023-02-30|2999-01-01|a3f20230514b9c2d|v2023.1.2"
    )
    names += (
        "|20230514-ab12-4cde-8f00-0123456789ab|20230514_10158812345678_n|4920230514|2023-0514|230514_143015|2023-05"
    )
    assert [name for name in names.split("|") if date_in_name(name)] == []


@pytest.mark.parametrize(
    "matter",
    [
        "---\ntitle: Re: boiler\ndate: 2024-01-01\nCreated: 2023-05-14 14:30\n---",
        '+++\ndate = "2023-05-14T14:30:00+02:00" # then\n+++',
        "---\ndate created: Sunday, May 14th 2023, 2:30:15 pm\ndate modified: 2025-01-01\n---",
        "---\ncreated: '{{date}}'\ndate: [[14.05.2023]]\n...",
        "---\ncreated_at: 1684045815000\n---",
    ],
)
def test_front_matter_gives_its_date(matter):
    assert front_matter_date(f"{matter}\nText", "a.md").startswith("2023-05-14")


def test_unclear_front_matter_gives_none():
    assert front_matter_date("Text\n---\ndate: 2023-05-14\n---\n", "a.md") is None
    with pytest.raises(InputError, match=r"a\.md: the date '02/03/2023' is ambiguous"):
        front_matter_date("---\ndate: 02/03/2023\n---\n", "a.md")


def test_takeouts_names_lead_to_the_right_sidecar(root):
    pairs = {
        "a.jpg": "a.jpg.supplemental-metadata.json",
        "a(1).jpg": "a.jpg.supplemental-metadata(1).json",
        "a-edited(1).jpg": "a.jpg.supplemental-metadata(1).json",
        "b(2).JPG": "b.JPG(2).json",
        "c(1).jpg": "c(1).jpg.json",
        "d-bearbeitet.jpg": "d.HEIC.suppl.json",
        "e.mp4": "e.json",
        f"{LONG}.jpg": f"{LONG[:46]}.json",
        f"{LONG[:41]}.jpg": f"{LONG[:41]}.jpg..json",
        "a(2).jpg": None,
        "a.png": None,
        "metadata.jpg": None,
    }
    (root / "metadata.json").write_text('{"title": "Trip", "date": {"timestamp": "1"}, "geoData": {}}')
    for name in filter(None, pairs.values()):
        takeout(root / name, title="")
    sidecars = Sidecars(sorted(root.iterdir()))
    assert {name: next((one.name for one in sidecars.of(root / name)), None) for name in pairs} == pairs


def test_captions_are_read_and_a_cameras_are_not(root):
    tags = Image.Exif()
    tags[ExifTags.Base.XPKeywords] = "Oma;Küche\0".encode("utf-16-le")
    for stock in ("OLYMPUS DIGITAL CAMERA   ", "SONY DSC", "DCIM\\100GOPRO\\GOPR0042.JPG", "cof", "IMG_0042"):
        tags[ExifTags.Base.ImageDescription] = stock
        assert facts(photo(root / "a.jpg", "red", exif=tags)).words == "Oma, Küche"
    tags[ExifTags.Base.ImageDescription] = "Zoë's first camera".encode()
    data = photo(root / "a.jpg", "red", exif=tags, xmp=XMP.format("", "Salt &amp; clay").encode()).read_bytes()
    iptc = b"\x1c\2\x78\0\4Kiln\x1c\2\x19\0\3red\x1c\2\x19\0\4bowl"
    block = b"Photoshop 3.0\x008BIM\4\4\0\0" + struct.pack(">I", len(iptc)) + iptc
    (root / "a.jpg").write_bytes(data[:2] + b"\xff\xed" + struct.pack(">H", len(block) + 2) + block + data[2:])
    assert facts(root / "a.jpg").words == "Salt & clay\nKiln\nred, bowl\nOma, Küche\nZoë's first camera"


def test_one_order_dates_all_files(memory, root):
    photo(root / "scan 2022-01-01.jpg", "red", exif=exif("2021:01:01 10:00:00"))
    (root / "scan 2022-01-01.XMP").write_text(XMP.format("1988-06-12", "Wedding"), encoding="utf-16")
    photo(root / "a.jpg", "blue", exif=exif("2023:05:13 23:30:15"))
    takeout(root / "a.jpg.json", description="Harbour", geoData={"latitude": 38.7, "longitude": -9.1})
    photo(root / "2022-01-01.jpg", "green", exif=exif("2021:01:01 10:00:00"))
    (root / "2022-01-01.jpg.supplemental-metadata.json").write_text("{")
    takeout(root / "lost.jpg.json")
    (root / "2023-05-14.md").write_text("Daily")
    (root / "2023-05-15.md").write_text("---\ndate: 2020-02-02\n---\nText")
    os.utime(photo(root / "plain.png", "white"), (COPIED, COPIED))
    for junk in ("@eaDir", "#recycle", "@Recycle", "$Recycle.Bin"):
        photo(root / junk / "a.jpg", "black")
    report = memory.index(root)
    assert dated(memory) == {
        "scan 2022-01-01.jpg": ("1988-06-12", "sidecar"),
        "a.jpg": ("2023-05-13", "sidecar"),  # by the camera's clock
        "2022-01-01.jpg": ("2021-01-01", "content"),
        "2023-05-15.md": ("2020-02-02", "content"),
        "2023-05-14.md": ("2023-05-14", "name"),
        "plain.png": ("2025-11-20", "modified"),
    }
    assert (len(report.skipped), ["not valid JSON" in one.reason for one in report.failed]) == (5, [True])
    assert "4 folders" in next(problem_lines(report))
    found = [memory.search(word)[0].record for word in ("harbour", "wedding")]
    assert [(one.text, one.metadata["longitude"]) for one in found] == [("Harbour", -9.1), ("Wedding", -3.725)]
    assert memory.index(root).unchanged == 6


def test_a_sidecar_is_followed_but_for_what_the_user_corrected(memory, root):
    [id] = memory.index(photo(root / "a.jpg", "red")).ids
    for year, words in ((1988, "Wedding"), (1989, "Party")):
        (root / "a.xmp").write_text(XMP.format(year, words))
        assert counts(memory.index(root / "a.xmp")) == (0, 1, 0, 0)
        assert (memory.get(id).at.year, memory.get(id).text) == (year, words)
    (root / "a.xmp").unlink()
    assert counts(memory.index(root)) == (0, 0, 1, 0)
    corrected = memory.update(id, at="1990-01-01", text="Mine")
    (root / "a.xmp").write_text(XMP.format(1991, "Theirs"))
    memory.index(root)
    assert (memory.get(id), corrected.metadata["date_source"]) == (corrected, "user")


def test_an_edited_note_keeps_its_time_which_is_not_told_as_a_date(memory, root):
    (note := root / "boiler.md").write_text("The boiler was servised yesterday.")
    os.utime(note, (1684045815, 1684045815))
    [id] = memory.index(root).ids
    note.write_text("The boiler was serviced yesterday.")
    memory.index(root)
    assert [hit.record.text for hit in memory.search("boiler", as_of=date(2023, 12, 31))] == [note.read_text()]
    assert memory.context("boiler serviced").text.startswith("Date unknown (file copied or saved 2023-05-14)")

    def proposed():
        return [step.request for step in memory.ask("When was the boiler serviced?").steps if step.action == "check"]

    assert proposed() == []
    memory.update(id, at="2023-05-14")
    assert proposed() == ["13 May 2023"]


def test_an_undated_notes_facts_state_no_day_but_one_that_they_name(memory, root):
    (path := root / "diary.txt").write_text(
        "I live in Bristol.\nI bought a bicycle yesterday.\nI have had a dog since 2019."
    )
    os.utime(path, (COPIED, COPIED))
    memory.index(root)
    memory.consolidate()
    assert {one.text: one.undated or one.valid_from.year for one in memory.facts()} == {
        "I live in Bristol.": True,
        "I bought a bicycle yesterday.": True,
        "I have had a dog since 2019.": 2019,
    }
    assert "Bristol" in memory.profile().text and "2025" not in memory.profile().text + memory.episodes()[0].text


def test_the_files_of_one_shot_are_one_memory(memory, root):
    photo(root / "IMG_0042.JPG", "blue", exif=exif("2023:05:14 14:30:15"))
    video(root / "IMG_0042.MOV", [("blue", 1)], metadata={"creation_time": "2023-05-14T12:30:14Z"})
    photo(root / "IMG_0043.JPG", "green", exif=exif("2023:05:14 14:30:15"))
    video(root / "IMG_0043.MOV", [("green", 1)], metadata={"creation_time": "2019-01-01T12:30:14Z"})
    photo(root / "party.jpg", "white"), video(root / "party.mp4", [("white", 1)])
    raw(root / "DSC_1.dng")

    def names():
        return sorted([item.name for item in record.media] for record in memory.list())

    assert counts(memory.index(root)) == (6, 0, 0, 0)
    lone, live = memory.search("red")[0].record, by_path(memory)["IMG_0042.JPG"]
    assert (lone.media[0].name, lone.at.hour, live.media[1].name) == ("DSC_1.dng", 14, "IMG_0042.MOV")
    assert counts(memory.index(photo(root / "DSC_1.jpg", "red"))) == (0, 1, 0, 0)
    assert (names()[0], counts(memory.index(root))) == (["DSC_1.jpg", "DSC_1.dng"], (0, 0, 6, 0))
    (root / "DSC_1.jpg").unlink()
    memory.forget(live.id)
    (root / "IMG_0042.MOV").rename(root / "other.mov")
    assert (counts(memory.index(root)), names()[0]) == ((0, 1, 4, 2), ["DSC_1.dng"])
    assert memory.check().problems == []


def test_an_inline_picture_is_a_picture(memory, root, tmp_path):
    def write(*colours):
        pictures = (b64encode(photo(tmp_path / "p.png", one).read_bytes()).decode() for one in colours)
        (root / "a.md").write_text("Glazes" + "".join(f" ![a](data:image/png;base64,{one})" for one in pictures))

    for colours, expected in ((["red", "blue"], (1, 0, 0, 0)), (["green"], (0, 1, 0, 0)), (["green"], (0, 0, 1, 0))):
        write(*colours)
        assert counts(memory.index(root)) == expected
        [record] = memory.list()
        assert ("base64" in record.text, len(record.media)) == (False, len(colours))
        assert [one for one in ("red", "blue", "green") if memory.search(one)] == colours
    memory.forget(record.id)
    assert (counts(memory.index(root)), list(memory.path.glob("media/*/*"))) == ((0, 0, 0, 1), [])


def test_what_an_earlier_release_stored_is_dated_afresh(open_memory, tmp_path):
    """`7347c92` wrote the sample. It has four files forgotten, one corrected, and a note that was edited in 2025."""
    shutil.unpack_archive(Path(__file__).with_name("data") / "dates-format-2.zip", tmp_path)
    memory = open_memory("ana")
    ids = {record.id for record in memory.list()}
    assert [counts(memory.index(tmp_path / "home")) for _ in range(2)] == [(0, 11, 0, 2), (0, 0, 11, 2)]
    assert dated(memory) == {
        "IMG-20230514-WA0001.jpg": ("2023-05-14", "name"),
        "IMG-20230514-WA0002.jpg": ("2020-01-01", "user"),
        "a.jpg": ("2023-05-14", "sidecar"),
        "scan.jpg": ("1988-06-12", "sidecar"),
        **dict.fromkeys(["IMG_0042.JPG", "IMG_0042.MOV", "IMG_0043.JPG"], ("2023-05-14", "content")),
        "matter.md": ("2022-02-02", "content"),
        "typo.md": ("2023-05-14", "modified"),
        **dict.fromkeys(["inline.md", "IMG_0044.MOV"], ("2025-11-20", "modified")),
    }
    records = by_path(memory)
    assert {(one.id, len(one.media) < 2) for one in records.values()} == {(id, True) for id in ids}
    assert [records[name].text for name in ("IMG-20230514-WA0002.jpg", "scan.jpg")] == ["Mine", "Wedding"]
    assert memory.search("yellow")[0].record.id == records["inline.md"].id
