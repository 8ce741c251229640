"""Take from this process, for good, everything but its memory and the channel to its parent."""

import ctypes
import errno
import os
import signal

_ALLOWED_CALLS = (
    *("read", "write", "exit", "exit_group", "rt_sigreturn", "rt_sigprocmask", "restart_syscall", "futex"),
    *("brk", "mmap", "mremap", "munmap", "mprotect", "madvise"),
    *("clock_gettime", "gettimeofday", "clock_nanosleep", "getrandom", "getpid"),
)
_PR_SET_PDEATHSIG = 1


def lock(memory_bytes: int) -> None:
    """The filter alone leaves no way to open a file or a socket. Landlock, if the kernel has it, is a second wall."""
    import resource

    import pyseccomp
    from py_landlock import Landlock, LandlockDisabledError, LandlockNotAvailableError

    os.environ.clear()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for kind, limit in ((resource.RLIMIT_AS, memory_bytes), (resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, 0)):
        resource.setrlimit(kind, (limit, limit))
    calls = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    for name in _ALLOWED_CALLS:
        calls.add_rule(pyseccomp.ALLOW, name)
    try:
        Landlock(strict=False).apply()
    except (LandlockNotAvailableError, LandlockDisabledError):
        pass
    finally:
        calls.load()
