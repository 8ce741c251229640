"""Nothing acknowledged is lost when writers are killed, the disk fills or a model fails. See `--kills`."""

import logging
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from omnimem import Memory, ModelError, StoreError, Turn
from omnimem_stores.segments import LanceSegments
from support.ledger import PHASES, Ledger, Writer, picture, verify, write_for_ever
from support.make import recording, toy
from support.mock_endpoint import MockEndpoint, failure

KILLS_PER_STORE = 21
PATIENCE = 120

log = logging.getLogger(__name__)


@pytest.fixture
def kills(request):
    return request.config.getoption("--kills")


@pytest.fixture
def start():
    """Starts writers from a process that has already imported LanceDB."""
    context, started = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["omnimem.memory", "omnimem_stores.segments", "omnimem_stores.folder", "pytest"])

    def start_writer(store, ledger, phases, seed):
        started.append(context.Process(target=write_for_ever, args=(store, ledger.path, phases, seed)))
        started[-1].start()
        return started[-1]

    yield start_writer
    for process in started:
        process.kill()


def new_store(folder):
    folder.mkdir()
    ledger = Ledger(folder / "ledger")
    with Memory(folder / "store", config=toy()) as memory:
        for seed in ("one", "two"):
            Writer(memory, ledger, seed).add_many()
    return folder / "store", ledger


def kill_midway(writer, ledger, phase, chance):
    """Times one operation of this kind, and strikes at a random point of the next. Returns what it cut short."""
    size, begun, deadline = ledger.path.stat().st_size, [], time.monotonic() + PATIENCE
    with ledger.path.open() as lines:
        lines.seek(size)
        took = None
        while len(begun) < 3:  # the first also starts the decoders
            assert writer.is_alive() and time.monotonic() < deadline
            if not (line := lines.readline()):
                time.sleep(0.001)
            elif f'"phase": "{phase}"' in line:
                begun.append(time.monotonic())
                took = None if len(begun) < 3 else took
            elif '"done"' in line and begun and took is None:
                took = time.monotonic() - begun[-1]
    time.sleep(chance.uniform(0, took or begun[2] - begun[1]))
    assert writer.is_alive()
    writer.kill()
    writer.join()
    last = ledger.entries()[-1]
    return "between operations" if last == "done" else last["phase"]


def test_writers_killed_at_random_moments_lose_and_double_nothing(tmp_path, start, kills):
    chance, struck = random.Random(0), Counter()
    for number in range(kills):
        if number % KILLS_PER_STORE == 0:
            store, ledger = new_store(tmp_path / str(number))
        phase = PHASES[number % len(PHASES)]
        struck[kill_midway(start(store, ledger, [phase], number), ledger, phase, chance)] += 1
        verify(store, ledger)
    log.info("Kills by what they cut short: %s", dict(struck))
    assert struck["between operations"] < kills / 2


