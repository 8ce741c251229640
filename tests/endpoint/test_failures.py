"""Waiting out passing failures, and naming lasting ones."""

import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from endpoint.asking import ALBUM, ask
from omnimem.base.errors import ModelError
from support.mock_endpoint import DEFAULT_TEXT, HANG_UP, Response, failure


class TestWaiting:
    @pytest.mark.parametrize("status", [429, 500, 503])
    @pytest.mark.parametrize("seconds", [7, 1.5])
    def test_retry_after_is_honoured(self, server, connect, waits, status, seconds):
        server.script(failure(status, "Too many images at once", {"Retry-After": str(seconds)}))
        assert ask(connect(), ALBUM).notes == ()
        assert waits == [seconds]

    def test_retry_after_may_be_a_date(self, server, connect, waits):
        later = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
        server.script(failure(429, "Slow down", {"Retry-After": later}))
        assert ask(connect()).text == DEFAULT_TEXT
        assert waits == [pytest.approx(45, abs=5)]

    @pytest.mark.parametrize(
        "trouble", [HANG_UP, failure(503, "Loading model"), failure(429, "Busy", {"Retry-After": "-1 or so"})]
    )
    def test_waits_grow_and_retries_end(self, server, connect, waits, trouble):
        server.default = trouble
        with pytest.raises(ModelError, match="Try again later"):
            ask(connect())
        assert len(server.requests) == 6
        assert len(waits) == 5
        assert waits == sorted(waits)

    def test_the_total_wait_is_capped(self, server, connect, waits):
        server.default = failure(429, "Slow down", {"Retry-After": "4"})
        with pytest.raises(ModelError, match=r"Slow down.*max_wait"):
            ask(connect(max_wait=10))
        assert waits == [4, 4]

    def test_a_long_pause_is_not_cut_short(self, server, connect, waits):
        server.script(failure(429, "Slow down", {"Retry-After": "3600"}))
        with pytest.raises(ModelError, match="Try again later"):
            ask(connect())
        assert (len(server.requests), waits) == (1, [])


class TestLastingFailures:
    @pytest.mark.parametrize(
        ("response", "remedy"),
        [
            (failure(401, "Who are you?"), "needs an API key.*OPENAI_API_KEY"),
            (failure(403, "Not for you"), "a key that may use tiny"),
            (failure(404, "model 'tiny' not found"), "offers the model tiny"),
            (Response(b"", 307, {"Location": "/elsewhere"}), "base_url"),
            (failure(429, "Over quota", code="insufficient_quota"), "Add credit"),
            (failure(429, "Request too large for tiny"), "lower `max_tokens`"),
            (failure(400, "The maximum context length is 8; lower max_tokens"), "larger context"),
        ],
    )
    def test_they_name_the_remedy_and_are_not_retried(self, server, connect, response, remedy):
        server.default = response
        with pytest.raises(ModelError, match=remedy):
            ask(connect())
        assert len(server.requests) == 1

    def test_an_address_without_its_version(self, server, connect):
        with pytest.raises(ModelError, match="ends in /v1"):
            ask(connect(base_url=server.url.removesuffix("/v1")))

    @pytest.mark.parametrize(("listening", "remedy"), [(False, "Start the server"), (True, "Raise `timeout`")])
    def test_a_server_that_is_down_or_silent(self, connect, waits, listening, remedy):
        with socket.socket() as port:
            port.bind(("127.0.0.1", 0))
            if listening:
                port.listen()
            chat = connect(base_url=f"http://127.0.0.1:{port.getsockname()[1]}/v1", timeout=0.2)
            with pytest.raises(ModelError, match=remedy):
                ask(chat)
        assert waits == []
