"""Transcripts and voices, the profile, and the pages of people and places."""

import re

import pytest
from playwright.sync_api import expect

from omnimem import Turn
from omnimem.server.keys import Grant, Keys
from page.driving import KEY, MARKUP, MOVES, button, drop, go, query
from support.make import photo, recording

GHENT = {"latitude": 51.05, "longitude": 3.72}


@pytest.fixture
def memory(open_memory):
    return open_memory(speakers={"enabled": True})


def second(player):
    return player.evaluate("player => player.currentTime")


def voices(memory, id):
    return {said.speaker for said in memory.get(id).media[0].utterances}


def test_a_sound_is_found_and_a_transcript_follows_its_player_and_names_voices(memory, visit, tmp_path):
    talk = [part for word in ["apple", "banana"] * 6 for part in ((word, 1.5), (None, 0.5))]
    sounds = {"talk": talk, "note": [("banana", 3)], "garden": [("hum", 10), ("whistle", 5)]}
    memory.add_many(Turn(f"A {id}.", [recording(tmp_path / f"{id}.flac", one)], id=id) for id, one in sounds.items())
    page = visit()
    best, example = page.locator(".hit").first, recording(tmp_path / "example.flac", [("whistle", 2)])
    for search in (lambda: query(page, "whistle", "Search"), lambda: drop(page, example)):
        search()
        expect(best).to_contain_text("A garden.")
        expect(best.locator("audio")).to_have_js_property("readyState", 4)
        assert 7.5 <= second(best.locator("audio")) < 15
        page.go_back()
        expect(best).to_have_count(0)

    button(page, "A talk.").click()
    player, lines, current = (page.locator(f"#record {one}") for one in ("audio", ".line", ".line[aria-current]"))
    expect(lines).to_have_count(12)
    lines.first.press("End")
    page.keyboard.press("Enter")
    expect(current).to_have_text("0:22Voice 2 banana")
    player.evaluate("player => { player.pause(); player.currentTime = 3.7; }")
    expect(current).to_have_text("0:02Voice 2 banana")
    expect(current).to_be_in_viewport()
    page.locator(".lines ol").evaluate("list => list.scrollTo(0, 9999)")
    expect(back := button(page, "Back to the current line")).to_be_visible()
    player.evaluate("player => player.play()")
    expect(current).not_to_contain_text("0:02")
    player.evaluate("player => player.pause()")
    expect(current).not_to_be_in_viewport()
    back.click()
    expect(current).to_be_in_viewport()

    for verb, name, is_here, expected in [
        ("Name Voice 2", "Marta", False, "Marta"),
        ("Rename Marta", "", True, "Voice"),
    ]:
        button(page, verb).click()
        page.get_by_label("Who is this?").fill(name)
        page.get_by_label("Only in this memory" if is_here else "In every recording").check()
        button(page, "Save").click()
        expect(lines.nth(1)).to_contain_text(expected)
    assert voices(memory, "note") == {"Marta"} and "Marta" not in voices(memory, "talk")

    page.get_by_role("link", name="Voice 1").click()
    page.get_by_label("Hear Voice 1").evaluate("player => player.play()")
    button(page, "Name Voice 1").click()
    page.keyboard.type("Ben\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("Ben")
    expect(page.locator(".quotes .opener")).to_have_text(["apple"])
    assert "Ben" in voices(memory, "talk")
    go(page, "People")
    expect(page.get_by_role("heading", level=1)).to_have_text("People and places")


def test_a_line_of_the_profile_is_changed_wherever_it_was_said_and_nothing_else_is(memory, visit, tmp_path):
    nuts = "I am allergic to walnuts."
    memory.add_many(
        [
            *MOVES,
            Turn(nuts, at="2021-01-01", id="alone"),
            Turn(f"The kiln was cold today. {nuts} I love old jazz records.", at="2021-02-01", id="among"),
            Turn(nuts, [photo(tmp_path / "cake.png", "red")], at="2021-03-01", id="photo"),
            Turn(nuts, at="2021-04-01", speaker="Bo", id="bo"),
        ]
    )
    page = visit("/#profile", refused=[409], width=360)
    lines, dialog = page.locator(".profile .statement"), page.locator(".modal")
    button(page, "1 August 2023").press("Enter")
    expect(page.locator("#record .text")).to_have_text("I live in Leeds now.")
    page.keyboard.press("Escape")

    button(page, f"Remove: {nuts}").first.click()
    for words in ("Said in 3 memories", "so it is forgotten", "Its files stay", "cold today. I love old jazz"):
        expect(dialog).to_contain_text(words)
    memory.update("among", session="shed")
    button(page, "Remove it").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Nothing was changed")
    expect(dialog).to_contain_text("Said in 3 memories")
    button(page, "Remove it").click()
    expect(lines).to_have_text(["I live in Leeds now.", "I love old jazz records."])
    assert memory.get("alone") is None and memory.get("photo").media and memory.get("bo").text == nuts
    assert memory.get("among").text == "The kiln was cold today. I love old jazz records."

    button(page, "Correct: I love old jazz records.").click()
    expect(dialog.locator("textarea")).to_have_value("I love old jazz records.")
    dialog.locator("textarea").fill("I love old folk songs")
    button(page, "Save").click()
    expect(lines.last).to_have_text("I love old folk songs.")
    button(page, "Remove: I live in Leeds now.").click()
    expect(dialog.get_by_role("group", name="Said before that")).to_contain_text("Bristol")
    button(page, "Remove it").click()
    expect(page.get_by_text("New here: “I live in Bristol.”")).to_be_visible()
    memory.consolidate()
    assert {one.turns[0] for one in memory.profile().facts} == {"bristol", "among", "bo"}

    page.get_by_label("Whose").select_option("Bo")
    page.reload()
    expect(lines).to_have_text(["Bo is allergic to walnuts."])
    go(page, "Profile")
    expect(lines).to_have_count(2)
    for left in (1, 0):  # the last of which leaves Bo's profile the only one
        page.get_by_role("button", name="Remove: I l").first.click()
        expect(dialog).to_contain_text("Said in 1 memory")
        button(page, "Remove it").click()
        expect(page.get_by_text("Removed from 1 memory")).to_be_visible()
        expect(lines).to_have_count(left)
    expect(page.get_by_role("heading", level=1)).to_have_text("What it knows about me")


def test_people_and_places_have_pages_that_honour_the_day_and_a_read_only_key(memory, visit, tmp_path):
    days = ["2023-05-01", "2023-05-02", "2024-07-09"]
    memory.add_many(
        [
            *(Turn("", [photo(tmp_path / f"{at}.png", "red", int(at[-1]))], at, metadata=GHENT) for at in days),
            Turn("My sister Maya Chen lives in Ghent.", at="2023-01-01", speaker=MARKUP),
            Turn("I cooked with Maya today.", [photo(tmp_path / "pan.png", "blue")], at="2024-02-01"),
            Turn("", [recording(tmp_path / "note.flac", [("banana", 3)])], at="2024-03-01"),
        ]
    )
    memory.consolidate()
    memory.add("Has Maya Chen rung?", at="2024-08-01")
    reader = Keys({KEY: Grant(frozenset({"default"}), read_only=True)})
    page = visit(f"/#key={KEY}", width=360, color_scheme="dark", keys=reader)
    view, title = page.locator("[data-view=people]"), page.get_by_role("heading", level=1)

    def check(*headings):
        expect(view.locator("h2.label:visible")).to_have_text(list(headings))
        assert page.locator("b, [onerror], [data-writes]:visible").count() == 0
        assert page.evaluate(
            "[...document.querySelectorAll('html, nav a')].every((e) => e.scrollWidth <= e.clientWidth)"
        )

    go(page, "People")
    check("People · 2", "Voices without a name · 1", "Places · 1")
    page.get_by_label("Find a name").fill("maya")
    check("People · 1")
    view.get_by_role("link", name="Maya Chen").press("Enter")
    expect(title).to_be_focused()
    check("What is known", "Photos · 1", "Mentioned in · 3")
    view.locator(".quotes .opener").first.click()
    page.locator("#record").get_by_role("link", name="Ghent").click()
    check("Visits · 2", "Photos · 3", "What is known", "Mentioned in · 1")
    expect(view.locator(".visits .opener")).to_have_text(["9 July 2024", re.compile(r"^1\W+2 May 2023")])
    page.get_by_label("As of").fill("2023-05-01")
    check("Visits · 1", "Photos · 1", "What is known", "Mentioned in · 1")
    go(page, "People and places")
    check("People · 2", "Places · 1")
    view.get_by_role("link", name="bold").click()
    expect(title).to_have_text(MARKUP)
    go(page, "Their profile")
    expect(page.locator(".profile li")).to_contain_text("lives in Ghent")
    check()
