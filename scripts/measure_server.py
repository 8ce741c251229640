"""Many clients mix searches and adds on a real server. docs/results.md has the results.

python scripts/measure_server.py [CLIENTS [SECONDS [CONFIG]]]
"""

import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

import httpx

from omnimem import Memory
from omnimem_eval.bench import synthetic

SHARE_OF_ADDS = 0.3
SAMPLES = 10

Timing = tuple[str, float, httpx.Response]


def connect(store: str) -> httpx.Client:
    announced = json.loads(Path(store, "server.json").read_text())
    headers = {"Authorization": f"Bearer {announced['key']}"}
    return httpx.Client(base_url=announced["url"], headers=headers, timeout=120, trust_env=False)


def client(store: str, number: int, until: float) -> list[Timing]:
    choices, queries, timings = random.Random(number), synthetic.queries(1000), []
    with connect(store) as session:
        while (began := time.monotonic()) < until:
            if choices.random() < SHARE_OF_ADDS:
                [turn] = synthetic.turns(range(first := choices.randrange(10**6), first + 1))
                kind, reply = "add", session.post("/v1/records", json={"text": turn.text})
            else:
                kind, reply = "search", session.post("/v1/search", json={"query": choices.choice(queries)})
            timings.append((kind, time.monotonic() - began, reply))
    return timings


def megabytes(process: int) -> int:
    return int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0]) // 1000


def load(store: str, process: int, clients: int, seconds: float) -> list[Timing]:
    with connect(store) as session:
        session.post("/v1/records", json={"text": "I live in Bristol."}, timeout=600).raise_for_status()
        while not session.get("/v1/episodes").raise_for_status().json():  # the first consolidation loads its models
            time.sleep(1)
    with ThreadPoolExecutor(clients) as threads:
        runs = [threads.submit(client, store, number, time.monotonic() + seconds) for number in range(clients)]
        for sample in range(1, SAMPLES + 1):
            time.sleep(seconds / SAMPLES)
            print(f"{sample * seconds / SAMPLES:.0f} s: {megabytes(process):,} MB", flush=True)
    return [timing for run in runs for timing in run.result()]


def main(clients: str = "32", seconds: str = "300", config: str = "default") -> None:
    with TemporaryDirectory() as store:
        command = [sys.executable, "-m", "omnimem", "serve", "--port", "0", "--store", store, "--config", config]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                server.stdout.readline()
                timings = load(store, server.pid, int(clients), float(seconds))
            finally:
                server.kill()
        by_kind = defaultdict(list)
        for kind, took, _ in timings:
            by_kind[kind].append(took)
        for kind, times in by_kind.items():
            cuts = quantiles(times, n=20)
            print(f"{kind}: {len(times):,} requests, median {cuts[9]:.2f} s, 95% within {cuts[18]:.2f} s")
        added = [reply.json()["id"] for kind, _, reply in timings if kind == "add" and reply.is_success]
        with Memory(store) as memory:
            lost = sum(memory.get(id) is None for id in added)
            print(f"errors: {sum(not reply.is_success for _, _, reply in timings)}; lost after a kill: {lost}")
            print(memory.check(), memory.stats()["pending"])


if __name__ == "__main__":
    main(*sys.argv[1:])
