"""What is sent, and with which key."""

import logging
import os
import subprocess
import sys
import threading
import traceback

import httpx
import pytest

from endpoint.asking import ALBUM, KEY, QUESTION, SCENE, ask
from omnimem.base.errors import ConfigError, ModelError
from omnimem.protocols import Prompt, Reply
from omnimem_models.endpoint import EndpointChat, connection
from support.mock_endpoint import DEFAULT_TEXT, MockEndpoint, completion, failure


class TestRequests:
    def test_text_goes_in_the_form_that_every_server_reads(self, server, connect):
        assert ask(connect()) == Reply(DEFAULT_TEXT)
        (request,) = server.requests
        assert "authorization" not in request.headers
        assert request.body == {
            "model": "tiny",
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Where is the kayak?"},
            ],
            "max_tokens": 50,
            "temperature": 0,
            "stream": True,
            "stream_options": {"include_usage": True},
        }

    def test_media_keep_their_place(self, server, connect):
        assert ask(connect(max_audio=1), SCENE).notes == ()
        (message,) = server.requests[0].body["messages"]
        assert [part["type"] for part in message["content"]] == ["image_url", "input_audio", "text"]

    def test_media_over_the_limits_are_left_out_with_a_note(self, server, connect):
        assert "1 of 3 pictures" in ask(connect(max_images=2), ALBUM).notes[0]
        assert [url.rpartition(",")[2] for url in server.requests[0].images] == ["MQ==", "Mg=="]
        assert "1 of 1 sound clip;" in ask(connect(), SCENE).notes[0]
        assert server.requests[1].clips == []

    def test_any_text_arrives(self, server, connect):
        ask(connect(), Prompt(["каяк 🛶 \udcff"]))
        assert server.requests[0].text == "каяк 🛶 \udcff"

    def test_the_argument_beats_the_environment(self, server, connect):
        with MockEndpoint() as other:
            ask(connect(base_url=other.url + "/?api-version=1"))
        assert [request.path for request in other.requests] == ["/v1/chat/completions?api-version=1"]
        assert server.requests == []

    def test_loopback_skips_the_proxy(self, server, connect, monkeypatch):
        with MockEndpoint() as proxy:
            monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
            monkeypatch.setenv("no_proxy", "")
            assert ask(connect()).text == DEFAULT_TEXT
        assert proxy.requests == []

    def test_prompts_run_together_and_keep_their_order(self, server, connect):
        together = threading.Barrier(3, timeout=20)

        def echo(request):
            together.wait()
            return request.text

        server.default = echo
        replies = connect(concurrency=3).complete([Prompt([str(number)]) for number in range(9)])
        assert [reply.text for reply in replies] == list("012345678")

    def test_a_failure_ends_the_batch(self, server, connect):
        server.default = failure(401, "no")
        with pytest.raises(ModelError, match="401"):
            connect(concurrency=2).complete([QUESTION] * 500)
        assert len(server.requests) < 100

    def test_no_prompts_and_use_after_close(self, server, connect):
        chat = connect()
        assert (chat.complete([]), server.requests) == ([], [])
        ask(chat)
        chat.close()
        assert ask(chat).text == DEFAULT_TEXT

    @pytest.mark.parametrize(
        "option",
        [
            {"concurrency": 0},
            {"max_images": -1},
            {"timeout": 0},
            {"max_wait": float("nan")},
            {"token_limit_name": "n_predict"},
            {"base_url": "localhost:8000"},
            {"base_url": "http://localhost:port/v1"},
            {"base_url": f"http://me:{KEY}@localhost/v1"},
        ],
    )
    def test_bad_options_are_named(self, connect, option):
        with pytest.raises(ConfigError, match=next(iter(option))) as caught:
            connect(**option)
        assert KEY not in str(caught.value)

    def test_building_one_imports_nothing_heavy(self):
        code = "import sys, omnimem_models.endpoint as e; e.EndpointChat('tiny'); "
        code += "print({'openai', 'torch', 'transformers'} & set(sys.modules))"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == b"set()"


