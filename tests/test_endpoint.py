"""EndpointChat against a scripted server: requests, replies, fallbacks, waiting and errors."""

import logging
import os
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from omnimem.errors import ConfigError, ModelError
from omnimem.protocols import Clip, Picture, Prompt, Reply
from omnimem_models.endpoint import EndpointChat, connection, retries
from support.mock_endpoint import DEFAULT_TEXT, HANG_UP, MockEndpoint, Response, completion, failure

KEY = "sk-test-0123456789abcdef"
QUESTION = Prompt(["Where is the kayak?"], system="Be brief.", max_tokens=50)
ALBUM = Prompt(["Photos:", Picture(b"1"), Picture(b"2"), Picture(b"3"), "What do they show?"], "Be brief.")
SCENE = Prompt([Picture(b"1"), Clip(b"2"), "What happens?"])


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


def ask(chat, prompt=QUESTION):
    (reply,) = chat.complete([prompt])
    return reply


def rejecting(condition, rejection):
    return lambda request: rejection if condition(request) else DEFAULT_TEXT


def image_counts(server):
    return [len(request.images) for request in server.requests]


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

    def test_importing_loads_no_model_framework(self):
        code = "import sys, omnimem_models.endpoint; print({'torch', 'transformers'} & set(sys.modules))"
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


class TestReplies:
    @pytest.mark.parametrize(
        "reply",
        [
            completion("<think>Garage?</think>\nShed."),
            completion("Shed.", reasoning_content="Garage?"),
            completion([{"type": "thinking", "thinking": "Garage?"}, {"type": "text", "text": "Shed."}]),
        ],
    )
    def test_reasoning_is_removed(self, server, connect, reply):
        server.script(reply)
        assert ask(connect()).text == "Shed."

    @pytest.mark.parametrize("content", ["", None, " \n", "<think>Garage?</think>", "<think>Garage?"])
    def test_an_empty_answer_is_an_error(self, server, connect, content):
        server.script(completion(content))
        with pytest.raises(ModelError, match="empty answer"):
            ask(connect())

    @pytest.mark.parametrize("reply", [completion(None, refusal="No."), completion("Th", "content_filter")])
    def test_a_refusal_is_an_error(self, server, connect, reply):
        server.script(reply)
        with pytest.raises(ModelError, match="declined"):
            ask(connect())

    def test_a_long_answer_gets_more_room_that_once(self, server, connect):
        server.script(completion("In the", "length"))
        assert connect(concurrency=1).complete([QUESTION] * 2) == [Reply(DEFAULT_TEXT)] * 2
        assert [request.body["max_tokens"] for request in server.requests] == [50, 200, 50]

    def test_a_model_that_reasons_keeps_its_room(self, server, connect):
        server.script(completion("<think>Well", "length"))
        connect(concurrency=1, reasoning_tokens=10).complete([QUESTION] * 2)
        assert [request.body["max_tokens"] for request in server.requests] == [60, 4156, 4156]

    @pytest.mark.parametrize("then", [completion("In the", "length"), failure(400, "max_tokens is too large")])
    def test_an_answer_that_stays_cut_off_is_an_error(self, server, connect, then):
        server.script(completion("In", "length"), then)
        with pytest.raises(ModelError, match=r"cut off.*reasoning_tokens"):
            ask(connect())
        assert len(server.requests) == 2

    @pytest.mark.parametrize(
        "body",
        [
            b"<html>Welcome</html>",
            b"\xff\xfe\x00",
            b"",
            [],
            {"choices": []},
            {"choices": [{"message": "hello"}]},
            {"choices": [{"message": {"content": 7}}]},
            {"choices": [{"message": {"content": [{"type": "text"}]}}]},
            {"choices": [{"message": {"content": "In the"}, "finish_reason": "abort"}]},
            {"error": {"message": "the worker died"}},
        ],
    )
    def test_a_malformed_reply_is_retried_a_few_times(self, server, connect, body):
        server.script(Response(body))
        assert ask(connect()).text == DEFAULT_TEXT
        server.default = Response(body)
        with pytest.raises(ModelError, match="no chat completion"):
            ask(connect())
        assert len(server.requests) == 2 + 4

    @pytest.mark.parametrize(("reported", "warned"), [(2048, True), (4400, False), (0, False), ("many", False)])
    def test_low_prompt_usage_is_reported(self, server, connect, caplog, reported, warned):
        server.script(completion("Shed.", prompt_tokens=reported))
        ask(connect(), Prompt(["The kayak is in the shed behind the house. " * 400]))
        assert ("probably cut the prompt" in caplog.text) == warned


