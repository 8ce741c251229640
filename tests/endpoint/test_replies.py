"""How replies are read."""

import pytest

from endpoint.asking import QUESTION, ask
from omnimem.base.errors import ModelError
from omnimem.protocols import Prompt, Reply
from support.mock_endpoint import DEFAULT_TEXT, Response, completion, failure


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
        ],
    )
    def test_a_malformed_reply_is_retried_a_few_times(self, server, connect, body):
        server.script(Response(body))
        assert ask(connect()).text == DEFAULT_TEXT
        server.default = Response(body)
        with pytest.raises(ModelError, match="no chat completion"):
            ask(connect())
        assert len(server.requests) == 2 + 3 + 3  # the second three in the plainest form

    @pytest.mark.parametrize(("reported", "warned"), [(2048, True), (4400, False), (0, False), ("many", False)])
    def test_low_prompt_usage_is_reported(self, server, connect, caplog, reported, warned):
        server.script(completion("Shed.", prompt_tokens=reported))
        ask(connect(), Prompt(["The kayak is in the shed behind the house. " * 400]))
        assert ("probably cut the prompt" in caplog.text) == warned

    def test_a_choice_may_be_cut_off_after_its_first_word(self, server, connect):
        choice = Prompt(["Is it enough?"], max_tokens=8, choices=("yes", "no"))
        server.script(completion("Yes, because the", "length"), completion("Nobody could", "length"), "no")
        chat = connect()
        assert [ask(chat, choice).text, ask(chat, choice).text] == ["Yes, because the", "no"]
