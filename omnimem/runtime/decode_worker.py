"""A decoding process: jobs come in on standard input, and what they yield goes out."""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from omnimem.base.errors import ConfigError, MediaError
from omnimem.base.limits import MAX_DECODER_BYTES


class Job(Protocol):
    """Decodes one file. It may yield None as a sign of life, which is not passed on."""

    @property
    def path(self) -> Path: ...

    def run(self) -> Iterator[Any]: ...


@dataclass(frozen=True)
class End:
    """Closes the items of one job, with its error if it failed."""

    error: MediaError | ConfigError | None = None


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt means
    _cap_memory()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a decoder that prints must not corrupt the replies
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(jobs,), daemon=True).start()
    _send(replies, End())
    while True:
        _send(replies, _run(jobs.get(), replies))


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
            jobs.put(pickle.load(sys.stdin.buffer))
    except EOFError:
        pass
    except Exception:  # noqa: BLE001 - shown here, and the parent reports the exit
        traceback.print_exc()
    os._exit(0)


def _run(job: Job, replies: BinaryIO) -> End:
    try:
        for item in job.run():
            _send(replies, item)
    except (MediaError, ConfigError) as error:
        return End(error)
    except MemoryError:
        return End(MediaError("its decoder ran out of memory"))
    except OSError as error:
        return End(MediaError(error.strerror or str(error)))
    except Exception as error:  # noqa: BLE001 - reported as this file's failure
        return End(MediaError(f"its decoder failed ({type(error).__name__}: {error})"))
    return End()


def _send(replies: BinaryIO, message: Any) -> None:
    try:
        pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
    except BrokenPipeError:  # the parent is gone; an ordinary exit would abort, as the listener holds stdin's lock
        os._exit(0)