class TestFallbacks:
    def test_each_named_feature_is_given_up_for_good(self, server, connect):
        def strict(request):
            if "max_tokens" in request.body:
                return failure(400, "Unsupported parameter", param="max_tokens")
            if "temperature" in request.body:
                return Response({"detail": [{"loc": ["body", "temperature"], "msg": "Not allowed"}]}, 422)
            return failure(500, "System role not supported") if "system" in request.roles else "Shed."

        server.default = strict
        assert connect(concurrency=1).complete([QUESTION] * 2) == [Reply("Shed.")] * 2
        assert len(server.requests) == 4 + 1
        assert server.requests[-1].body == {
            "model": "tiny",
            "messages": [{"role": "user", "content": "Be brief.\n\nWhere is the kayak?"}],
            "max_completion_tokens": 50,
        }

    def test_a_configured_limit_name_is_never_switched(self, server, connect):
        server.default = failure(400, "Unknown field max_completion_tokens")
        with pytest.raises(ModelError, match="token_limit_name"):
            ask(connect(token_limit_name="max_completion_tokens"))
        assert all("max_tokens" not in request.body for request in server.requests)

    @pytest.mark.parametrize(
        ("rejection", "accepted"),
        [
            (failure(500, "image input is not supported by this server"), 0),
            (Response({"error": "this model only supports one image"}, 500), 1),
            (Response({"object": "error", "message": "At most 2 image(s) may be provided"}, 400), 2),
            (failure(400, "Too many images"), 1),
            (Response({"detail": "tiny is not a multimodal model"}, 422), 0),
            (failure(400, "messages[1].content must be a string"), 0),
        ],
    )
    def test_a_stated_picture_limit_is_remembered(self, server, connect, waits, rejection, accepted):
        server.default = rejecting(lambda request: len(request.images) > accepted, rejection)
        for reply in connect(concurrency=1).complete([ALBUM] * 2):
            assert f"{3 - accepted} of 3 pictures" in reply.notes[0]
        assert (image_counts(server), waits) == ([3, accepted, accepted], [])
        assert server.requests[-1].text == "Be brief.\nPhotos:\nWhat do they show?"

    @pytest.mark.parametrize("message", ["audio input is not supported", "Expected text or image_url", "No"])
    def test_refused_sound_does_not_cost_the_pictures(self, server, connect, message):
        server.default = rejecting(lambda request: request.clips, failure(400, message))
        (note,) = ask(connect(max_audio=1), SCENE).notes
        assert "sound clip" in note
        assert image_counts(server) == [1, 1]

    def test_a_guess_is_remembered_once_it_has_worked_twice(self, server, connect):
        server.default = rejecting(lambda request: request.images, failure(400, "No"))
        connect(concurrency=1).complete([ALBUM] * 3)
        assert image_counts(server) == [3, 1, 0, 3, 1, 0, 0]

    def test_guessing_keeps_pictures_that_were_not_at_fault(self, server, connect):
        server.default = rejecting(lambda request: "system" in request.roles, failure(400, "No"))
        assert ask(connect(), ALBUM).notes == ()
        assert (server.requests[-1].roles, image_counts(server)[-1]) == (["user"], 3)

    def test_outages_do_not_turn_pictures_off(self, server, connect):
        chat = connect()
        for _ in range(3):
            server.script(*[Response(b"Internal Server Error", 500)] * 3)
            assert ask(chat, ALBUM).notes
            assert ask(chat, ALBUM).notes == ()

    @pytest.mark.parametrize(
        "rejection",
        [
            failure(400, "Unsupported image", code="image_parse_error"),
            failure(400, "The images exceed the context size"),
            Response(b"", 413),
        ],
    )
    def test_faulty_prompts_do_not_turn_pictures_off(self, server, connect, rejection):
        chat = connect()
        for _ in range(3):
            server.script(rejection)
            assert ask(chat, ALBUM).notes
        assert ask(chat, ALBUM).notes == ()

    @pytest.mark.parametrize("message", ["No", "max_tokens, temperature, 'system', audio, at most 9 images"])
    def test_no_rejected_request_is_repeated_or_learnt_from(self, server, connect, message):
        chat = connect(max_audio=1)
        prompt = Prompt([*ALBUM.parts, Clip(b"4")], "Be brief.")
        server.default = failure(400, message)
        with pytest.raises(ModelError, match=message):
            ask(chat, prompt)
        bodies = [str(request.body) for request in server.requests]
        assert len(set(bodies)) == len(bodies) <= 10
        server.script("Fine.")
        ask(chat, prompt)
        assert server.requests[-1].body == server.requests[0].body