@pytest.mark.slow
def test_four_writers_are_killed_beside_readers_and_backups(tmp_path, start, kills):
    store, pillars = new_store(tmp_path / "work")
    ledgers = [Ledger(tmp_path / "work" / f"ledger{number}") for number in range(4)]
    phases = ["add", "add", "add_many", "index", "compact", "forget", "forget", "update", "purge", "consolidate"]
    chance, stop, wanted = random.Random(1), threading.Event(), pillars.outcomes()

    def read(seed):
        picks, rounds = random.Random(seed), 0
        with Memory(store) as memory:
            while not stop.wait(0.05):
                name = picks.choice(sorted(wanted))
                query = memory.recall if seed else memory.search
                assert name in [hit.record.id for hit in query(name)]
                if (colour := wanted[name][0][1]) and not seed:
                    assert name in [hit.record.id for hit in memory.search(colour, 10**4, modality="image")]
                rounds += 1
        return rounds

    writers = [start(store, ledger, phases, f"first {at}") for at, ledger in enumerate(ledgers)]
    with ThreadPoolExecutor() as threads, Memory(store) as memory:
        readers = [threads.submit(read, seed) for seed in range(2)]
        try:
            for number in range(max(4, kills // 5)):
                at, before = number % 4, len(ledgers[number % 4].entries())
                while len(ledgers[at].entries()) < before + 4 and writers[at].is_alive():
                    time.sleep(0.05)
                time.sleep(chance.uniform(0, 0.3))
                assert all(writer.is_alive() for writer in writers)
                writers[at].kill()
                writers[at].join()
                writers[at] = start(store, ledgers[at], phases, number)
            acknowledged = [ledger.outcomes() for ledger in ledgers]
            memory.backup(tmp_path / "backup")
        finally:
            stop.set()
        assert all(reader.result() for reader in readers)
    for writer in writers:
        writer.kill()
        writer.join()
    assert verify(store, pillars, *ledgers) > len(wanted)

    untouched = {name for one in acknowledged for name, states in one.items() if states[0] and len(states) == 1}
    untouched &= {name for ledger in ledgers for name, states in ledger.outcomes().items() if all(states)}
    with Memory(tmp_path / "backup") as backup:
        found = {Path(hit.record.metadata.get("path", hit.record.id)).stem for hit in backup.search("keepsake", 10**4)}
        worded = {
            name for ledger in ledgers for name, states in ledger.outcomes().items() if states[0] and states[0][0]
        }
        assert untouched & worded <= found and backup.check().problems == []


def test_readers_are_not_disturbed_by_reembedding(tmp_path, start):
    store, ledger = new_store(tmp_path / "work")
    wanted, before = sorted(ledger.outcomes()), len(ledger.entries())
    writer = start(store, ledger, ["reembed"], 0)
    with Memory(store) as memory:
        while len(ledger.entries()) < before + 12:
            assert writer.is_alive()
            assert sorted(hit.record.id for hit in memory.search("keepsake", k=50)) == wanted


def test_a_full_disk_is_explained_and_loses_nothing(tmp_path, kills):
    (disk := tmp_path / "disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m none "$0" && exec "$@"', disk]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("A file system of its own needs Linux's user namespaces.")
    rounds = max(8, kills // 5)
    path = os.pathsep.join([str(Path(__file__).parent), os.environ["PYTHONPATH"]])
    command = [*mount, sys.executable, "-m", "support.full_disk", disk, tmp_path, str(rounds)]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    log.info(done.stdout)
    assert int(done.stdout.split()[0]) >= rounds * 0.75


@pytest.mark.parametrize("kind", ["passages", "frames", "clips", "windows"])
@pytest.mark.parametrize("calls", [0, 1])
def test_a_model_that_fails_midway_loses_nothing(memory, models, tmp_path, kind, calls):
    memory.add("Earlier pottery", [picture("blue")], id="earlier")
    sounds = [recording(tmp_path / f"{n}.flac", [("cherry", 1 + n / 10)]) for n in range(9)]
    turns = [Turn(f"Later number{n}", [picture("red", n), sounds[n]], id=str(n)) for n in range(9)]
    models.broken[kind] = len(models.batches[kind]) + calls
    with pytest.raises(ModelError, match="is stored"):
        memory.add_many(turns)
    assert [memory.search(word)[0].record.id for word in ("pottery", "blue")] == ["earlier"] * 2
    models.broken.clear()
    memory.index()
    for word in ("later", "red", "cherry"):
        assert sorted(hit.record.id for hit in memory.search(word, k=20)) == [turn.id for turn in turns]
    assert memory.check().problems == memory.check().notes == []


def test_an_endpoint_that_fails_midway_costs_only_captions_until_the_next_run(open_memory):
    with MockEndpoint(*["A kiln."] * 5, default=failure(503, "overloaded")) as server:
        memory = open_memory(captioner={"backend": "openai", "model": "m", "base_url": server.url, "max_wait": 0})
        report = memory.add_many([Turn(media=[picture("red", n)]) for n in range(9)], describe="all")
        assert "overloaded" in report.warnings[0] and len(memory.search("red")) == 9
        assert len(memory.search("kiln")) == report.described <= 5  # which requests get through is a race
        server.default = "A kiln."
        assert memory.index(describe="all").described == 9 - report.described
    assert len(memory.search("kiln")) == 9


def test_a_forget_that_stops_between_catalogue_and_tables_has_happened(memory, monkeypatch):
    memory.add_many([Turn("Pottery one", id="1"), Turn("Pottery two", id="2")])
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(LanceSegments, "replace", lambda *_: (_ for _ in ()).throw(StoreError("The disk failed.")))
        memory.forget("1")
    assert memory.get("1") is None and memory.check().problems == []
    assert [hit.record.id for hit in memory.recall("pottery")] == ["2"]
    assert memory.workspace.tables.segments.size("text") == 1


def test_a_photo_that_another_writer_perceives_meanwhile_is_searchable_when_add_returns(open_memory):
    ana, bo = open_memory("ana"), open_memory("bo")

    def meanwhile(stage, done, total):
        if stage == "Indexing text" and done == total and not len(bo):
            bo.add(media=[picture("red")])

    ana.add_many([Turn("Kiln", [picture("red")])], progress=meanwhile)
    assert len(bo) == len(ana.search("red")) == 1
