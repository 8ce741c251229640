"""The hardware that a benchmark runs on, and how fast it can multiply matrices at best."""

import platform
import re
from functools import partial
from pathlib import Path

import torch

import omnimem
from omnimem_eval.bench.results import seconds_of
from omnimem_models.runtime import int8
from omnimem_models.runtime.hardware import probe

_SIDE = 1024


def describe(device: str) -> dict[str, str]:
    hardware = probe(device)
    count = f"{hardware.count} {'threads' if hardware.device == 'cpu' else 'devices'}"
    return {
        "hardware": f"{_processor()}{hardware.name}, {count}"
        if hardware.device == "cpu"
        else f"{hardware.name}, {count}",
        "matrix ceiling": ", ".join(f"{rate:,.0f} GOP/s in {name}" for name, rate in ceilings(device).items()),
        "versions": f"omnimem {omnimem.__version__}, torch {torch.__version__}, Python {platform.python_version()}",
    }


def ceilings(device: str) -> dict[str, float]:
    """Billions of operations a second, by precision. The last is the one that pictures are encoded in by default."""
    hardware = probe(device)
    found = {hardware.precision: max(hardware.gflops, *(probe(device).gflops for _ in range(3)))}
    if hardware.int8:
        with torch.inference_mode():
            layer = int8.Int8Linear(int8.quantise([torch.nn.Linear(_SIDE, _SIDE)]))
            product = partial(layer.multiply, torch.zeros(_SIDE, _SIDE, dtype=torch.uint8), None, False)
            found["int8"] = 2 * _SIDE**3 / min(seconds_of(product) for _ in range(20)) / 1e9
    return found


def _processor() -> str:
    facts = Path("/proc/cpuinfo")
    name = re.search(r"^model name\s*: (.+)", facts.read_text(), re.MULTILINE) if facts.is_file() else None
    return f"{name[1]}, " if name else ""
