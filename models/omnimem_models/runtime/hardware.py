"""Choose devices and precision from what the machine really has."""

import logging
import platform
import threading
import time
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

import torch

from omnimem.base.errors import ConfigError
from omnimem.protocols import Hardware
from omnimem_models.runtime import int8

Precision: TypeAlias = Literal["auto", "fp32", "bf16", "fp16"]
PrecisionOrInt8: TypeAlias = Literal[Precision, "int8"]

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_MPS_LOCK = threading.RLock()

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Placement:
    """The devices that each hold a copy of a model, and its number format. With `int8`, that is the rest's."""

    devices: tuple[torch.device, ...]
    dtype: torch.dtype
    int8: bool = False

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].type == "cpu"

    def lock(self) -> AbstractContextManager[object]:
        """Return a lock for one model. On MPS all share one: two threads there at once crash the process."""
        return _MPS_LOCK if self.devices[0].type == "mps" else threading.Lock()


def place(
    device: str = "auto", precision: PrecisionOrInt8 = "auto", *, cpu_bf16: bool = True, has_int8: bool = False
) -> Placement:
    """Resolve a device (`auto`, `cpu`, `mps`, `cuda` for every GPU, or `cuda:N`) and a precision.

    Small text models pass `cpu_bf16=False`: they cost little, and bf16 would make their scores
    depend on what else is in the batch. A back end that `has_int8` gets it wherever it can run.
    """
    devices = _devices(device)
    if precision in ("auto", "int8") and has_int8 and devices[0].type == "cpu" and int8.is_supported():
        return Placement(devices, torch.float32, int8=True)
    if precision == "int8":
        raise ConfigError('int8 needs a CPU with AVX2, and a model that has it. Set precision = "auto".')
    if precision != "auto":
        return Placement(devices, _DTYPES[precision])
    if devices[0].type == "cuda":
        half = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        return Placement(devices, half)
    native_bf16 = devices[0].type == "cpu" and cpu_bf16 and _cpu_has_bf16()
    return Placement(devices, torch.bfloat16 if native_bf16 else torch.float32)


def _devices(name: str) -> tuple[torch.device, ...]:
    if name == "auto":
        from accelerate import PartialState

        if torch.cuda.is_available() and not _usable_gpus():
            return (torch.device("cpu"),)
        state = PartialState()
        # Under `accelerate launch` each process has a device of its own; alone, we take them all.
        name = str(state.device) if state.num_processes > 1 else state.device.type
        name = name if state.device.type in ("cuda", "mps") else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda", *gpus] if gpus else []), *(["mps"] if torch.mps.is_available() else [])]
    if name not in present:
        raise ConfigError(f"This machine has no device {name!r}. Choose from: auto, {', '.join(present)}.")
    if not name.startswith("cuda"):
        return (torch.device(name),)
    if not (usable := [one for one in _usable_gpus() if name in ("cuda", one)]):
        raise ConfigError(f"PyTorch {torch.__version__} cannot use {name} here. Use --device cpu, or another PyTorch.")
    return tuple(map(torch.device, usable))


@cache
def _usable_gpus() -> list[str]:
    """torch calls CUDA available even on a card that it has no code for, and fails only at the first operation."""
    usable = []
    for index in range(torch.cuda.device_count()):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # its own account of this runs to a page
            try:
                _try_out(index)
            except RuntimeError as error:
                log.warning(
                    "PyTorch %s cannot use the GPU cuda:%d (%s), so models run without it. If the card is too old "
                    "for this PyTorch, pytorch.org/get-started/locally has builds for older CUDA versions.",
                    torch.__version__,
                    index,
                    str(error).strip().splitlines()[0],
                )
            else:
                usable.append(f"cuda:{index}")
    return usable


def _try_out(index: int) -> None:
    """Run one operation, but only on a card that torch was not built for: starting one takes its memory."""
    major, minor = torch.cuda.get_device_capability(index)
    if not any(f"sm_{major}{older}" in torch.cuda.get_arch_list() for older in range(minor + 1)):
        torch.ones(1, device=f"cuda:{index}").add(1).item()


def _cpu_has_bf16() -> bool:
    """Whether bf16 is done in hardware. Elsewhere torch emulates it, far slower than fp32."""
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")  # private, so a release may drop them
    native = any(getattr(torch.cpu, name)() for name in checks if hasattr(torch.cpu, name))
    return native and torch.backends.cpu.get_cpu_capability() == "AVX512"


def probe(device: str = "auto") -> Hardware:
    """Describe where models will run, timing a few matrix products there."""
    placement = place(device)
    first = placement.devices[0]
    if first.type == "cuda":
        name = torch.cuda.get_device_name(first)
    else:
        name = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    size = 1024 if placement.on_cpu else 4096
    with placement.lock():
        matrix = torch.ones(size, size, device=first, dtype=placement.dtype)
        seconds = min(_time_product(matrix) for _ in range(5))
    return Hardware(
        device=first.type,
        name=name,
        count=torch.get_num_threads() if placement.on_cpu else len(placement.devices),
        precision=next(key for key, dtype in _DTYPES.items() if dtype == placement.dtype),
        gflops=2 * size**3 / seconds / 1e9 * len(placement.devices),
        int8=place(device, has_int8=True).int8,
    )


def _time_product(matrix: torch.Tensor) -> float:
    began = time.perf_counter()
    (matrix @ matrix)[0, 0].item()
    return time.perf_counter() - began
