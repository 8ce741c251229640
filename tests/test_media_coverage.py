"""Nothing in a file is passed over: no channel, track or page, and no picture for its shape."""

import io
import wave

import numpy as np
import pytest
from PIL import Image, ImageDraw
from toy_models import COLOURS, colour_of, pitch_of

from omnimem.base.files import Piece
from omnimem.media.jobs import PromptClip, PromptPictures, Sheets
from omnimem.media.transcripts import merged
from support.make import RATE, tones, tracks

APPLE, CHERRY, HUM, NOTHING = (tones([(name, 2)]) for name in ("apple", "cherry", "hum", None))
LAYOUTS = {
    "opposite phase": [[APPLE, -APPLE]],
    "opposite phase, unequal": [[APPLE, -0.8 * APPLE]],
    "the same in both": [[APPLE, APPLE]],
    "right only": [[NOTHING, APPLE]],
    "beside a louder noise": [[1.9 * HUM, 0.2 * APPLE]],
    "one of six channels": [[NOTHING] * 4 + [0.2 * APPLE, NOTHING]],
    "second track": [[NOTHING], [APPLE]],
    "third track, opposite phase": [[HUM], [NOTHING], [APPLE, -APPLE]],
    "the same in two tracks": [[APPLE], [APPLE, APPLE]],
}
SHAPES = [(1024, 4), (4, 1024), (1, 1), (3, 3), (2000, 1), (1, 70_000), (70_000, 3)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_speech_is_found_once_wherever_it_is(memory, tmp_path, layout):
    record = memory.add("", [tracks(tmp_path / "a.mka", LAYOUTS[layout])])
    assert record.media[0].transcript == "apple"


def test_a_phase_that_turns_midway_loses_nothing(memory, tmp_path):
    left = np.concatenate([APPLE, NOTHING, CHERRY / 2])
    right = np.concatenate([APPLE, NOTHING, -CHERRY / 2])
    assert memory.add("", [tracks(tmp_path / "a.mka", [[left, right]])]).media[0].transcript == "apple cherry"


@pytest.mark.parametrize("layout", [[[APPLE, CHERRY]], [[APPLE], [CHERRY]]])
def test_two_voices_at_once_are_both_heard(memory, tmp_path, layout):
    record = memory.add("", [tracks(tmp_path / "a.mka", layout)])
    assert sorted(record.media[0].transcript.split()) == ["apple", "cherry"]


def test_other_sound_is_found_in_opposite_phase_too(memory, tmp_path):
    whistle = tones([("whistle", 2)])
    record = memory.add("", [tracks(tmp_path / "a.mka", [[NOTHING], [whistle, -whistle]])])
    assert [hit.record for hit in memory.search("whistle")] == [record]


@pytest.mark.parametrize("layout", ["opposite phase", "second track", "one of six channels"])
def test_a_clip_plays_what_was_transcribed(pool, tmp_path, layout):
    [[clip]] = pool.collect([PromptClip(tracks(tmp_path / "a.mka", LAYOUTS[layout]), 0.5, 1.5)])
    with wave.open(io.BytesIO(clip.wav)) as file:
        samples = np.frombuffer(file.readframes(10**6), "<i2") / 32768
    assert (len(samples), pitch_of(samples, RATE), samples.max() > 0.09) == (RATE, "apple", True)


def test_only_what_another_channel_heard_at_the_same_time_is_a_repeat():
    heard = [
        ((0, 0), Piece(0, 3, "The train leaves early in the morning.")),
        ((0, 1), Piece(0.1, 3, "the train leaves early in the mourning")),
        ((0, 1), Piece(1, 2, "Bring a jacket.")),
        ((0, 1), Piece(9, 12, "The train leaves early in the morning.")),
    ]
    assert [piece.start for piece in merged(heard)] == [0, 1, 9]


def test_every_page_of_a_scan_is_seen_and_described(memory, tmp_path):
    first, *rest = (Image.new("RGB", (64, 48), COLOURS[name]) for name in ("red", "green", "blue"))
    first.save(path := tmp_path / "a.tiff", save_all=True, append_images=rest)
    memory.index(path, describe="all")
    [hit] = memory.search("blue")
    assert hit.record.media[0].caption == "Something red. / Something green. / Something blue."
    assert colour_of(Image.open(io.BytesIO(memory.picture(hit.record.media[0].id, hit.matches[0].start)))) == "blue"


def test_pictures_of_any_shape_are_indexed_and_captioned(memory, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number, shape in enumerate(SHAPES):
        Image.new("RGB", shape, COLOURS["red"]).save(folder / f"{number}.png")
    report = memory.index(folder, describe="all")
    assert (report.failed, report.skipped, report.warnings) == ([], [], [])
    assert [hit.record.media[0].caption for hit in memory.search("red", k=50)] == ["Something red."] * len(SHAPES)


@pytest.mark.parametrize("shape", SHAPES)
def test_no_model_is_shown_a_sliver(pool, tmp_path, shape):
    Image.new("RGB", shape, COLOURS["red"]).save(path := tmp_path / "a.png")
    [sheets], [shown] = pool.collect([Sheets(path, "image", [None], 2000), PromptPictures(path, "image", [None], 1024)])
    assert all(64 <= side <= 2000 for sheet in sheets for side in sheet.shape[:2])
    assert all(32 <= side <= 1024 for side in Image.open(io.BytesIO(shown.jpeg)).size)


def test_a_long_screenshot_is_read_to_its_end(open_memory, tmp_path):
    lines = [f"Invoice {1000 + 37 * number} was paid" for number in range(30)]
    draw = ImageDraw.Draw(picture := Image.new("RGB", (400, 9000), "white"))
    for number, line in enumerate(lines):
        draw.text((20, 95 + 299 * number), line, "black", font_size=20)
    picture.save(long := tmp_path / "long.png")
    Image.new("RGB", (2000, 1), "white").save(sliver := tmp_path / "sliver.png")
    memory = open_memory(ocr={"enabled": True}, describe="all")
    assert [item.ocr for item in memory.add("", [long, sliver]).media] == ["\n".join(lines), None]


def test_long_lines_are_read_whichever_way_up(open_memory, tmp_path):
    words = " ".join(f"parcel {number} arrived" for number in range(100, 120))
    ImageDraw.Draw(banner := Image.new("RGB", (5000, 40), "white")).text((5, 5), words, "black", font_size=26)
    banner.save(wide := tmp_path / "wide.png")
    banner.crop((0, 0, 440, 40)).rotate(180).save(turned := tmp_path / "turned.png")
    record = open_memory(ocr={"enabled": True}, describe="all").add("", [wide, turned])
    assert [item.ocr.split() for item in record.media] == [words.split(), words.split()[:6]]
