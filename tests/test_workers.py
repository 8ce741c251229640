"""Decoding processes: isolation, deadlines and their lifetime."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from omnimem import MediaError
from omnimem.runtime.decode_pool import DecodePool
from support.jobs import Misbehave
from support.make import TOY, photo

TESTS = Path(__file__).parent


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_a_decoder_that_hangs_or_crashes_fails_alone(tmp_path):
    pool = DecodePool(1, deadline=2)
    hung, first, crashed, second = pool.collect(
        [Misbehave(how, tmp_path / "pid") for how in ("hang", "a", "crash", "b")]
    )
    pool.close()
    assert (first, second) == (["a"], ["b"])
    assert [type(hung), type(crashed)] == [MediaError, MediaError]
    assert "no progress for 2 s" in str(hung)
    assert "crashed" in str(crashed)


def test_a_crash_among_many_jobs_of_one_worker_costs_only_its_own():
    pool = DecodePool(1)
    found = pool.collect([Misbehave("crash" if number == 5 else str(number)) for number in range(60)])
    pool.close()
    assert "crashed" in str(found.pop(5))
    assert found == [[str(number)] for number in range(60) if number != 5]


def test_decoding_waits_for_a_slow_model_without_missing_its_deadline(tmp_path):
    pool, counter = DecodePool(1, deadline=1), tmp_path / "count"
    stream = pool.stream([Misbehave("flood", counter)])
    next(stream)
    time.sleep(2)
    assert 1 < len(counter.read_text()) < 32
    assert all(isinstance(next(stream)[1], bytes) for _ in range(64))
    stream.close()
    assert pool.collect([Misbehave("next")]) == [["next"]]
    pool.close()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_stuck_worker_exits_when_its_parent_is_killed(tmp_path):
    pid = tmp_path / "pid"
    code = (
        "import sys, pathlib; from omnimem.runtime.decode_pool import DecodePool; from support.jobs import Misbehave;"
        "DecodePool(1).collect([Misbehave('hang', pathlib.Path(sys.argv[1]))])"
    )
    with subprocess.Popen([sys.executable, "-c", code, pid], cwd=TESTS) as parent:
        started = wait_for(lambda: pid.exists() and pid.read_text())
        parent.kill()
    status = Path(f"/proc/{started}/status")
    assert started
    assert wait_for(lambda: not status.exists() or "zombie" in status.read_text())


def test_a_worker_whose_replies_nobody_reads_exits_quietly():
    command = [sys.executable, "-c", "from omnimem.runtime.decode_worker import serve; serve()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as worker:
        worker.stdout.close()
        assert (worker.stderr.read(), worker.wait()) == (b"", 0)


def test_a_script_needs_no_main_guard_no_close_and_no_ffmpeg(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from omnimem import Memory\n"
        f"memory = Memory(config={str(TOY)!r})\n"
        f"media = [{str(photo(tmp_path / 'a.png', 'red'))!r}, {str(TESTS / 'data' / 'speech.opus')!r}]\n"
        "ThreadPoolExecutor().submit(memory.add, 'Hello', media).result()\n"
        "print(len(memory), len(memory.search('red')))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env={**os.environ, "PATH": ""})
    assert (done.stdout, done.stderr, done.returncode) == ("1 1\n", "", 0)
