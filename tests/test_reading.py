"""Confidence, counting, follow-ups and files shown with a question. A scripted server stands in for the models."""

import asyncio
import json
from datetime import date
from pathlib import Path

import pytest

from omnimem import Answer, InputError, MediaError, Turn
from omnimem.adapters.asynchronous import AsyncMemory
from omnimem.answer.chat.arithmetic import calculate
from omnimem.answer.embedded.choices import options_of
from omnimem_eval.benchmarks import outside
from omnimem_eval.metrics import shares
from omnimem_eval.types import Outcome
from support.make import photo, toy

HOUSEHOLD = Path(__file__).parent / "data" / "household"
COLOURS = {"kettle": "blue", "sofa": "green"}
LAMP = [{"role": "user", "content": "Where is the brass lamp from?"}, {"role": "assistant", "content": "Ghent."}]


@pytest.fixture
def with_model(open_memory, endpoint, tmp_path):
    def opened(role, **changes):
        memory = open_memory(**{role: {"backend": "openai", "model": "any", "base_url": endpoint.url}}, **changes)
        memory.add("The brass lamp from Ghent cost 40 euros", [photo(tmp_path / "lamp.png", "red")], at="2024-01-01")
        memory.add("The sink cost 14 euros", at="2024-02-01", id="sink")
        memory.add("I am allergic to kiwi", at="2024-03-01", speaker="Felix", id="kiwi")
        return memory

    return opened


def test_an_answer_below_the_threshold_is_withheld(with_model, endpoint):
    endpoint.default = "kiwi"
    given = with_model("reader").ask("What is Felix allergic to?")
    assert (given.text, [hit.record.id for hit in given.evidence]) == ("kiwi", ["kiwi"])
    assert "Felix is allergic to kiwi" in endpoint.requests[0].text
    withheld = with_model("reader", answer={"min_confidence": given.confidence + 0.01}).ask(
        "What is Felix allergic to?"
    )
    assert (withheld.text, withheld.evidence, withheld.nearest[0].record.id) == ("Not mentioned.", [], "kiwi")
    assert (withheld.steps[-1].action, withheld.steps[-1].request) == ("check", "kiwi")


def test_words_are_not_overridden_by_their_picture(with_model, endpoint, models):
    endpoint.default = "brass"
    assert with_model("reader", answer={"min_confidence": 0}).ask("Which metal is the lamp from Ghent?").text == "brass"
    assert models.batches["prompts"] == []


def test_a_picture_gives_no_name(memory, tmp_path):
    memory.add("Our kitten", [photo(tmp_path / "a.png", "black")])
    assert memory.ask("What colour is our kitten?").text == "Something black"
    assert memory.ask("What is our kitten called?").abstained


def reads(*answers):
    """A reader that gives the first of these that its passage has."""
    return lambda request: next((one for one in answers if one in request.text.rpartition("\n\n")[0]), "unanswerable")


def test_a_later_value_replaces_an_earlier_one(with_model, endpoint):
    memory = with_model("reader")
    memory.add_many([Turn("Gym membership: 35 euros", at="2024-04-01"), Turn("Membership up to 42", at="2024-05-01")])
    endpoint.default = reads("35 euros", "42")
    assert memory.ask("How much is the gym membership?").text == "42"


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What did the lamp and the sink cost altogether?", "54 euros"),
        ("What was the average cost of the lamp and the sink?", "27 euros"),
        ("How much more did the lamp cost than the sink?", "26 euros"),
    ],
)
def test_arithmetic_is_done_on_what_each_turn_says(with_model, endpoint, question, expected):
    endpoint.default = reads("14 euros", "40 euros")
    answer = with_model("reader").ask(question)
    assert (answer.text, len(answer.evidence), answer.steps[-2].action) == (expected, 2, "calculate")


def test_only_what_was_said_of_the_period_asked_about_counts(with_model, endpoint):
    memory = with_model("reader")
    memory.add_many([Turn("I weigh 82 kg", at="2024-03-22"), Turn("I weigh 76 kg", at="2024-09-14")])
    endpoint.default = reads("76 kg", "82 kg")
    assert memory.ask("How much did I weigh in March?", now="2024-12-01").text == "82 kg"


@pytest.mark.parametrize(
    ("said", "asked", "read", "expected"),
    [
        ("Cello lessons moved to Friday", "What day are the cello lessons?", "Friday", "Friday"),
        ("Passed the cello exam today", "wen cello exam passed", "today", "16 November 2024"),
    ],
)
def test_a_relative_day_is_resolved_and_a_weekly_one_is_not(with_model, endpoint, said, asked, read, expected):
    memory = with_model("reader", answer={"min_confidence": 0})
    memory.add(said, at="2024-11-16")
    endpoint.default = read
    assert memory.ask(asked).text == expected


def test_the_reader_is_given_only_the_end_of_a_long_question(with_model, endpoint):
    endpoint.default = "kiwi"
    with_model("reader").ask("Felix is allergic, I hear. " * 400 + "What is Felix allergic to?")
    assert max(len(request.text) for request in endpoint.requests) < 1000


def test_unlike_currencies_are_not_added(with_model, endpoint):
    memory = with_model("reader")
    memory.add("The rug cost $30", at="2024-04-01")
    endpoint.default = reads("14 euros", "$30")
    assert "calculate" not in [step.action for step in memory.ask("What did the rug and the sink cost in total?").steps]


