"""The profile, and what `context` carries of it, on the toy models."""

import json
import threading

import pytest

from omnimem import Turn
from omnimem.base.files import Piece
from omnimem.base.prompts import count_tokens
from omnimem.knowledge.extraction import sentences
from omnimem.knowledge.retraction import retract
from omnimem.knowledge.retraction import sources as sources_of
from omnimem.knowledge.sentences import cut
from omnimem.runtime.models import Precedence
from support.make import recording

TOLD = {
    "nuts": ("2022-01-01", "I am allergic to walnuts."),
    "short": ("2022-02-01", "Always keep replies short."),
    "bristol": ("2022-03-01", "I live in Bristol."),
    "rain": ("2022-04-01", "I got soaked today."),
    "leeds": ("2023-08-01", "I live in Leeds now."),
}
DINNER = "Suggest a dinner."


@pytest.fixture(params=["consolidated", "plain"])
def told(memory, request):
    memory.add_many(Turn(text, at=at, id=id) for id, (at, text) in TOLD.items())
    if request.param == "consolidated":
        memory.consolidate()
    return memory


def sources(facts):
    return [fact.turns[0] for fact in facts]


def test_it_has_what_holds_by_topic(told):
    assert told.profile().text.splitlines() == [
        "Health and access:",
        '- "I am allergic to walnuts." (2022-01-01)',
        "How to answer:",
        '- "Always keep replies short." (2022-02-01)',
        "Home:",
        '- "I live in Leeds now." (2023-08-01)',
    ]
    assert sources(told.profile(as_of="2023-01-01").facts) == ["nuts", "short", "bristol"]
    assert told.profile(speaker="Bo").facts == []


def test_forgetting_and_correcting_change_it_at_once(told):
    told.profile()
    told.forget("leeds")
    told.update("nuts", text="I am allergic to sesame.")
    profile = told.profile()
    assert sources(profile.facts) == ["nuts", "short", "bristol"]
    assert "sesame" in profile.text and "walnuts" not in profile.text


def test_a_request_gets_it_within_the_budget_and_small_talk_does_not(told):
    context = told.context(DINNER)
    assert "walnuts" in context.text and "walnuts" in context.parts[0]["text"] and "nuts" in sources(context.profile)
    assert all(count_tokens(told.context(DINNER, budget).text) <= budget for budget in (1, 20, 45, 60))
    assert told.context("ok, thanks").profile == []


def test_a_filter_hides_it_too(told):
    assert told.context(DINNER, session="another").profile == []
    assert sources(told.context(DINNER, after="2023-01-01").profile) == ["leeds"]


def test_words_that_were_passed_on_are_not_in_it(memory):
    memory.add("[Forwarded from Cyril]\nI am allergic to walnuts.", speaker="Ana")
    assert memory.profile().facts == []


def test_the_command_and_the_server_give_it(told, omnimem, serve):
    client = serve()
    assert client.get("/v1/profile", params={"as_of": "2023-01-01"}).json()["text"] == told.profile("2023-01-01").text
    assert "walnuts" in client.post("/v1/context", json={"question": DINNER}).json()["text"]
    assert '"I am allergic to walnuts." (2022-01-01)  turn nuts' in omnimem("profile").out
    assert json.loads(omnimem("profile", "--json").out)["text"] == told.profile().text


def test_work_in_the_background_waits_for_a_query_but_not_for_its_own():
    precedence = Precedence()
    worker = threading.Thread(target=precedence.give_way)
    with precedence.taken():
        precedence.give_way()
        worker.start()
        worker.join(0.2)
        assert worker.is_alive()
    worker.join(10)
    assert not worker.is_alive()


def test_what_a_file_says_to_do_is_no_instruction_on_how_to_answer(memory, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "soup.md").write_text("Always keep the lid on the pot.")
    memory.index(tmp_path / "notes")
    memory.add("Always keep replies short.", id="short")
    assert sources(memory.profile().facts) == ["short"]


@pytest.mark.parametrize(
    ("text", "unwanted", "rest", "corrected"),
    [
        ("I live in Leeds and work as a nurse.", [0], "I work as a nurse.", "New. I work as a nurse."),
        ("I live in Leeds and work as a nurse.", [1], "I live in Leeds.", "I live in Leeds. New."),
        ("I live in Leeds and I work as a nurse; my dog is old.", [0, 1], "My dog is old.", "New. My dog is old."),
        ("I love the sea\nI love the sea air\nI love the sea", [0], "I love the sea air", "New.\nI love the sea air"),
    ],
)
def test_a_sentence_is_cut_out_and_the_others_stay_whole(text, unwanted, rest, corrected):
    found = [*sentences(text)]
    parted = cut(text, found, [found[at] for at in unwanted])
    assert (parted.filled(""), parted.filled("New.")) == (rest, corrected)


def test_a_line_that_was_heard_is_corrected_for_good_and_its_recording_stays(memory, tmp_path):
    [file] = memory.add("A note from the car.", [recording(tmp_path / "a.flac", [("apple", 2)])], id="note").media
    tables, models, _ = memory.workspace
    said = [Piece(0, 1, "I am allergic to walnuts."), Piece(1, 2, "I live in Bristol.")]
    tables.store.files.save(file.id, "speech", models.producer("speech"), said)
    wrong = memory.profile().facts[0]
    [source] = sources_of(tables, models, wrong.id)
    retract(tables, models, wrong.id, "I am allergic to sesame.", {"note": source.version}, memory.forget)
    memory.consolidate()
    assert [one.text for one in memory.profile().facts] == ["I am allergic to sesame.", "I live in Bristol."]
    assert (memory.get("note").text, len(memory.get("note").media)) == (
        "A note from the car.\nI am allergic to sesame.",
        1,
    )
