"""The script `run`, in a copy of the clone whose pip and tools only note how they were called."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CPU_INDEX = "--index-url https://download.pytorch.org/whl/cpu"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere PyPI's PyTorch has no CUDA.")

PIP = """
import os, sys
call = " ".join(sys.argv[1:])
print("pip", call, file=open(os.environ["CALLS"], "a"))
print(os.environ.get("CONFIG", "") if "config list" in call else "[notice] chatter")
if os.environ.get("FAILING", "nothing") in call:
    sys.exit("ERROR: No space left on device")
"""


@pytest.fixture
def run(tmp_path):
    for name in ("run", "pyproject.toml", "scripts/install.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    (tmp_path / "pip.py").write_text(PIP)
    tools, calls = tmp_path / ".venv" / "bin", tmp_path / "calls"
    scripts = dict.fromkeys(["omnimem", "ruff", "mypy", "lint-imports"], 'echo "${0##*/} $*" >> "$CALLS"')
    scripts |= {"nvidia-smi": 'test -n "$GPU"', "pytest": 'echo "pytest $OMP_NUM_THREADS $*" >> "$CALLS"'}
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)

    def run(*arguments, status=0, **settings):
        """Return what it printed, and the calls that it made."""
        calls.write_text("")
        environment = {"PATH": f"{tools}:{os.environ['PATH']}", "PYTHONPATH": tmp_path, "CALLS": calls, **settings}
        done = subprocess.run([tmp_path / "run", *arguments], env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        return done.stderr, calls.read_text().splitlines()

    return run


def installs(calls):
    return [call for call in calls if " install " in call]


def test_without_a_gpu_pytorch_comes_from_its_cpu_index(run):
    said, calls = run("demo")
    torch, rest, voices = installs(calls)
    assert "--no-deps resemblyzer" in voices
    assert all(words in torch for words in ("torch>=", "torchvision>=", CPU_INDEX))
    assert "--editable" in rest
    assert "--index-url" not in rest
    assert calls[-1] == "omnimem demo"
    what, size = said.splitlines()
    assert "PyTorch without CUDA" in what
    assert "about 0.6 GB" in size


@pytest.mark.parametrize(
    "settings",
    [
        {"GPU": "yes"},
        {"CONFIG": "global.index-url='https://mirror.example/simple'"},
        {"CONFIG": ":env:.extra-index-url='https://mirror.example/simple'"},
        {"CONFIG": "install.no-index='true'"},
    ],
)
def test_with_a_gpu_or_an_index_of_ones_own_no_other_index_is_asked(run, settings):
    said, calls = run("demo", **settings)
    assert not any("--index-url" in call for call in calls)
    assert "about 3.4 GB" in said


def test_an_unreachable_cpu_index_is_tried_once_and_briefly(run):
    said, calls = run("demo", FAILING=CPU_INDEX)
    [attempt] = [call for call in calls if CPU_INDEX in call]
    assert "--retries 0 --timeout 5" in attempt
    assert "PyTorch with CUDA" in said
    assert len(said.splitlines()) == 2
    assert calls[-1] == "omnimem demo"


def test_a_cpu_index_that_fails_later_gives_way_to_the_ordinary_one(run):
    said, calls = run("demo", FAILING="torchvision")
    assert "about 3.4 GB" in said.splitlines()[-1]
    assert calls[-1] == "omnimem demo"


def test_a_failed_install_shows_its_cause_and_is_tried_again(run):
    said, calls = run("demo", status=1, FAILING="--editable")
    assert "No space left on device" in said
    assert "omnimem demo" not in calls
    assert installs(run("demo")[1])


def test_only_what_is_missing_is_announced(run, tmp_path):
    [packages] = tmp_path.glob(".venv/lib/*/site-packages")
    (packages / "torch-2.14.1.dist-info").mkdir()
    (packages / "resemblyzer-0.1.4.dist-info").mkdir()
    said, calls = run("demo")
    assert "PyTorch" not in said
    assert len(installs(calls)) == 1
    assert run("demo") == ("", ["omnimem demo"])


def test_tests_with_weights_run_only_when_asked_for(run):
    spread = "--numprocesses logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder"
    assert run("test")[1][-5:] == [
        *("ruff check", "ruff format --check", "mypy ", "lint-imports "),
        f"pytest 1 -m not weights and not slow {spread}",
    ]
    assert run("test", "--weights")[1][-1] == f"pytest 1 -m not slow {spread}"
    assert run("test", "-x", "--all", "tests/test_cli.py")[1][-1] == f"pytest 1 -m  {spread} -x tests/test_cli.py"
    assert run("stats") == ("", ["omnimem stats"])
