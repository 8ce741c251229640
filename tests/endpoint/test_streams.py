"""Replies that arrive piece by piece."""

import threading
import time

import pytest

from endpoint.asking import ALBUM, ask
from omnimem.base.errors import ModelError
from omnimem.protocols import Prompt
from support.mock_endpoint import DEFAULT_TEXT, Response, chunk, completion, failure


def dripping(count, seconds):
    for _ in range(count):
        yield chunk(content="a")
        time.sleep(seconds)
    yield chunk("stop")


def test_the_timeout_is_for_a_silence_and_not_for_the_whole_reply(server, connect):
    server.script(Response(dripping(30, 0.05)), Response(dripping(1, 0.6)))
    assert ask(connect(timeout=1)).text == "a" * 30
    with pytest.raises(ModelError, match=r"silent for 0\.2 s"):
        ask(connect(timeout=0.2))
    assert len(server.requests) == 2


def test_a_failed_batch_hangs_up_on_its_other_replies(server, connect):
    both = threading.Barrier(2, timeout=20)

    def reply(request):
        both.wait()
        return Response(dripping(1000, 0.02)) if request.text == "long" else failure(403, "No")

    server.default = reply
    with pytest.raises(ModelError, match="403"):
        connect().complete([Prompt(["long"]), Prompt(["refused"])])
    assert server.left_early.wait(10)


@pytest.mark.parametrize("headers", [{}, {"Content-Length": "9999"}])
def test_a_reply_that_breaks_off_is_asked_for_again(server, connect, headers):
    begun = b'data: {"choices": [{"delta": {"content": "In the"}}]}\n\n'
    server.script(Response(begun, headers={"Content-Type": "text/event-stream", **headers}))
    assert ask(connect()).text == DEFAULT_TEXT
    assert server.requests[0].body == server.requests[1].body


def test_an_error_within_a_stream_is_a_rejection(server, connect):
    server.script(Response(iter([chunk(content="In"), {"error": {"message": "At most 1 image may be given"}}])))
    reply = ask(connect(), ALBUM)
    assert reply.text == DEFAULT_TEXT and "2 of 3 pictures" in reply.notes[0]


def test_a_server_may_answer_whole_although_a_stream_was_asked_for(server, connect):
    server.script(Response({"choices": completion("Shed.").body["choices"]}))
    assert (ask(connect()).text, len(server.requests)) == ("Shed.", 1)
