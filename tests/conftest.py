import gc
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.browser import chromium
from support.mock_endpoint import MockEndpoint

PLUGIN = Path(__file__).parent / "support" / "plugin"

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would what it starts
sys.path.append(str(PLUGIN))
os.environ["OMNIMEM_RESIDENT"] = "0"  # no process outlives its test
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PLUGIN), os.environ.get("PYTHONPATH")]))


def pytest_addoption(parser):
    parser.addoption(
        "--kills", type=int, default=8, help="How many writers to kill. It also scales the fuzzing of media."
    )


def pytest_collection_modifyitems(items):
    """Files with real weights take longest, so they start first and no core is left waiting at the end."""
    slow = {item.path for item in items if item.get_closest_marker("weights")}
    items.sort(key=lambda item: item.path not in slow)


def pytest_runtest_setup(item):
    """Closing a memory collects garbage, which need not go through all that was imported. Real models must be freed."""
    if item.get_closest_marker("weights"):
        gc.unfreeze()
    else:
        gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["OMNIMEM_CACHE"] = str(tmp_path_factory.getbasetemp() / "cache")


@pytest.fixture(autouse=True)
def private_store(tmp_path, monkeypatch):
    """No test reads or writes the user's own store."""
    monkeypatch.setenv("OMNIMEM_STORE", str(tmp_path / "store"))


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
    from omnimem.runtime.decode_pool import DecodePool

    pool = DecodePool(2)
    yield pool
    pool.close()


@pytest.fixture
def omnimem(monkeypatch, capsys, models):
    """Runs a command in this process."""
    from omnimem import cli

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["omnimem", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            cli.main()
        output = capsys.readouterr()
        assert exited.value.code == status, output.err
        return output

    return run


@pytest.fixture
def serve(memory):
    """Starts a real server on the store, and gives a client of it. Without `keys`, that sends the key that was made."""
    import httpx

    from omnimem.server.app import Settings, serving
    from omnimem.server.process import listen

    with ExitStack() as stack:

        def start(**settings):
            chosen = Settings(**{"consolidating": False, **settings})
            listener = stack.enter_context(listen("127.0.0.1", 0, chosen.keys))
            running = stack.enter_context(serving(memory, listener, chosen))
            headers = {} if "keys" in settings else {"Authorization": f"Bearer {running.key}"}
            return stack.enter_context(httpx.Client(base_url=running.url, headers=headers, trust_env=False, timeout=60))

        yield start


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def endpoint():
    with MockEndpoint() as mock:
        yield mock
