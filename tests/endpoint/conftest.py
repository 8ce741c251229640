"""A scripted server, clients of it, and a clock."""

import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from omnimem_models.endpoint import EndpointChat
from support.mock_endpoint import MockEndpoint


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds of each wait between retries, which take no time."""
    waits = []
    monkeypatch.setattr("openai._base_client.time", SimpleNamespace(**vars(time) | {"sleep": waits.append}))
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