def test_things_are_counted_once_each_and_within_the_time_asked(with_model, endpoint):
    memory = with_model("reader")
    seen = {"2023-05-01": "Tate", "2024-04-01": "Louvre", "2024-05-01": "Prado", "2024-06-01": "Prado"}
    memory.add_many(Turn(f"Of all museums I visited, the {name} today", at=at) for at, name in seen.items())
    memory.add("Museums you could have visited: the Uffizi", speaker="assistant", at="2024-06-02")
    endpoint.default = reads("Tate", "Louvre", "Prado", "Uffizi")
    assert memory.ask("How many museums have I visited in 2024?").text == "2: Louvre, Prado"
    assert memory.ask("What is the order of the museums I visited?").text == "Tate, Louvre, Prado"


def test_a_reply_comes_with_the_question_that_it_answers(memory):
    said = [("Ana", "Who made the anglepoise lamp?"), ("Bo", "Carwardine did."), ("Ana", "The lamp is dusty. " * 30)]
    memory.add_many(Turn(text, speaker=speaker, at="2024-01-01") for speaker, text in said)
    assert "Carwardine" in memory.context("Who made the anglepoise lamp?", max_tokens=60).text


def test_a_personal_question_recalls_the_askers_own_words_first(memory):
    memory.add("My bicycle is green", speaker="user", at="2024-01-01", id="own")
    memory.add("My bicycle is green", speaker="assistant", at="2024-01-02")
    assert memory.recall("What colour is my bicycle?")[0].record.id == "own"
    assert memory.recall("What colour is the bicycle?")[0].record.id != "own"


def test_a_file_is_named(open_memory, tmp_path):
    memory = open_memory(answer={"min_confidence": 0})
    memory.add_many(Turn(media=[photo(tmp_path / f"{n}.png", one)]) for n, one in enumerate(["red", "blue", "green"]))
    assert memory.ask("Which photo is blue?").text == "1.png"


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Which?\nA. a vase\nB. a mug\nGive the letter.", {"A": "a vase", "B": "a mug"}),
        ("Which? (a) red, (b) blue?", {"A": "red", "B": "blue"}),
        ("Did I take vitamin A. Or not?", {}),
        ("Was plan B. Better than plan A. Then?", {}),
    ],
)
def test_options_are_found(question, expected):
    assert options_of(question)[1] == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("3 * $1,012.50", "3037.5"),
        ("today - 2024-03-02", "21 days (3 weeks)"),
        ("2024-01-31 + 1 month", "2024-02-29 (Thursday)"),
        *((bad, "That cannot") for bad in ("1 / 0", "2 ** 99", "__import__('os')", "2024-13-01", "1+" * 500)),
    ],
)
def test_arithmetic(expression, expected):
    assert calculate(expression, date(2024, 3, 23)).startswith(expected)


def test_a_follow_up_goes_on_from_its_history_and_a_new_subject_does_not(with_model):
    memory = with_model("chat")
    assert "lamp" in memory.context("And what did it cost?", history=LAMP).hits[0].record.text
    assert memory.context("What did the sink cost?", history=LAMP).hits[0].record.id == "sink"
    with pytest.raises(InputError, match="list of messages"):
        memory.ask("And then?", history=["lamp"])


def test_a_question_may_be_about_a_file(with_model, endpoint, tmp_path):
    memory = with_model("chat")
    endpoint.default = "40 euros [1]"
    answer = memory.ask("What did this cost?", media=[photo(tmp_path / "shown.png", "red", shade=3)])
    assert ("lamp" in answer.evidence[0].record.text, len(endpoint.requests[0].images), len(memory)) == (True, 2, 3)
    assert memory.ask("What did this cost?", media=[photo(tmp_path / "other.png", "green")]).abstained
    with pytest.raises(MediaError, match=r"missing\.png"):
        memory.ask("What did this cost?", media=[tmp_path / "missing.png"])


def test_every_interface_takes_history_and_media_and_streams(memory, serve, omnimem, tmp_path):
    memory.add_many(Turn(f"The {word}", [photo(tmp_path / f"{word}.png", one)]) for word, one in COLOURS.items())
    history, shown = [{"role": "user", "content": "The kettle?"}], photo(tmp_path / "shown.png", "green", shade=2)
    assert omnimem("ask", "Its colour?", "--history", json.dumps(history)).out.startswith("Something blue")
    client = serve()
    assert (
        json.loads(omnimem("ask", "Its colour?", "--media", shown, "--json").out)["nearest"][0]["record"]["text"]
        == "The sofa"
    )
    reply = client.post("/v1/ask/stream", json={"question": "Its colour?", "history": history})
    first, *_, last = map(json.loads, reply.text.splitlines())
    assert (first["step"]["action"], last["answer"]["text"]) == ("recall", "Something blue")
    assert client.post("/v1/ask/stream", json={"question": " "}).status_code == 400

    async def events():
        async with AsyncMemory(memory.path, config=toy()) as opened:
            return [event async for event in opened.ask_stream("Its colour?", history=history)]

    assert [isinstance(event, Answer) for event in asyncio.run(events())][-2:] == [False, True]


def test_the_outside_layout_is_scored_as_right_wrong_or_abstained():
    [case] = outside.cases(HOUSEHOLD, [], scorable=True)
    stored, absent = case.questions[0], next(one for one in case.questions if one.type == outside.UNANSWERABLE)

    def verdict(question, text):
        found = shares(outside.score(case, question, Outcome("", question.id, None, [], text), 10), text)
        return max(found, key=found.get)

    assert [verdict(stored, text) for text in ("At the library", "A bank", "Not mentioned.")] == [
        "right",
        "wrong",
        "abstained",
    ]
    assert [verdict(absent, text) for text in ("Not mentioned.", "Tom")] == ["right", "wrong"]
