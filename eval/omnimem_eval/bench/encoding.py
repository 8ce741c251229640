"""The machine's speed: at multiplying matrices, and at encoding by precision and batch size, with random weights.

Needs no network, LanceDB, PyAV or pydantic, so that it runs on a machine that has only PyTorch and transformers.
"""

import logging
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate

import omnimem
from omnimem.base.files import FileInfo
from omnimem.media.jobs import Shots
from omnimem.media.shots import Pace
from omnimem.protocols import SPEECH_CLIP_SECONDS
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.decode_worker import End
from omnimem_encoders.siglip import SiglipEncoder
from omnimem_eval.bench.material import SIZE, write_photos
from omnimem_eval.bench.plain import PLAIN, PlainVision, photo
from omnimem_eval.bench.report import Bar, Comparison, failure, seconds_of
from omnimem_models.runtime import int8
from omnimem_models.runtime.hardware import Precision, place, probe
from omnimem_models.whisper import TransformersDecoder

MATERIAL = f"models built from their configuration with random weights, and generated {SIZE[0]}x{SIZE[1]} JPEG files"

_TOKENS_PER_SECOND = 4
_PICTURES_PER_CLIP = 8  # in the memory that a batch takes, roughly
_WHISPER_BASE = {"d_model": 512} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in (("layers", 6), ("attention_heads", 8), ("ffn_dim", 2048))
}

log = logging.getLogger("omnimem")
_MATRIX_SIDE = 1024


