"""A chat model's tools, and the check of its reply. A scripted server stands in for the models."""

import io
from base64 import b64decode

import pytest
from PIL import Image, ImageDraw
from toy_models import Onlooker, colour_of

from omnimem.protocols import Call, Prompt, Reply, Result, Tool
from omnimem_models.chat_text import in_plain_text, with_calls
from support.make import photo, recording, video
from support.mock_endpoint import calls

LAMP = "What did the brass lamp cost?"


@pytest.fixture
def online(open_memory, endpoint, tmp_path):
    def opened(chat=(), **changes):
        memory = open_memory(
            chat={"backend": "openai", "model": "any", "base_url": endpoint.url, **dict(chat)}, **changes
        )
        memory.add("The brass lamp from Ghent cost 40 euros", [photo(tmp_path / "lamp.png", "red")], at="2024-01-01")
        memory.add("The sink cost 14 euros", at="2024-02-01", id="sink")
        memory.add("I am allergic to kiwi", at="2024-03-01", speaker="Felix", id="kiwi")
        return memory

    return opened


def picture_in(request):
    return Image.open(io.BytesIO(b64decode(request.images[-1].partition(",")[2])))


def test_a_model_may_search_look_count_and_calculate(online, endpoint):
    endpoint.script(
        calls(("search", {"words": "allergic"}), ("look", {"evidence": 1, "question": "Colour?"})),
        calls(("count", {"items": ["lamp", "sink", "Lamp"]})),
        'calculate("40 + 14")',
        "54 euros [1]",
    )
    *steps, answer = online().ask_stream(LAMP, k=1)
    assert [step.action for step in steps[:5]] == ["recall", "search", "look", "count", "calculate"]
    assert [step.result for step in steps[3:5]] == ["2", "54"]
    assert (answer.text, answer.steps, answer.confidence) == ("54 euros", steps, None)
    assert all(words in endpoint.requests[-1].text for words in ('[2] "Felix"', "Answer now"))


def test_steps_are_bounded_and_tools_keep_to_the_filters(online, endpoint):
    everything = {"first": "2000-01-01", "last": "2030-01-01"}
    endpoint.script(calls(("search", {"words": "allergic"}), ("list_period", everything)), 'search("kiwi")')
    answer = online(answer={"max_steps": 2}).ask(LAMP, as_of="2024-01-15")
    assert (answer.abstained, len(endpoint.requests)) == (True, 2)
    assert "Felix" not in endpoint.requests[-1].text


def test_a_period_is_listed_whatever_it_is_about(online, endpoint):
    endpoint.script(calls(("list_period", {"first": "2024-02-15", "last": "2024-03-15"})), "Kiwi [2]")
    answer = online().ask(LAMP, k=1)
    assert [hit.record.id for hit in answer.steps[1].hits] == [hit.record.id for hit in answer.evidence] == ["kiwi"]


def test_a_model_sees_the_frame_and_hears_the_stretch_that_it_asks_for(online, endpoint, tmp_path):
    memory = online(chat={"max_audio": 1})
    memory.add("Harbour film", [video(tmp_path / "v.mp4", [("red", 3), ("green", 3)])])
    memory.add("Market voicemail", [recording(tmp_path / "a.flac", [("banana", 1), (None, 2), ("cherry", 1)])])
    endpoint.script(calls(("look", {"evidence": 1, "question": "Colour?", "second": 5})), "Green [1]")
    answer = memory.ask("Harbour film?", k=1)
    assert (colour_of(picture_in(endpoint.requests[-1])), answer.evidence[0].matches[0].start) == ("green", 5)
    endpoint.script(calls(("listen", {"evidence": 1, "start": 2.5, "end": 99})), "Fruit [1]")
    answer = memory.ask("Market voicemail?", k=1)
    assert (answer.steps[1].result, len(endpoint.requests[-1].clips)) == ('0:03 "cherry"', 1)


