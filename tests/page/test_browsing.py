"""The timeline and the photos."""

import re
from datetime import date, timedelta

from playwright.sync_api import expect

from omnimem import Turn
from omnimem.server.consolidator import Consolidator
from page.driving import DOC, MOVES, button, go, query
from support.make import photo


def test_as_of_reaches_every_view_and_days_are_the_records_own(memory, visit, monkeypatch):
    monkeypatch.setattr(Consolidator, "touch", lambda self, namespace: None)  # the test consolidates in its place
    memory.add_many(MOVES)
    memory.consolidate()
    page = visit(re.search(r"http://127.0.0.1:8765(\S+)", DOC.read_text())[1], consolidating=True)
    expect(page.locator(".statement")).to_have_text(["I live in Bristol."])
    go(page, "Timeline")
    button(page, "Now").click()
    expect(page.locator(".day time")).to_have_text(["1 August 2023", "10 January 2022"])
    expect(page.locator(".entry .meta")).to_have_text(["07:30"])

    page.get_by_label("As of").fill("2023-07-31")
    expect(page.locator(".entry")).to_have_text(["I live in Bristol."])
    go(page, "Ask")
    with page.expect_request("**/v1/ask/stream?*") as asked:
        query(page, "Where do I live?", "Ask")
    assert asked.value.post_data_json["as_of"] == "2023-07-31"
    expect(page.locator(".answer")).to_contain_text("31 July 2023")

    go(page, "Facts")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.get_by_label("As of")).to_have_value("2023-08-01")
    expect(page.locator(".statement")).to_have_text(["I live in Leeds now."])
    page.locator(".facts summary").click()
    expect(page.locator(".versions .meta")).to_have_text(["10 January 2022 until 1 August 2023", "Since 1 August 2023"])
    button(page, "I live in Bristol.").click()
    expect(page.locator("#record .reasons")).to_contain_text("replaces it")
    page.keyboard.press("Escape")

    go(page, "Timeline")
    expect(page.locator(".entry")).to_have_count(2)  # a day covers its morning

    go(page, "Add")
    expect(page.get_by_text("This is the past")).to_be_visible()
    page.get_by_label("Words", exact=True).fill("I live in York now.")
    button(page, "Remember").click()
    expect(page.locator("#sending")).to_contain_text("The other views end at 1 August 2023")
    button(page, "Now").click()
    go(page, "Facts")
    expect(page.locator("#fact-work")).to_have_text("Reading 1 memory for facts…")
    memory.consolidate()
    expect(page.locator(".statement")).to_have_text(["I live in York now."])


def test_the_timeline_holds_one_page_and_fetches_thumbnails_when_they_come_near(memory, visit, tmp_path):
    turns = [Turn(f"Note {number}.", at=date(2024, 6, 1) - timedelta(number)) for number in range(110)]
    turns[49] = Turn("Far down.", [photo(tmp_path / "far.png", "red")], at=turns[49].at)
    turns[:2] = [Turn("East.", at="2024-06-01T00:30+09:00"), Turn("West.", at="2024-05-31T23:30-07:00")]
    memory.add_many(turns)
    page = visit("/#timeline", width=375)
    expect(page.locator(".entry")).to_have_count(50)
    assert page.locator(".day time").all_inner_texts()[:3] == ["1 June 2024", "31 May 2024", "30 May 2024"]
    assert page.evaluate("performance.getEntries().every((one) => !one.name.includes('/picture'))")
    page.locator(".entry img").scroll_into_view_if_needed()
    expect(page.locator(".entry img")).to_have_js_property("naturalWidth", 64)

    button(page, "Older").click()
    expect(page.locator(".entry").first).to_have_text("Note 50.")
    button(page, "Older").click()
    expect(page.locator(".entry")).to_have_count(10)
    expect(button(page, "Older")).to_be_disabled()
    page.go_back()
    expect(page.locator(".entry").first).to_have_text("Note 50.")