@dataclass(frozen=True)
class Sweep:
    """The models have the sizes of SigLIP 2 base and Whisper base, unless `vision` and `whisper` say otherwise."""

    device: str
    folder: Path
    photos: int
    batch_sizes: Sequence[int]
    precisions: Sequence[Precision]
    vision: dict[str, int] = field(default_factory=dict)
    whisper: dict[str, int] = field(default_factory=_WHISPER_BASE.copy)

    @classmethod
    def for_device(cls, device: str, folder: Path) -> "Sweep":
        if place(device).on_cpu:
            return cls(device, folder, 24, [1, 8], ["fp32", "auto"])
        return cls(device, folder, 8192, [64, 256, 1024], ["fp32", "fp16", "bf16"])

    def run(self) -> Iterator[Comparison]:
        weights, paths = self._random_siglip(), write_photos(self.folder / "photos", self.photos)
        plain, few = PlainVision(weights, str(self._first_device)), paths[: max(8, len(paths) // 32)]
        loop = self._bar(PLAIN, len(few), lambda: [plain.encode(photo(path)) for path in few])
        whole, alone = [loop], []
        settings: list[dict[str, Any]] = [{"precision": p, "batch_size": n} for p, n in self._grid]
        if self._first_device.type == "cuda":
            settings += [{**one, "compile": True} for one in settings[-len(self.batch_sizes) :]]
        for setting in settings:
            encoder = SiglipEncoder(str(weights), device=self.device, **setting)
            label = "omnimem, {precision}, batch {batch_size}".format(**setting) + ", compiled" * ("compile" in setting)
            frames = np.zeros((len(paths), encoder.geometry.height, encoder.geometry.width, 3), np.uint8)
            with closing(DecodePool()) as pool:
                whole.append(self._bar(label, len(paths), partial(_from_files, encoder, pool, paths)))
            alone.append(self._bar(label, len(paths) * Pace.of(None).keep, partial(encoder.encode_frames, frames)))
        whole.append(self._decoded_on_the_device(weights, paths))
        yield Comparison("Photos, from JPEG files to vectors", "files a second", whole, {"material": MATERIAL})
        yield Comparison("Video that changes steadily, from decoded frames to vectors", "times real time", alone)
        speech = dict.fromkeys((place(self.device, p).dtype, max(1, n // _PICTURES_PER_CLIP)) for p, n in self._grid)
        yield Comparison("Speech, from spectrograms to tokens", "times real time", [self._speech(*s) for s in speech])

    @property
    def _grid(self) -> list[tuple[Precision, int]]:
        return [(precision, size) for precision in self.precisions for size in self.batch_sizes]

    @property
    def _first_device(self) -> torch.device:
        return place(self.device).devices[0]

    def _random_siglip(self) -> Path:
        from transformers import SiglipConfig, SiglipImageProcessor, SiglipModel

        torch.manual_seed(0)
        config = SiglipConfig(text_config={"num_hidden_layers": 1}, vision_config=self.vision)
        SiglipModel(config).save_pretrained(folder := self.folder / "siglip")
        side = config.vision_config.image_size
        SiglipImageProcessor(size={"height": side, "width": side}).save_pretrained(folder)
        return folder

    def _decoded_on_the_device(self, weights: Path, paths: Sequence[Path]) -> Bar:
        """An alternative to the decoding workers, which indexing does not use."""
        from torchvision.io import decode_jpeg, read_file
        from transformers import SiglipVisionModel

        device, dtype, size = self._first_device, place(self.device).dtype, self.batch_sizes[-1]
        model = SiglipVisionModel.from_pretrained(weights, dtype=dtype).to(device)

        @torch.inference_mode()
        def work() -> None:
            for first in range(0, len(paths), size):
                files = [read_file(one) for one in paths[first : first + size]]
                pictures = torch.stack(decode_jpeg(files, device=device)).float()
                small = interpolate(pictures, model.config.image_size, mode="bilinear", antialias=True)
                model((small / 127.5 - 1).to(dtype)).pooler_output.cpu()

        return self._bar(f"torchvision's decoder, batch {size}", len(paths), work)

    def _speech(self, dtype: torch.dtype, clips: int) -> Bar:
        """Random weights never say that they have finished, so each clip gets the tokens of ordinary speech."""
        from transformers import WhisperConfig, WhisperForConditionalGeneration

        device = self._first_device
        model = WhisperForConditionalGeneration(WhisperConfig(**self.whisper)).to(device, dtype).eval()

        @torch.inference_mode()
        def work() -> None:
            spectrograms = torch.zeros(clips, model.config.num_mel_bins, 100 * SPEECH_CLIP_SECONDS)
            decoder, tokens = TransformersDecoder(model, spectrograms.to(device, dtype)), [0] * clips
            for _ in range(_TOKENS_PER_SECOND * SPEECH_CLIP_SECONDS):
                tokens = decoder.step(torch.tensor(tokens, device=device)).argmax(dim=-1).tolist()

        label = f"omnimem, {str(dtype).removeprefix('torch.')}, batch {clips}"
        return self._bar(label, clips * SPEECH_CLIP_SECONDS, work)

    def _bar(self, label: str, amount: float, work: Callable[[], object]) -> Bar:
        """The work is done twice, and timed the second time."""
        log.info("Encoding: %s", label)
        try:
            work()
            with utilisation(self._first_device) as readings:
                seconds = seconds_of(work)
        except RuntimeError as error:
            return failure(label, error)
        return Bar(label, amount / seconds, f"GPU {fmean(readings):.0f}% busy" if readings else "")


def _from_files(encoder: SiglipEncoder, pool: DecodePool, paths: Sequence[Path]) -> None:
    def frames() -> Iterator[Any]:
        for _, item in pool.stream([Shots(path, FileInfo("", "image"), encoder.geometry) for path in paths]):
            if not isinstance(item, End):
                yield item.frames
            elif item.error:
                raise item.error

    decoded = frames()
    while batch := list(islice(decoded, encoder.batch_size)):
        encoder.encode_frames(np.concatenate(batch))


@contextmanager
def utilisation(device: torch.device) -> Iterator[list[float]]:
    """Readings in per cent, ten a second. There are none without an NVIDIA GPU."""
    readings: list[float] = []
    if device.type != "cuda" or not shutil.which("nvidia-smi"):
        yield readings
        return
    gpu = f"--id=GPU-{torch.cuda.get_device_properties(device).uuid}"
    command = ["nvidia-smi", gpu, "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield readings
        finally:
            process.terminate()
            readings += [float(word) for word in process.communicate()[0].split() if word.isdigit()]


def describe_machine(device: str) -> dict[str, str]:
    hardware = probe(device)
    processor, unit = (_processor(), "threads") if hardware.device == "cpu" else ("", "devices")
    return {
        "hardware": f"{processor}{hardware.name}, {hardware.count} {unit}",
        "matrix ceiling": ", ".join(f"{rate:,.0f} GOP/s in {name}" for name, rate in ceilings(device).items()),
        "versions": f"omnimem {omnimem.__version__}, torch {torch.__version__}, Python {platform.python_version()}",
    }


def ceilings(device: str) -> dict[str, float]:
    """Return billions of operations a second, by precision. Pictures are encoded in the last by default."""
    hardware = probe(device)
    found = {hardware.precision: max(hardware.gflops, *(probe(device).gflops for _ in range(3)))}
    if hardware.int8:
        with torch.inference_mode():
            layer = int8.Int8Linear(int8.quantise([torch.nn.Linear(_MATRIX_SIDE, _MATRIX_SIDE)]))
            product = partial(layer.multiply, torch.zeros(_MATRIX_SIDE, _MATRIX_SIDE, dtype=torch.uint8), None, False)
            found["int8"] = 2 * _MATRIX_SIDE**3 / min(seconds_of(product) for _ in range(20)) / 1e9
    return found


def _processor() -> str:
    facts = Path("/proc/cpuinfo")
    name = re.search(r"^model name\s*: (.+)", facts.read_text(), re.MULTILINE) if facts.is_file() else None
    return f"{name[1]}, " if name else ""