@pytest.mark.weights
def test_a_region_is_cut_out_and_read(online, endpoint, tmp_path):
    memory = online(ocr={"enabled": True, "backend": "rapidocr", "model": "PP-OCRv6"})
    sign = Image.new("RGB", (800, 400), "white")
    for left, word in ((40, "NORTH"), (460, "SOUTH")):
        ImageDraw.Draw(sign).text((left, 160), word, fill="black", font_size=64)
    sign.save(tmp_path / "sign.png")
    memory.add("Signpost", [tmp_path / "sign.png"])
    endpoint.script(
        calls(("read_region", {"evidence": 1, "left": 0.5, "top": 0, "right": 1, "bottom": 1})), "South [1]"
    )
    assert memory.ask("Signpost?", k=1).steps[1].result == '"SOUTH"'
    assert picture_in(endpoint.requests[-1]).size == (400, 400)


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (("erase", {}), "no such tool"),
        (("listen", {"evidence": 1, "start": 0, "end": 1}), "no such tool"),
        (("look", {"evidence": 9, "question": "?"}), "nothing to see"),
        (("look", {"evidence": 0, "question": "?"}), "evidence: Input should be greater"),
        (("list_period", {"first": "May", "last": "2024-06-01"}), "first: Input should be a valid date"),
        (("search", "{not json"), "words: Field required"),
    ],
)
def test_a_bad_call_is_answered_with_its_fault(online, endpoint, call, told):
    endpoint.script(calls(call), "40 euros [1]")
    assert online().ask(LAMP, k=1).text == "40 euros"
    assert told in endpoint.requests[-1].text


@pytest.mark.parametrize(
    ("read", "doubt", "expected"),
    [("kiwi", 0.001, ("Kiwi", True)), ("kiwi", 0.99, ("Not mentioned.", False)), ("Felix", 0.99, ("Kiwi", False))],
    ids=["confirmed", "refuted", "unchecked"],
)
def test_the_reader_checks_a_reply_against_what_it_cites(online, endpoint, monkeypatch, read, doubt, expected):
    monkeypatch.setattr(Onlooker, "_reply", lambda self, prompt: Reply(read, confidence=0.99, doubt=doubt))
    endpoint.default = "Kiwi [1]"
    answer = online().ask("What is Felix allergic to?", k=1)
    assert (answer.text, bool(answer.confidence)) == expected


def test_a_reply_that_says_more_than_the_reader_found_is_not_confirmed(online, endpoint, monkeypatch):
    monkeypatch.setattr(Onlooker, "_reply", lambda self, prompt: Reply("kiwi", confidence=0.99, doubt=0.001))
    endpoint.script("Felix is allergic to kiwi. [1]", "Mango, not kiwi [1]")
    memory = online()
    assert [memory.ask("What is Felix allergic to?", k=1).confidence is None for _ in range(2)] == [False, True]


@pytest.mark.parametrize("ending", ["Therefore, the answer is not mentioned.", "Not mentioned."])
def test_reasons_that_end_in_an_abstention_are_one(online, endpoint, ending):
    endpoint.default = f"The evidence is about a sink. {ending}"
    answer = online().ask(LAMP)
    assert (answer.abstained, answer.notes) == (True, [f"The model said: {endpoint.default}"])


def test_a_name_that_the_evidence_lacks_is_withheld(online, endpoint):
    endpoint.default = "Bertha [1]"
    answer = online().ask("What is the sink called?", k=1)
    assert (answer.abstained, answer.steps[-1].request) == (True, "Bertha")


LOOK = Tool("look", "See it.", {"evidence": {"type": "integer"}, "question": {"type": "string"}})


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('`look(3, "Colour?")`', [{"evidence": 3, "question": "Colour?"}]),
        ('look(question="Colour?", evidence=3) [1]', [{"evidence": 3, "question": "Colour?"}]),
        ("look(the boat)", [{"evidence": "the boat"}]),
        ('{"name": "look", "arguments": {"evidence": 3}} I will look.', [{"evidence": 3}]),
        ('{"name": "Ana", "arguments": {}}', []),
        ("print(3)", []),
        ("I would look(3) first", []),
    ],
)
def test_a_call_may_be_written_as_text(text, arguments):
    assert [call.arguments for call in with_calls(Reply(text), [LOOK]).calls] == arguments


def test_tools_and_results_are_spelt_out_for_a_model_without_calls():
    result = Result(Call("look", {"evidence": 3, "question": "Colour?"}), "Red")
    plain = in_plain_text(Prompt(["Which?"], "Answer.", tools=[LOOK], results=[result]))
    assert plain.system.endswith("look(evidence, question): See it.")
    assert plain.parts == ["Which?", 'You called look(3, "Colour?")\nResult: Red']
