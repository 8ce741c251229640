"""Let work in the background pause while someone waits for an answer."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_PAUSE_SECONDS = 30.0


class Precedence:
    def __init__(self) -> None:
        self._queries: Counter[int] = Counter()
        self._changed = threading.Condition()

    @contextmanager
    def taken(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._changed:
            self._queries += Counter([thread])
        try:
            yield
        finally:
            with self._changed:
                self._queries -= Counter([thread])
                self._changed.notify_all()

    def give_way(self) -> None:
        """Wait for other threads' queries, unless this one has a query too. Endless ones do not stop it for good."""
        with self._changed:
            if threading.get_ident() not in self._queries:
                self._changed.wait_for(lambda: not self._queries, _LONGEST_PAUSE_SECONDS)
