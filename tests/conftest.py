import os
import sys
from pathlib import Path

import pytest

PLUGIN = Path(__file__).parent / "support" / "plugin"

sys.path.append(str(PLUGIN))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PLUGIN), os.environ.get("PYTHONPATH")]))


def pytest_addoption(parser):
    parser.addoption(
        "--kills", type=int, default=8, help="How many writers to kill. It also scales the fuzzing of media."
    )


@pytest.fixture(autouse=True)
def private_folders(tmp_path, tmp_path_factory, monkeypatch):
    """No test reads or writes the user's own store."""
    monkeypatch.setenv("OMNIMEM_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("OMNIMEM_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def models():
    """The toy models' module, with its record of calls cleared."""
    import toy_models

    toy_models.batches.clear()
    yield toy_models
    toy_models.broken.clear()


@pytest.fixture
def open_memory(tmp_path, models):
    """Opens namespaces of one real store, with the toy models."""
    from omnimem import Memory
    from support.make import toy

    opened = []

    def open_one(namespace="default", **changes):
        opened.append(Memory(tmp_path / "store", namespace, toy(**changes)))
        return opened[-1]

    yield open_one
    for memory in opened:
        memory.close()


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def pool():
    from omnimem.media.pool import DecodePool

    pool = DecodePool(2)
    yield pool
    pool.close()
