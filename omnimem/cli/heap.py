"""Have glibc keep a little freed memory, for a model's next layer. Only our own command's process is tuned so."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # the names of mallopt's settings
_KEPT_BYTES, _LARGEST_BYTES = 128 << 20, 32 << 20


def keep_freed_memory() -> None:
    """By default it is given back after each layer and faulted in again, at a tenth of an int8 model's time."""
    is_tuned = any(name.startswith(("MALLOC_MMAP", "MALLOC_TRIM", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, _LARGEST_BYTES)
        mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