class TestWaiting:
    NOON = "Mon, 01 Jan 2024 12:00:00 GMT"

    @pytest.mark.parametrize(
        ("headers", "expected"),
        [
            ({"Retry-After": "7"}, [7]),
            ({"Retry-After": "1.5"}, [1.5]),
            ({"Retry-After": "Mon, 01 Jan 2024 12:00:30 GMT", "Date": NOON}, [30]),
            ({"Retry-After": "Mon Jan  1 12:00:09 2024", "Date": NOON}, [9]),
            ({"Retry-After": NOON}, []),
        ],
    )
    def test_retry_after_is_honoured(self, server, connect, waits, headers, expected):
        server.script(failure(429, "Slow down", headers))
        assert ask(connect()).text == DEFAULT_TEXT
        assert waits == expected

    def test_a_date_alone_is_read_against_our_clock(self):
        later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
        assert retries.retry_after_seconds(later) == pytest.approx(3600, abs=60)

    @pytest.mark.parametrize(
        "trouble", [HANG_UP, failure(503, "Loading model"), failure(429, "Busy", {"Retry-After": "-1 or so"})]
    )
    def test_waits_grow_and_retries_end(self, server, connect, waits, trouble):
        server.default = trouble
        with pytest.raises(ModelError, match="failed 6 times"):
            ask(connect())
        assert len(server.requests) == 6
        assert len(waits) == 5
        assert waits == sorted(waits)

    def test_the_total_wait_is_capped(self, server, connect, waits):
        server.default = failure(429, "Slow down", {"Retry-After": "4"})
        with pytest.raises(ModelError, match=r"Slow down.*max_wait"):
            ask(connect(max_wait=10))
        assert waits == [4, 4]

    def test_a_pause_binds_other_prompts_too(self, server, connect, waits):
        server.script(failure(429, "Slow down", {"Retry-After": "3600"}))
        chat = connect()
        for _ in range(2):
            with pytest.raises(ModelError, match="max_wait"):
                ask(chat)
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


def test_a_limit_that_reasoning_used_up_is_raised_although_the_server_calls_it_an_error(server, connect):
    ran_out = failure(400, "Could not finish the message because max_tokens or model output limit was reached.")
    server.default = rejecting(lambda request: request.body["max_tokens"] < 1000, ran_out)
    chat = connect()
    assert [ask(chat).text, ask(chat).text] == [DEFAULT_TEXT] * 2
    assert len(server.requests) == 3


def test_a_choice_may_be_cut_off_after_its_first_word(server, connect):
    choice = Prompt(["Is it enough?"], max_tokens=8, choices=("yes", "no"))
    server.script(completion("Yes, because the", "length"), completion("Nobody could", "length"), "no")
    chat = connect()
    assert [ask(chat, choice).text, ask(chat, choice).text] == ["Yes, because the", "no"]
