"""A scripted server, clients of it, and a clock."""

from contextlib import ExitStack, closing

import pytest

from omnimem_models.endpoint import EndpointChat, retries
from support.mock_endpoint import MockEndpoint


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds of each wait, on a clock that moves only by waiting."""
    waits = []
    monkeypatch.setattr(retries, "sleep", lambda seconds, abandoned: waits.append(seconds))
    monkeypatch.setattr(retries, "monotonic", lambda: sum(waits))
    return waits


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with MockEndpoint() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def connect(server):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(EndpointChat("tiny", **options)))
