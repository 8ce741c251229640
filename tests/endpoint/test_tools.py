"""Tool calls, native and as text."""

from dataclasses import replace

import pytest

from endpoint.asking import ALBUM, QUESTION, SEARCH, ask
from omnimem.base.errors import ModelError
from omnimem.protocols import Call, Picture, Reply, Result
from support.mock_endpoint import calls, failure

OFFER = replace(QUESTION, tools=[SEARCH])
KAYAK = Call("search", {"words": "kayak"}, "id0")


@pytest.mark.parametrize("streamed", [True, False])
def test_calls_without_text_are_a_reply(server, connect, streamed):
    server.script(*[] if streamed else [failure(400, "Cannot stream")])
    server.script(calls(("search", {"words": "kayak"}), ("look", {"at": 2})))
    assert ask(connect(), OFFER) == Reply("", calls=(KAYAK, Call("look", {"at": 2}, "id1")))
    schema = {"type": "object", "properties": {"words": {"type": "string"}}, "required": ["words"]}
    function = {"name": "search", "description": "Search the memory.", "parameters": schema}
    assert server.requests[-1].body["tools"] == [{"type": "function", "function": function}]


@pytest.mark.parametrize("arguments", ['{"words": "kay', "", '["kayak"]', "null"])
def test_malformed_arguments_are_none(server, connect, arguments):
    server.script(calls(("search", arguments)))
    assert ask(connect(), OFFER).calls == (Call("search", {}, "id0"),)


def test_a_cut_off_call_is_asked_for_again(server, connect):
    server.script(calls(("search", '{"words": "kay'), finish_reason="length"), calls(("search", {"words": "kayak"})))
    assert ask(connect(), OFFER).calls == (KAYAK,)
    assert [request.body["max_tokens"] for request in server.requests] == [50, 200]


def test_a_call_is_no_answer_where_no_tool_was_offered(server, connect):
    server.script(calls(("search", {"words": "kayak"})))
    with pytest.raises(ModelError, match="empty answer"):
        ask(connect())


def test_each_result_follows_its_call(server, connect):
    results = [Result(KAYAK, "In the shed."), Result(Call("look", {}), "Here it is.", [Picture(b"4")])]
    ask(connect(), replace(OFFER, results=results))
    (request,) = server.requests
    assert request.roles == ["system", "user", "assistant", "tool", "assistant", "tool", "user"]
    _, _, call, result, unnamed_call, its_result, _ = request.body["messages"]
    function = {"name": "search", "arguments": '{"words": "kayak"}'}
    assert call["tool_calls"] == [{"id": "id0", "type": "function", "function": function}]
    assert result == {"role": "tool", "content": "In the shed.", "tool_call_id": "id0"}
    assert unnamed_call["tool_calls"][0]["id"] == its_result["tool_call_id"] != ""
    assert "Here it is." in request.text and len(request.images) == 1


@pytest.mark.parametrize(("room", "shown"), [(1, ["NQ=="]), (3, ["MQ==", "NA==", "NQ=="])])
def test_the_latest_results_media_come_first(server, connect, room, shown):
    results = [Result(KAYAK, "One.", [Picture(b"4")]), Result(KAYAK, "Two.", [Picture(b"5")])]
    (note,) = ask(connect(max_images=room), replace(ALBUM, results=results)).notes
    assert f"{5 - room} of 5 pictures" in note
    assert [url.rpartition(",")[2] for url in server.requests[0].images] == shown


@pytest.mark.parametrize(
    "rejection",
    [
        failure(400, "library/tiny does not support tools"),
        failure(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
        failure(500, "tools param requires --jinja flag"),
    ],
)
def test_a_server_without_tools_gets_them_as_text(server, connect, rejection):
    server.script(rejection, 'search("kayak")', "In the shed.")
    chat = connect()
    (call,) = ask(chat, OFFER).calls
    assert call == replace(KAYAK, id="")
    assert ask(chat, replace(OFFER, results=[Result(call, "The shed.")])) == Reply("In the shed.")
    assert [request.tools for request in server.requests] == [["search"], [], []]
    last = server.requests[-1]
    assert last.roles == ["system", "user"] and "search(words)" in last.text and "Result: The shed." in last.text


def test_one_botched_call_does_not_turn_tools_off(server, connect):
    server.script(failure(500, "Failed to parse tool call arguments as JSON"))
    connect(concurrency=1).complete([OFFER] * 2)
    assert [request.tools for request in server.requests] == [["search"], [], ["search"]]


def test_a_call_written_as_text_is_understood_beside_native_tools(server, connect):
    server.script('<think>Hm.</think>search(words="kayak")')
    assert ask(connect(), OFFER) == Reply("", calls=(replace(KAYAK, id=""),))
