"""The process that runs a shell's queries. Those that start here end when their socket is removed."""

import fcntl
import os
import shutil
import socket
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from omnimem import Memory
from omnimem.cli import resident
from omnimem.cli.resident import process, surroundings
from omnimem.runtime.config import ModelSpec
from support.make import toy

pytestmark = pytest.mark.skipif(os.name != "posix", reason="There is no resident process here.")


def running(folder):
    """The resident processes that were started for this folder."""
    return [one for one in psutil.process_iter(["cmdline"]) if str(folder / "socket") in (one.info["cmdline"] or ())]


def wait_until_none(folder):
    until = time.monotonic() + 60
    while running(folder) and time.monotonic() < until:
        time.sleep(0.1)
    assert not running(folder)


@pytest.fixture
def folder(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        monkeypatch.setenv("XDG_RUNTIME_DIR", short)
        monkeypatch.setenv("OMNIMEM_RESIDENT", "120")
        yield (found := surroundings.private_folder())
    wait_until_none(found)


def test_queries_share_one_process_that_keeps_nothing_of_a_store(folder, omnimem, memory, tmp_path, monkeypatch):
    kiln, _ = memory.add("The kiln is hot."), memory.add("The kiln is blue.")
    commands = ("search", "kiln", "--json"), ("ask", "Is the kiln hot?"), ("search", "zebra")
    with monkeypatch.context() as patch:
        patch.setenv("OMNIMEM_RESIDENT", "0")
        alone = [omnimem(*command) for command in commands]
        assert not running(folder)
    with monkeypatch.context() as patch:
        patch.setattr(Memory, "__init__", None)
        assert [omnimem(*command) for command in commands] == alone
        [first] = running(folder)
        assert "'ana' is empty" in omnimem("search", "kiln", "--namespace", "ana", status=1).err
        patch.chdir(tmp_path)
        Path("other.toml").write_text((Path(__file__).parent / "support" / "toy.toml").read_text())
        assert "hot" in omnimem("search", "kiln", "--store", "store", "--config", "other.toml").out
        Path("other.toml").write_text("nonsense = 1")
        assert "nonsense" in omnimem("search", "kiln", "--config", "other.toml", status=1).err
        memory.forget(kiln.id)
        assert "hot" not in omnimem("search", "kiln").out
    assert not [one for one in first.open_files() if one.path.startswith(str(tmp_path))] and first.cwd() == "/"
    memory.close()
    shutil.rmtree(memory.path)
    with Memory(memory.path, config=toy()) as anew:
        anew.add("The kiln is cold.")
    assert "cold" in omnimem("search", "kiln").out and running(folder) == [first]
    monkeypatch.setenv("OMNIMEM_RESIDENT", "1")  # another environment needs another process, which is soon idle
    assert "resident" not in omnimem("search", "kiln", "--namespace", "ana", status=1).err
    assert first not in running(folder)
    wait_until_none(folder)


def test_a_command_does_the_work_itself_if_the_process_is_taken_or_fails(folder, omnimem, memory, monkeypatch):
    memory.add("The kiln is hot.")
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "hot" in omnimem("search", "kiln").out
    assert "/dev/null" in omnimem("search", "--media", "/dev/null", status=1).err
    assert not (folder / "socket").exists()
    monkeypatch.setattr(resident, "_BOOT", "pass")
    monkeypatch.setattr(resident, "_GREETING_SECONDS", 0.05)
    with socket.socket(socket.AF_UNIX) as stuck:
        stuck.bind(str(folder / "socket"))
        stuck.listen()
        shown = omnimem("search", "kiln")
    assert "hot" in shown.out and "resident process is not used" in shown.err
    assert omnimem("search", "kiln") == shown  # a socket is left over, as after a kill
    monkeypatch.setenv("OMNIMEM_RESIDENT", "off")
    assert "whole number of seconds" in omnimem("search", "kiln", status=1).err


@pytest.mark.parametrize("fault", ["open", "link", "open parent", "long", "missing"])
def test_its_folder_is_the_owners_alone_and_short_enough(folder, monkeypatch, fault):
    (parent := folder.parent / ("x" * 90 if fault == "long" else "x")).mkdir(0o700)
    monkeypatch.setenv("TMPDIR", str(folder.parent))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(parent))
    if fault == "open":
        (parent / folder.name).mkdir()
        (parent / folder.name).chmod(0o755)
    elif fault == "link":
        (parent / folder.name).symlink_to(folder)
    elif fault == "open parent":
        parent.chmod(0o777)
    elif fault == "missing":
        parent.rmdir()
    assert surroundings.private_folder() == folder


def test_another_environment_or_package_changes_the_fingerprint_and_another_terminal_does_not(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    before = surroundings.fingerprint()
    for name in ("PWD", "TMUX_PANE", "OMNIMEM_STORE"):
        monkeypatch.setenv(name, "other")
    assert surroundings.fingerprint() == before
    (tmp_path / "plugin-2.0.dist-info").mkdir()
    installed = surroundings.fingerprint()
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    assert len({before, installed, surroundings.fingerprint()}) == 3


def test_code_that_changed_during_or_after_its_import_is_outdated(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "edited.py").touch()
    written = path.stat().st_ctime_ns
    monkeypatch.setattr(surroundings, "sys", SimpleNamespace(path=sys.path[:1], modules={"": SimpleNamespace()}))
    surroundings.sys.modules[""].__file__ = str(path)
    early, late = surroundings.LoadedCode(written - 1), surroundings.LoadedCode(written)
    early.note_imports()
    late.note_imports()
    assert late.is_current() and not early.is_current()
    path.unlink()
    assert not late.is_current()


def test_a_model_is_kept_until_its_settings_or_files_change(tmp_path, monkeypatch):
    kept, spec = process.KeptModels(), ModelSpec(backend="toy", model=str(tmp_path))
    monkeypatch.setattr(process, "build_backend", lambda *_: SimpleNamespace())
    assert kept("text", spec, None, "cpu") is not kept("text", spec, None, "cpu")  # a plug-in's
    monkeypatch.setattr(process, "_OURS", ("types",))
    first = kept("text", spec, None, "cpu")
    assert kept("text", spec, None, "cpu") is first
    (tmp_path / "model.safetensors").touch()
    assert (second := kept("text", spec, None, "cpu")) is not first
    assert kept("text", spec, "newer", "cpu") is not second
