"""What is given up when a server rejects a request."""

import pytest

from endpoint.asking import ALBUM, QUESTION, SCENE, ask
from omnimem.base.errors import ModelError
from omnimem.protocols import Clip, Prompt, Reply
from support.mock_endpoint import DEFAULT_TEXT, Response, failure


def rejecting(condition, rejection):
    return lambda request: rejection if condition(request) else DEFAULT_TEXT


def image_counts(server):
    return [len(request.images) for request in server.requests]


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
            "stream": True,
            "stream_options": {"include_usage": True},
        }

    def test_a_schema_is_sent_until_it_is_refused(self, server, connect):
        server.default = rejecting(lambda one: "response_format" in one.body, failure(400, "No response_format here"))
        connect(concurrency=1).complete([Prompt(["A colour?"], schema={"type": "object"})] * 2)
        sent = [request.body.get("response_format", {}).get("json_schema") for request in server.requests]
        assert sent == [{"name": "reply", "schema": {"type": "object"}}, None, None]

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

    def test_a_guess_is_not_remembered(self, server, connect):
        server.default = rejecting(lambda request: request.images, failure(400, "No"))
        connect(concurrency=1).complete([ALBUM] * 2)
        assert image_counts(server) == [3, 0, 3, 0]

    def test_the_last_guess_is_the_plainest_form(self, server, connect):
        server.default = rejecting(lambda request: "system" in request.roles, failure(400, "No"))
        assert ask(connect()).text == DEFAULT_TEXT
        assert [*server.requests[-1].body] == ["model", "messages", "max_tokens"]

    @pytest.mark.parametrize(("field", "streamed"), [("stream_options", True), ("stream", None)])
    def test_streaming_is_given_up_as_far_as_the_server_asks(self, server, connect, field, streamed):
        server.default = rejecting(lambda request: field in request.body, failure(400, "Unsupported", param=field))
        assert connect(concurrency=1).complete([QUESTION] * 2) == [Reply(DEFAULT_TEXT)] * 2
        assert [request.body.get("stream") for request in server.requests] == [True, streamed, streamed]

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

    def test_a_limit_that_reasoning_used_up_is_raised_although_the_server_calls_it_an_error(self, server, connect):
        ran_out = failure(400, "Could not finish the message because max_tokens or model output limit was reached.")
        server.default = rejecting(lambda request: request.body["max_tokens"] < 1000, ran_out)
        chat = connect()
        assert [ask(chat).text, ask(chat).text] == [DEFAULT_TEXT] * 2
        assert len(server.requests) == 3
