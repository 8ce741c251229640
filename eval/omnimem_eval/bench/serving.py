"""Real processes: how soon a search from a shell answers, and whether a server grows under load."""

import json
import logging
import os
import random
import subprocess
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from omnimem import Config, Memory, OmnimemError
from omnimem.base.disk import ANNOUNCEMENT
from omnimem_eval.bench import material, synthetic
from omnimem_eval.bench.report import Bar, Comparison, seconds_of

_TURNS, _PHOTOS, _REPEATS = 200, 8, 3
_IMPORT = "from transformers import BertModel"
_MINUTES, _SETTLED_MINUTE = 20, 5
_CLIENTS, _ROUND_SECONDS = 16, 12.0
_SHARES = {"search": 0.7, "recall": 0.05, "add": 0.25}
_MOST_EXTRA_WORDS = 12

log = logging.getLogger("omnimem")


@dataclass(frozen=True)
class Processes:
    config: Config
    device: str
    folder: Path

    def shell(self) -> Comparison:
        """Each search is another query, and takes turns with the import. The resident process ends with its folder."""
        store, _ = self._filled("shell")
        with TemporaryDirectory() as private:

            def seconds(*arguments: str, **settings: str) -> float:
                environment = {**os.environ, "XDG_RUNTIME_DIR": private, **settings}
                run = partial(subprocess.run, env=environment, check=True, capture_output=True)
                return seconds_of(partial(run, [sys.executable, *arguments]))

            search = partial(seconds, *self._command("search", store))
            opening, *queries = synthetic.queries(1 + _REPEATS)
            alone, first = search(opening, OMNIMEM_RESIDENT="0"), search(opening)
            later, imports = zip(*((search(query), seconds("-c", _IMPORT)) for query in queries), strict=True)
        bars = [
            Bar(_IMPORT, median(imports)),
            Bar("omnimem search, the second", later[0]),
            Bar(f"omnimem search, median of the next {_REPEATS - 1}", median(later[1:])),
            Bar("omnimem search, the first", first),
            Bar("omnimem search, OMNIMEM_RESIDENT=0", alone),
        ]
        return Comparison("A command from a shell", "seconds (less is better)", bars)

    def server(self, scale: float) -> Comparison:
        """All clients send a request at once, in rounds. Each add forgets the oldest turn, so the store keeps its size.

        A minute's memory is the median of what was resident after each of its rounds.
        """
        store, ids = self._filled("server")
        minute_seconds, sizes = 60 * scale, dict[int, float]()
        with self._served(store) as (process, client), ThreadPoolExecutor(_CLIENTS) as clients:
            load = _Load(client, deque(ids))
            time.sleep(minute_seconds / 2)
            first = seconds_of(partial(load.send, "search", 0))
            began, rounds = time.monotonic(), max(1, round(minute_seconds / _ROUND_SECONDS))
            for minute in range(1, _MINUTES + 1):
                samples = []
                for done in range((minute - 1) * rounds + 1, minute * rounds + 1):
                    load.round(clients)
                    samples.append(_megabytes(process))
                    time.sleep(max(0.0, began + done * minute_seconds / rounds - time.monotonic()))
                sizes[minute] = median(samples)
                log.info("Minute %s of %s: %.0f MB", minute, _MINUTES, sizes[minute])
            rate = sum(map(len, load.seconds.values())) / (time.monotonic() - began)
        settled = [size for minute, size in sizes.items() if minute >= _SETTLED_MINUTE]
        bars = [Bar(f"omnimem, minute {minute * scale:g}", sizes[minute]) for minute in (_SETTLED_MINUTE, _MINUTES)]
        bars += [Bar("the least between them", min(settled)), Bar("the most between them", max(settled))]
        facts: dict[str, float | str] = {f"the first search, {minute_seconds / 2:g} s after the start, s": first}
        facts["requests a second"] = rate
        facts |= {f"median {kind}, s": median(times) for kind, times in load.seconds.items()}
        return Comparison("A server's resident memory under steady load", "MB (less is better)", bars, facts)

    def _filled(self, name: str) -> tuple[Path, list[str]]:
        """Return a new store of turns and photos, and the turns' ids."""
        material.write_photos(photos := self.folder / f"{name}-photos", _PHOTOS)
        with Memory(self.folder / name, config=self.config, device=self.device) as memory:
            memory.add_many(synthetic.turns(range(_TURNS)))
            ids = [record.id for record in memory.list(_TURNS)]
            memory.index(photos, describe="off")
            return memory.path, ids

    def _command(self, name: str, store: Path) -> list[str]:
        return ["-P", "-m", "omnimem", name, "--store", str(store), "--device", self.device]

    @contextmanager
    def _served(self, store: Path) -> Iterator[tuple[int, httpx.Client]]:
        """Yield a server's process id, and a client of it."""
        command = [sys.executable, *self._command("serve", store), "--port", "0", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                if not (server.stdout and server.stdout.readline()):
                    raise OmnimemError("The server did not start. Its own message is above.")
                announced = json.loads((store / ANNOUNCEMENT).read_text())
                headers = {"Authorization": f"Bearer {announced['key']}", "Connection": "close"}
                with httpx.Client(base_url=announced["url"], headers=headers, timeout=600, trust_env=False) as client:
                    yield server.pid, client
            finally:
                server.kill()


class _Load:
    """Requests of many lengths, since a model's caches depend on its inputs' shapes. A refused one raises."""

    def __init__(self, client: httpx.Client, ids: deque[str]) -> None:
        self.seconds = defaultdict[str, list[float]](list)
        self._client, self._ids = client, ids
        self._numbers, self._random, self._queries = count(_TURNS), random.Random(0), synthetic.queries(1000)

    def round(self, clients: ThreadPoolExecutor) -> None:
        kinds = self._random.choices([*_SHARES], [*_SHARES.values()], k=_CLIENTS)
        list(clients.map(self.send, kinds, self._numbers))

    def send(self, kind: str, number: int) -> None:
        [turn] = synthetic.turns(range(number, number + 1))
        extra = turn.text.split()[: number % _MOST_EXTRA_WORDS]
        query = " ".join([self._queries[number % len(self._queries)], *extra])
        route, body = {
            "search": ("search", {"query": query}),
            "recall": ("recall", {"question": query}),
            "add": ("records", {"text": turn.text}),
        }[kind]
        reply = self._client.post(f"/v1/{route}", json=body).raise_for_status()
        self.seconds[kind].append(reply.elapsed.total_seconds())
        if kind == "add":
            self._ids.append(reply.json()["id"])
            self._client.delete("/v1/record", params={"id": self._ids.popleft()}).raise_for_status()


def _megabytes(process: int) -> float:
    if (status := Path(f"/proc/{process}/status")).exists():
        kilobytes = status.read_text().split("VmRSS:")[1].split()[0]
    else:
        kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)], text=True)
    return int(kilobytes) * 1024 / 1e6
