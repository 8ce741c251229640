"""Time and peak memory for inputs of a usual size and of ten times that. docs/results.md has the results.

    python scripts/measure_sizes.py [CONFIG]

Each figure comes from a process of its own, whose models are loaded and warm.
"""

import json
import multiprocessing
import random
import resource
import sys
import wave
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from PIL import Image

from omnimem import Config, Memory
from omnimem.media.audio import stretches
from omnimem.protocols import SPEECH_RATE
from omnimem.runtime import stock

MEDIA = Path(__file__).parents[1] / "omnimem" / "runtime" / "demo" / "media"


def note(path: Path, characters: int) -> None:
    words = " ".join(stock.texts("queries")).split()
    path.write_text(" ".join(random.Random(characters).choices(words, k=characters // 4))[:characters])


def lines(path: Path, turns: int) -> None:
    path.write_text("".join(json.dumps({"text": f"Entry {turns} {number}"}) + "\n" for number in range(turns)))


def photo(path: Path, megapixels: float) -> None:
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
    Image.open(min(MEDIA.glob("*.jpg"))).resize((height * 4 // 3, height)).save(path, "JPEG")


def recording(path: Path, minutes: float) -> None:
    """Ten seconds of speech every two minutes."""
    speech = next(stretches(MEDIA / "voicemail.opus", SPEECH_RATE, 10)).samples
    cycle = (np.pad(speech, (0, 120 * SPEECH_RATE - len(speech))) * 32767).astype("<i2").tobytes()
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SPEECH_RATE, 0, "NONE", ""))
        for _ in range(max(1, round(minutes / 2))):
            file.writeframes(cycle)


def video(path: Path, minutes: float) -> None:
    """A cut every ten seconds."""
    scenes = [np.asarray(Image.open(one).convert("RGB").resize((320, 240))) for one in sorted(MEDIA.glob("*.jpg"))]
    with av.open(path, "w", "mp4") as container:
        track = container.add_stream("libx264", rate=10, width=320, height=240, options={"preset": "ultrafast"})
        for frame in range(round(minutes * 600)):
            container.mux(track.encode(av.VideoFrame.from_ndarray(scenes[frame // 100 % len(scenes)], format="rgb24")))
        container.mux(track.encode())


KINDS = {
    "A note, characters": (note, ".txt", 10_000),
    "JSON Lines, turns": (lines, ".jsonl", 300),
    "A photo, megapixels": (photo, ".jpg", 10.8),
    "A recording, minutes": (recording, ".wav", 18),
    "A video, minutes": (video, ".mp4", 2),
}


def measure(config: str, warming: Path, path: Path) -> tuple[float, float, float]:
    """Seconds, and the peaks in MB of this process and of its decoders."""
    settings = Config.load({"extends": config, "describe": "off", "sound": {"enabled": False}})
    with Memory(path.with_suffix(".store"), config=settings) as memory:
        take = memory.import_from if path.suffix == ".jsonl" else memory.index
        take(warming)
        report = take(path)
        assert report.added and not report.failed, report
        decoders = [
            peak(one) for task in Path("/proc/self/task").glob("*/children") for one in task.read_text().split()
        ]
    return report.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, max(decoders, default=0)


def peak(process: str) -> float:
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def main(config: str = "default") -> None:
    with TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, (make, suffix, usual) in KINDS.items():
            sizes = [usual // 10 if usual > 100 else usual / 10, usual, usual * 10]
            warming, *paths = (Path(folder, f"{make.__name__}{at}{suffix}") for at in range(3))
            for path, size in zip([warming, *paths], sizes, strict=True):
                make(path, size)
            for path, size in zip(paths, sizes[1:], strict=True):
                seconds, main_peak, decoder_peak = pool.apply(measure, (config, warming, path))
                print(
                    f"{name} {size:,}: {seconds:.2f} s, {main_peak:,.0f} MB, decoder {decoder_peak:,.0f} MB", flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
