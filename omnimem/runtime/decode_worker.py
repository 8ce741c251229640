"""A decoding process: lists of jobs come in on standard input, and lists of what they yield go out."""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from omnimem.base.errors import ConfigError, MediaError, ModelError
from omnimem.base.limits import MAX_DECODER_BYTES

PIPE_BYTES = 1 << 20


class Job(Protocol):
    """Decodes one file. It may yield None as a sign of life, which is not passed on."""

    @property
    def path(self) -> Path: ...

    def run(self) -> Iterator[Any]: ...


@dataclass(frozen=True)
class End:
    """Closes the items of one job, with its error if it failed. Only a `MediaError` is the file's fault."""

    error: MediaError | ConfigError | ModelError | None = None


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt means
    _cap_memory()
    replies = os.fdopen(os.dup(1), "wb", PIPE_BYTES)
    _widen(replies)
    os.dup2(2, 1)  # a decoder that prints must not corrupt the replies
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(jobs,), daemon=True).start()
    _send(replies, [])
    while True:
        _run(jobs.get(), replies)


def _widen(pipe: BinaryIO) -> None:
    """So that a picture goes through in one piece. The system may refuse, which only costs time."""
    if sys.platform == "linux":
        import fcntl

        with suppress(PermissionError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def _cap_memory() -> None:
    """So that a decoder which runs away fails, before the system kills something larger."""
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or soft > MAX_DECODER_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_DECODER_BYTES, hard))


def _listen(jobs: "queue.SimpleQueue[Job]") -> None:
    """Exit as soon as the parent is gone, even in the middle of a stuck decoder."""
    try:
        while True:
            for job in pickle.load(sys.stdin.buffer):
                jobs.put(job)
    except EOFError:
        pass
    except Exception:  # noqa: BLE001 - shown here, and the parent reports the exit
        traceback.print_exc()
    os._exit(0)


def _run(job: Job, replies: BinaryIO) -> None:
    """Send each item by itself, but for the first: most jobs have no other, and it then travels with their end."""
    held: list[Any] = []
    end = End()
    try:
        for number, item in enumerate(job.run()):
            held += [] if item is None else [item]
            if number or item is None:
                sent, held = held, []
                _send(replies, sent)
    except (MediaError, ConfigError, ModelError) as error:
        end = End(error)
    except MemoryError:
        end = End(MediaError("its decoder ran out of memory"))
    except OSError as error:
        end = End(MediaError(error.strerror or str(error)))
    except Exception as error:  # noqa: BLE001 - reported as this file's failure
        end = End(MediaError(f"its decoder failed ({type(error).__name__}: {error})"))
    _send(replies, [*held, end])


def _send(replies: BinaryIO, items: list[Any]) -> None:
    try:
        pickle.dump(items, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
    except BrokenPipeError:  # the parent is gone; an ordinary exit would abort, as the listener holds stdin's lock
        os._exit(0)
