"""Turn the signals that end a process into an orderly stop, so that its `Memory` is closed."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
_LOOK_SECONDS = 0.1


@contextmanager
def stoppable() -> Iterator[Callable[[threading.Thread], None]]:
    """Gives a function that waits until a thread ends or a signal comes. Only a second Ctrl-C interrupts the rest."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    def wait_for(thread: threading.Thread) -> None:
        while thread.is_alive() and not received:
            thread.join(_LOOK_SECONDS)

    heeded = [one for one in _SIGNALS if signal.getsignal(one) != signal.SIG_IGN]  # `nohup` ignores a hang-up
    earlier = {one: signal.signal(one, note) for one in heeded}
    try:
        yield wait_for
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
