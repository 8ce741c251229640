"""Large things pass and excessive ones are refused at once, under a cap on memory and time. Bad files fail alone."""

import json
import random
import struct
import subprocess
import sys
import zipfile
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from omnimem import InputError, Turn
from omnimem.base import limits
from omnimem_eval.benchmarks import locomo
from support.make import RATE, TOY, photo, recording, tones, video

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (200 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120,) * 2)
from omnimem import Config, Memory, OmnimemError
results = []
with Memory(config=sys.argv[1]) as memory:
    for call in sys.argv[2:]:
        try:
            results.append(str(eval(call)))
        except OmnimemError as error:
            results.append(f"Refused: {error}")
print(json.dumps(results))
"""


def capped(*calls, config=TOY):
    """Each call's result or refusal. The decoders inherit the caps."""
    done = subprocess.run([sys.executable, "-c", CAPPED, config, *calls], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def sparse(path, head, size):
    with path.open("wb") as file:
        file.write(head)
        file.truncate(size)
    return path


def wav_header(rate, size):
    return struct.pack(
        "<4sI8sIHHIIHH4sI", b"RIFF", size + 36, b"WAVEfmt ", 16, 1, 1, rate, rate * 2, 2, 16, b"data", size
    )


@pytest.mark.slow
def test_a_108_megapixel_photo_and_a_three_hour_recording_pass(tmp_path):
    for suffix, options in ((".jpg", {}), (".png", {"compress_level": 1})):
        Image.new("RGB", (12_000, 9_000), "blue").save(tmp_path / f"large{suffix}", **options)
    size = 3 * 3600 * RATE * 2
    with sparse(tmp_path / "long.wav", wav_header(RATE, size), 44 + size).open("r+b") as file:
        file.seek(44 + size - 20 * RATE)
        file.write((tones([("cherry", 2)]) * 32767).astype("<i2").tobytes())
    (config := tmp_path / ".toml").write_text(f"extends = '{TOY}'\n[sound]\nenabled = false")
    results = capped(
        f"memory.index({str(tmp_path)!r}).failed",
        "len(memory.search('blue', modality='image'))",
        "round(next(m.start for m in memory.search('cherry')[0].matches if m.text == 'cherry'))",
        config=config,
    )
    assert results == ["[]", "2", str(3 * 3600 - 10)]


def test_what_is_past_a_limit_is_refused_by_name_and_nothing_is_stored(tmp_path):
    bomb = bytearray(photo(tmp_path / "bomb.bmp", "red").read_bytes())
    bomb[18:26] = struct.pack("<ii", 60_000, 60_000)
    (tmp_path / "bomb.bmp").write_bytes(bomb)
    frames = [Image.new("P", (1, 1), n % 2 * 200) for n in range(120)]
    frames[0].save(tmp_path / "bomb.gif", save_all=True, append_images=frames[1:], palette=bytes(range(256)) * 3)
    (tmp_path / "bomb.gif").write_bytes(
        b"GIF89a" + struct.pack("<HH", 15_000, 15_000) + (tmp_path / "bomb.gif").read_bytes()[10:]
    )
    sparse(tmp_path / "days.wav", wav_header(8000, 3 * 10**9), 3 * 10**9)
    sparse(tmp_path / "huge.mp4", b"", limits.MAX_FILE_BYTES + 1)
    with av.open(tmp_path / "slow.mkv", "w", options={"live": "1"}) as container:  # its header has no duration
        track = container.add_stream("mjpeg", rate=1, width=32, height=32, pix_fmt="yuvj420p")
        for day in range(4):
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
            frame.pts, frame.time_base = day * 86_400, Fraction(1)
            container.mux(track.encode(frame))
    sparse(tmp_path / "huge.txt", b"Kiln", 10**10)
    (tmp_path / "long.txt").write_text("word " * 2_000_001)
    (tmp_path / "deep.jsonl").write_text('{"metadata": ' + "[" * 10**6)
    (tmp_path / "deep.toml").write_text("a = " + "[" * 10**5)
    (tmp_path / "wide.jsonl").write_text("x" * (limits.MAX_LINE_CHARACTERS + 1))

    calls = {
        f"memory.add(media=[{str(tmp_path / name)!r}])": cause
        for name, cause in {
            "bomb.bmp": "250 megapixels",
            "bomb.gif": "20 gigapixels",
            "days.wav": "48 hours",
            "slow.mkv": "48 hours",
            "huge.mp4": "200 GB",
        }.items()
    } | {
        f"memory.index({str(tmp_path / 'huge.txt')!r}).failed": "40 MB",
        f"memory.index({str(tmp_path / 'long.txt')!r}).failed": "10,000,000",
        f"memory.import_from({str(tmp_path / 'deep.jsonl')!r})": "100 levels",
        f"memory.import_from({str(tmp_path / 'wide.jsonl')!r})": "100,000,000",
        f"Config.load({str(tmp_path / 'deep.toml')!r})": "100 levels",
        f"Config.load({str(tmp_path / 'huge.txt')!r})": "256 MB",
        "memory.add('x' * (10**7 + 1))": "10,000,000",
        "memory.add('x', speaker='x' * 5000)": "4,096",
        "memory.add('x', metadata={'a': json.loads('[' * 101 + ']' * 101)})": "100 levels",
        "memory.add('x', metadata=(loop := {}).setdefault('a', loop))": "100 levels",
        "memory.ask('why ' * 10**5)": "100,000",
    }
    *results, records = capped(*calls, "len(memory)")
    for (call, cause), result in zip(calls.items(), results, strict=True):
        assert cause in result, call
    assert records == "0"


def test_an_archive_cannot_unpack_without_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(locomo, "MAX_DOCUMENT_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", " " * 2 * 10**6)
    with pytest.raises(InputError, match="limit of 1 MB"):
        locomo.cases(tmp_path / "bomb.zip", [])


def test_folders_nested_too_deeply_are_listed(memory, tmp_path):
    photo(tmp_path.joinpath("in", *"d" * 120, "deep.png"), "red"), photo(tmp_path / "in" / "near.png", "blue")
    report = memory.index(tmp_path / "in")
    assert report.added == 1 and "100 folders deep" in report.skipped[0].reason


PICTURES = [
    *(("PNG", mode) for mode in ("RGB", "RGBA", "P")),
    *(("JPEG", mode) for mode in ("RGB", "CMYK", "YCbCr")),
    *(("TIFF", mode) for mode in ("RGB", "CMYK", "LAB", "PA")),
    *((kind, "RGB") for kind in ("GIF", "WEBP", "AVIF", "BMP", "JPEG2000", "PPM", "ICO")),
]
GREYS = [("PNG", "1"), ("PNG", "L"), ("PNG", "LA"), ("PNG", "I;16"), ("TIFF", "I"), ("TIFF", "F"), ("JPEG", "L")]
RECORDINGS = {
    "wav": "pcm_u8",
    "w64": "pcm_f32le",
    "aiff": "pcm_s24be",
    "mp3": "mp3",
    "m4a": "alac",
    "aac": "aac",
    "ogg": "libopus",
}
VIDEOS = {
    "mp4": "libx264",
    "mov": "mpeg4",
    "avi": "mpeg4",
    "mkv": "libx264",
    "webm": "libvpx",
    "ts": "libx264",
    "flv": "flv",
}


@pytest.fixture
def samples(tmp_path):
    """Files in many formats, each with the word that finds it."""
    (folder := tmp_path / "samples").mkdir()
    found = {}
    for (kind, mode), colour in [*((one, "red") for one in PICTURES), *((one, "white") for one in GREYS)]:
        image = Image.new("RGB", (64, 48), colour)
        image = image.convert("L" if mode in ("I;16", "I", "F") else "P" if mode == "PA" else "RGB").convert(mode)
        image.save(path := folder / f"{mode}.{kind}", kind)
        found[path] = colour
    found |= {recording(folder / f"a.{kind}", [("cherry", 3)], codec): "cherry" for kind, codec in RECORDINGS.items()}
    return found | {video(folder / f"v.{kind}", [("blue", 3)], codec=codec): "blue" for kind, codec in VIDEOS.items()}


def test_media_are_known_by_content_whatever_their_name_mode_or_container(memory, samples, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number, path in enumerate(samples):
        path.rename(folder / f"{number}{['.jpg', '.MP4', '.wav', '', '.bin', '.txt'][number % 6]}")
    report = memory.index(folder)
    assert (report.failed, report.skipped, report.warnings) == ([], [], [])
    for word in {*samples.values()}:
        found = {int(hit.record.metadata["path"].split(".")[0]) for hit in memory.search(word, k=50)}
        assert {list(samples)[at].name for at in found} == {path.name for path in samples if samples[path] == word}


def test_fuzzed_media_fail_alone_and_are_listed(memory, samples, request):
    chance, turns = random.Random(0), []
    for number in range(10 * request.config.getoption("--kills")):
        content = bytearray(chance.choice(list(samples)).read_bytes())
        for _ in range(chance.choice([0, 1, 8])):
            content[chance.randrange(min(len(content), chance.choice([64, 10**6])))] = chance.randrange(256)
        turns.append(
            Turn(
                "Spoilt", [bytes(content[: chance.choice([0, 10**9, chance.randrange(len(content))])])], id=str(number)
            )
        )
    report = memory.add_many(
        [*turns, Turn("Sound", [photo(next(iter(samples)).with_name("g.png"), "green")], id="sound")]
    )
    assert len(memory) == len(turns) + 1 and "sound" in [hit.record.id for hit in memory.search("green", k=1000)]
    without_media = {record.id for record in memory.list(10**6) if not record.media}
    assert without_media == {failure.id for failure in report.failed} != set()
    assert [failure.reason for failure in report.failed if "decoder failed" in failure.reason] == []


@pytest.mark.parametrize("suffix", ["flac", "mkv"])
def test_a_file_that_is_cut_short_is_kept_as_far_as_it_plays_and_reported(memory, tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 255, (12, 64, 96, 3), np.uint8)
    path = tmp_path / f"cut.{suffix}"
    recording(path, [("cherry", 12)]) if suffix == "flac" else video(path, [(frame, 1) for frame in noise])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    report = memory.index(path)
    assert (report.added, report.failed) == (1, []) and f"cut.{suffix} is cut short at 0:0" in report.warnings[0]
