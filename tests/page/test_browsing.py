"""The timeline and the photos."""

import re
from datetime import date, timedelta

import pillow_heif
from PIL import Image
from playwright.sync_api import expect

from omnimem import Turn
from omnimem.server.consolidator import Consolidator
from omnimem.server.keys import Grant, Keys
from page.driving import DOC, KEY, MARKUP, MOVES, button, drop, go, query
from support.make import photo, recording, video

GHENT = {"latitude": 51.05, "longitude": 3.72}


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

    months = page.get_by_role("slider", name="Month")
    expect(months).to_have_attribute("aria-valuetext", "April 2024")
    months.press("ArrowDown")
    expect(page.locator(".day time").first).to_have_text("31 March 2024")
    button(page, "Filters").click()
    page.locator("[name=until]:visible").fill("2024-05-31")
    expect(page.locator(".entry .opener").first).to_have_text("West.")
    button(page, "Select").click()
    button(page, "Select 31 May 2024").click()
    button(page, "Note 3.").click()
    button(page, "Note 5.").press("Shift+Enter")
    expect(page.locator(".entry [aria-pressed=true]")).to_have_text(["West.", "Note 3.", "Note 4.", "Note 5."])
    button(page, "Select all").click()
    expect(page.get_by_text("109 memories selected")).to_be_visible()
    button(page, "Note 2.").click()
    memory.add("Arrived since.", at="2024-01-01")
    page.keyboard.press("Delete")
    button(page, "Forget 108 memories").click()
    expect(page.locator(".entry")).to_have_text(["Note 2.", "Arrived since."])
    assert len(memory) == 3

    drop(page, tmp_path / "far.png")
    expect(page.locator("[data-view=add]")).to_be_visible()
    expect(page.locator("[data-view=add]")).to_contain_text("far.png")


def test_photos_are_scrubbed_viewed_filtered_and_forgotten(memory, visit, tmp_path):
    red, blue = photo(tmp_path / "red.png", "red"), photo(tmp_path / "blue.png", "blue")
    pillow_heif.from_pillow(Image.open(blue)).save(heic := tmp_path / "blue.heic")
    film = video(tmp_path / "film.webm", [("green", 1)], codec="libvpx")
    memo = recording(tmp_path / "memo.flac", [("apple", 1)])
    turns = [Turn("", [red], at=date(2023, 12, 31) - timedelta(number)) for number in range(90)]
    memory.add_many([*turns, Turn(MARKUP, [heic, film, memo], at="2024-03-02", speaker="Ana", metadata=GHENT)])
    page = visit("/#photos", refused=[404])
    cells, viewer = page.locator(".cell[data-id]"), page.get_by_role("dialog", name="Viewer")
    expect(page.get_by_text("92 pictures")).to_be_visible()
    expect(cells.first.locator("img")).to_have_js_property("naturalWidth", 64)
    assert page.locator(".cell").count() < 40

    cells.first.press("Enter")
    expect(viewer.locator(".sharp")).to_have_js_property("naturalWidth", 64)
    expect(viewer.locator("footer")).to_contain_text(f"{MARKUP}2 March 2024 · Ghent, Flanders, Belgium · blue.heic")
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(viewer).to_contain_text("2 of 92")
    expect(viewer.locator("video")).to_have_js_property("duration", 1)
    viewer.locator(".frame").drag_to(viewer.locator(".frame"), target_position={"x": 200, "y": 200})
    expect(viewer).to_contain_text("3 of 92")
    button(viewer, "Open the memory").click()
    button(page.locator("#record"), "Forget").click()
    button(page, "Forget it").click()
    expect(viewer).to_be_hidden()
    expect(page.get_by_text("91 pictures")).to_be_visible()

    months = page.get_by_role("slider", name="Month")
    months.press("End")
    expect(page).to_have_url(re.compile(r"#photos\?month=2023-10$"))
    page.reload()
    expect(page.get_by_role("heading", name="October 2023")).to_be_in_viewport()
    box = months.bounding_box()
    page.mouse.click(box["x"] + 20, box["y"] + box["height"] * 0.55)
    expect(months).to_have_attribute("aria-valuetext", "November 2023")
    page.go_back()
    expect(months).to_have_attribute("aria-valuetext", "October 2023")

    button(page, "Select October 2023").click()
    expect(page.get_by_text("29 memories selected")).to_be_visible()
    page.evaluate("location.hash = 'photos?place=Ghent&kind=video'")  # which hides those, and so lets go of them
    expect(cells).to_have_count(1)
    cells.click(modifiers=["ControlOrMeta"])
    button(page, "Forget").click()
    expect(page.locator(".modal strong")).to_have_text("1 photo, 1 recording and the words of 1 memory")
    button(page, "Forget 1 memory").click()
    button(page, "Show everything").click()
    expect(page.get_by_text("89 pictures")).to_be_visible()
    expect(page.locator("[data-view=photos] [name=person] option")).to_have_text(["Anyone"])
    assert len(memory) == 89


def test_a_read_only_key_cannot_select(memory, visit, tmp_path):
    memory.add("Her rota.", [photo(tmp_path / "rota.png", "red")])
    page = visit(f"/#key={KEY}", keys=Keys({KEY: Grant(frozenset({"default"}), read_only=True)}))
    go(page, "Photos")
    page.locator(".cell[data-id]").click(modifiers=["Shift"])
    expect(page.get_by_role("dialog", name="Viewer")).to_contain_text("Her rota.")
    page.keyboard.press("Escape")
    expect(page.locator(".cell")).to_be_focused()
    expect(page.get_by_role("button", name="Select").or_(page.locator(".tick"))).to_have_count(0)