class TestKeys:
    def test_the_key_comes_from_the_named_variable(self, server, connect, monkeypatch):
        monkeypatch.setenv("OPENAI_API_KEY", "another")
        monkeypatch.setenv("HOUSE_KEY", KEY + "\n")
        ask(connect(api_key_env="HOUSE_KEY"))
        ask(connect(api_key_env=""))
        assert [request.headers.get("authorization") for request in server.requests] == [
            f"Bearer {KEY}",
            None,
        ]

    @pytest.mark.parametrize(
        ("base_url", "gets_it"),
        [
            (None, True),
            ("https://api.openai.com/v1", True),
            ("HTTPS://API.OpenAI.com:443/v1/", True),
            ("https://gateway.example/ours/v1/", True),
            ("http://api.openai.com/v1", False),
            ("https://api.openai.com:8443/v1", False),
            ("https://api.openai.com.example/v1", False),
            ("https://notapi.openai.com/v1", False),
            ("https://other.example/api.openai.com/v1", False),
            ("https://other.example#@api.openai.com/v1", False),
            ("http://gateway.example/ours/v1", False),
            ("https://gateway.example:444/ours/v1", False),
            ("https://gateway.example/theirs/v1", False),
            ("https://gateway.example/ours/v1/../../theirs/v1", False),
            ("http://localhost:8000/v1", False),
        ],
    )
    def test_openais_key_goes_only_to_openai_and_to_its_variables_address(self, monkeypatch, base_url, gets_it):
        """No connection is made: the transport is replaced."""
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/ours/v1")
        sent = []

        def send(transport, request):
            sent.append(request.headers.get("authorization"))
            return httpx.Response(200, json=completion("Yes").body, request=request)

        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", send)
        ask(EndpointChat("tiny", base_url=base_url))
        assert sent == [f"Bearer {KEY}" if gets_it else None]

    def test_another_server_gets_a_key_only_by_its_name(self, connect, monkeypatch):
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        with MockEndpoint(failure(401, "Who are you?")) as other:
            with pytest.raises(ModelError, match=r"needs an API key.*`api_key_env`"):
                ask(connect(base_url=other.url))
            ask(connect(base_url=other.url, api_key_env="OPENAI_API_KEY"))
        assert [request.headers.get("authorization") for request in other.requests] == [None, f"Bearer {KEY}"]

    def test_no_other_variable_of_the_package_is_sent(self, connect, monkeypatch):
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", KEY)
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Team: {KEY}\nAuthorization: Bearer {KEY}\nUser-Agent: {KEY}")
        with MockEndpoint() as other:
            ask(connect(base_url=other.url))
        (request,) = other.requests
        assert {*request.headers} == {"host", "user-agent", "content-type", "content-length"}
        assert KEY not in str(request)

    def test_a_redirect_is_not_followed(self, server, connect):
        with MockEndpoint() as other, pytest.raises(ModelError, match="base_url"):
            server.script(failure(307, "Moved", {"Location": f"{other.url}/chat/completions"}))
            ask(connect())
        assert other.requests == []

    def test_an_empty_address_does_not_mean_the_default(self, connect):
        with pytest.raises(ConfigError, match="not an address"):
            connect(base_url="")

    def test_openai_needs_a_key_and_gets_its_own_limit_name(self, server, connect, monkeypatch):
        monkeypatch.setattr(connection, "OPENAI_URL", server.url)
        monkeypatch.delenv("OPENAI_BASE_URL")
        chat = connect()
        with pytest.raises(ModelError, match="OPENAI_API_KEY"):
            ask(chat)
        assert server.requests == []
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        ask(chat)
        assert server.requests[0].body["max_completion_tokens"] == 50

    @pytest.mark.parametrize("status", [200, 400, 401, 403, 404, 429, 500])
    def test_an_echoed_key_reaches_no_error_and_no_log(self, server, connect, monkeypatch, caplog, status):
        caplog.set_level(logging.DEBUG)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        server.default = failure(status, f"{'so ' * 125}you sent {KEY}")
        with pytest.raises(ModelError) as caught:
            ask(connect())
        assert KEY[:10] not in "".join(traceback.format_exception(caught.value)) + caplog.text

    def test_a_garbled_key_is_not_sent_or_shown(self, server, connect, monkeypatch):
        monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nmore")
        with pytest.raises(ModelError, match="OPENAI_API_KEY") as caught:
            ask(connect())
        assert KEY not in str(caught.value)
        assert server.requests == []

    def test_a_key_in_place_of_its_variable_is_not_shown(self, server, connect):
        server.default = failure(401, "no")
        with pytest.raises(ModelError, match="api_key_env") as caught:
            ask(connect(api_key_env=KEY))
        assert KEY not in str(caught.value)
