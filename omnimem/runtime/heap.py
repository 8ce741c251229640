"""Tune glibc's allocator for models. With another C library, or settings of the user's own, nothing is changed."""

import ctypes
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # as in glibc's malloc.h
_LARGE_BYTES = 128 << 10
_TRIM_SECONDS = 1.0
_LEAST_WORK_SECONDS = 0.05
_KERNELS_CACHED = "256"


def keep_freed_memory() -> None:
    """Have glibc keep a little freed memory for a model's next layer.

    By default it is given back after each layer and faulted in again, at a tenth of an int8 model's time.
    """
    _set(_M_MMAP_THRESHOLD, 32 << 20, "MALLOC_MMAP", "MALLOC_TRIM")
    _set(_M_TRIM_THRESHOLD, 128 << 20, "MALLOC_MMAP", "MALLOC_TRIM")


@contextmanager
def giving_back() -> Iterator[None]:
    """Have large blocks go back to the system as they are freed, for work whose threads would each hoard their own."""
    for option in (_M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD):
        _set(option, _LARGE_BYTES, "MALLOC_MMAP", "MALLOC_TRIM")
    try:
        yield
    finally:
        keep_freed_memory()  # glibc cannot be told to choose the thresholds itself again
        if _has_glibc():
            ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


@cache
def stay_level() -> None:
    """Keep a long-lived process from growing. Call it before any thread starts or any model runs.

    oneDNN caches a kernel for each shape of input. Its small blocks land among a model's large ones, whose space is
    then too cut up to be used again, and which glibc does not return unasked. Even when asked, it returns the free end
    of only its first arena, and by default there are eight for each core.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", _KERNELS_CACHED)
    _set(_M_ARENA_MAX, 1, "MALLOC_ARENA")
    if _has_glibc():
        threading.Thread(target=_trim_after_work, name="trimmer", daemon=True).start()


def _trim_after_work() -> None:
    trim, worked = ctypes.CDLL(None).malloc_trim, 0.0
    while True:
        time.sleep(_TRIM_SECONDS)
        if time.process_time() - worked > _LEAST_WORK_SECONDS:
            trim(ctypes.c_size_t(0))
            worked = time.process_time()


def _set(option: int, value: int, *unless_set: str) -> None:
    if _has_glibc() and not any(name.startswith((*unless_set, "GLIBC_TUNABLES")) for name in os.environ):
        ctypes.CDLL(None).mallopt(option, value)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
