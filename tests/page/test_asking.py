"""Questions, searches and their evidence."""

import re
import time

import pytest
from playwright.sync_api import expect

from omnimem import Turn
from page.driving import button, drop, press, query
from support.make import photo, recording, video
from support.make_documents import pdf
from support.mock_endpoint import Response, calls, chunk, failure


def test_evidence_is_shown_and_players_open_at_the_matching_second(memory, visit, tmp_path):
    memory.add_many(
        [
            Turn("The kite at the beach.", [photo(tmp_path / "kite.png", "red")]),
            Turn("A film.", [video(tmp_path / "film.mp4", [("green", 6), ("blue", 4)])]),
            Turn("A message.", [recording(tmp_path / "message.flac", [(None, 7), ("banana", 2)])]),
            Turn("An old film.", [video(tmp_path / "old.avi", [("white", 3), ("yellow", 2)], codec="mpeg4")]),
        ]
    )
    page = visit()
    best = page.locator(".hit").first

    query(page, "What colour was the kite at the beach?", "Ask")
    expect(page.locator(".answer p")).to_contain_text("red")
    expect(best.locator("img")).to_have_js_property("naturalWidth", 64)

    for words, kind in [("blue", "video"), ("banana", "audio")]:
        start = memory.search(words)[0].matches[0].start
        assert start > 5
        query(page, words, "Search")
        expect(best.locator(kind)).to_have_js_property("readyState", 4)
        assert best.locator(kind).evaluate("player => player.currentTime") == pytest.approx(start, abs=0.01)
    best.locator(".moments button").first.click()
    expect(best.locator("audio")).to_have_js_property("played.length", 1)

    button(page, "A message.").click()
    page.reload()
    expect(page.locator("#record audio")).to_have_js_property("readyState", 4)
    assert page.locator("#record audio").evaluate("player => player.currentTime") == pytest.approx(start, abs=0.01)
    page.go_back()
    expect(page.locator("#record")).to_be_hidden()
    expect(best).to_contain_text("A message.")
    page.go_back()
    expect(page.get_by_label("Question or search words")).to_have_value("blue")
    expect(best).to_contain_text("A film.")

    query(page, "yellow", "Search")
    expect(best).to_contain_text("This browser cannot play old.avi")
    expect(best.locator("img")).to_have_attribute("src", re.compile("second=3"))

    drop(page, photo(tmp_path / "example.png", "red", shade=1))
    expect(best).to_contain_text("The kite at the beach.")
    expect(button(page, "Remove example.png")).to_be_visible()
    with page.expect_request("**/v1/ask/stream?*") as asked:
        query(page, "Where was this?", "Ask")
    assert [one["name"] for one in asked.value.post_data_json["media"]] == ["example.png"]
    expect(page.get_by_text("Steps taken")).to_be_visible()
    expect(best).to_contain_text("The kite at the beach.")
    page.reload()
    expect(page.get_by_text("This was about a file")).to_be_visible()
    assert len(memory) == 4


class TestWithAChatEndpoint:
    @pytest.fixture
    def memory(self, open_memory, endpoint):
        return open_memory(chat={"backend": "openai", "model": "any", "base_url": endpoint.url})

    def test_a_conversation_streams_fails_stops_and_goes_on(self, memory, visit, endpoint):
        def endless():
            for _ in range(2000):
                yield chunk(content="a")
                time.sleep(0.02)

        said = ["Any news?", "The brass lamp from Ghent cost 40 euros.", "A bargain!"]
        memory.add_many([Turn(text, at=f"2024-01-01T10:0{at}", session="chat") for at, text in enumerate(said)])
        memory.add("Elsewhere.", at="2024-01-01T10:01:30", session="other")
        endpoint.script(failure(403, "No entry"), calls(("search", {"words": "brass"})), Response(endless()))
        page = visit()
        query(page, "What did the brass lamp cost?", "Ask")
        expect(page.get_by_role("alert")).to_contain_text("No entry")
        press(page, button(page, "Try again"))
        expect(page.locator(".steps")).to_contain_text("Searched · brass")
        expect(page.locator(".hit").first).to_contain_text("40 euros")
        press(page, button(page, "Stop"))
        expect(page.get_by_text("Stopped.")).to_be_visible()
        assert endpoint.left_early.wait(10) and len(endpoint.requests) == 3

        endpoint.script("40 euros", "Not mentioned.")
        press(page, button(page, "Ask again"))
        expect(page.locator(".answer p")).to_have_text("40 euros")
        expect(page.locator(".trust")).to_contain_text(re.compile("right|Not checked"))
        cited = page.locator(".hit").count()
        press(page, button(page, "Right"))
        press(page, button(page, "Undo"))
        press(page, button(page, "Wrong"))
        expect(page.get_by_text("Marked wrong.")).to_be_focused()
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # which ends the wait for an Undo
        expect(button(page, "Undo")).to_have_count(0)
        deadline = time.monotonic() + 20
        while len(memory.workspace.tables.usage.feedback(9)) < cited and time.monotonic() < deadline:
            page.wait_for_timeout(50)
        assert [useful for useful, _ in memory.workspace.tables.usage.feedback(9)] == [False] * cited
        page.locator(".hit .opener").first.click()
        expect(page.locator(".thread li > :last-child")).to_have_text(said)
        expect(page.locator(".thread [aria-current]")).to_contain_text("40 euros")
        page.keyboard.press("Escape")

        query(page, "Who sold it?", "Ask")
        expect(page.locator(".answer p").first).to_have_text("Not mentioned.")
        expect(page.get_by_text("The nearest memories")).to_be_visible()
        expect(page.locator(".earlier .statement")).to_have_text("40 euros")
        assert "What did the brass lamp cost?" in endpoint.requests[-1].text
        page.go_back()
        expect(page.locator(".answer p")).to_have_text("40 euros")
        assert len(endpoint.requests) == 5
        button(page, "New conversation").click()
        query(page, "What did the brass lamp cost?", "Ask")
        expect(page.get_by_text("Steps taken")).to_be_visible()
        assert len(endpoint.requests) == 6 and "Just now" not in endpoint.requests[-1].text


def test_a_document_opens_at_the_matching_page(memory, visit, tmp_path):
    memory.add("", [pdf(tmp_path / "a.pdf", [["Cover"], ["Boiler pressure"]]), b"Item,Price\nKettle,30\n"])
    page = visit()
    query(page, "boiler pressure", "Search")
    expect(page.locator(".hit img")).to_have_attribute("src", re.compile("page=2"))
    page.get_by_role("button", name="Page 2").click()
    expect(page.locator(".hit img")).to_have_js_property("naturalHeight", 1024)
    query(page, "kettle", "Search")
    expect(page.locator(".hit .moments")).to_contain_text("Page 1Item: Kettle; Price: 30")
