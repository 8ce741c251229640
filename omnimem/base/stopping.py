"""Let whoever asked a question call off the work on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_stop = ContextVar[threading.Event | None]("stop", default=None)


@contextmanager
def stopped_by(stop: threading.Event) -> Iterator[None]:
    """Once `stop` is set, answering within this raises `CancelledError` at its next prompt or piece of a reply."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def stop_event() -> threading.Event:
    """Return the event that calls off this work. Outside `stopped_by`, nothing sets it."""
    return _stop.get() or threading.Event()
