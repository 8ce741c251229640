"""One memory, opened."""

import re

from playwright.sync_api import expect

from omnimem import Attachment, Turn
from page.driving import MARKUP, MOVES, button, go, press, query
from support.make import photo


def test_pin_correct_and_forget_by_keyboard_alone(memory, visit):
    memory.add_many([Turn("The kiln is cold.", at="2024-03-02T07:30:15+02:00", id="a/b?c&d"), MOVES[0]])
    before = memory.get("a/b?c&d")
    page = visit("/#timeline")
    expect(page.locator(".entry")).to_have_count(2)
    page.keyboard.type("/kiln")
    press(page, button(page, "Search"))
    press(page, button(page, "The kiln is cold."))

    press(page, button(page, "Pin"))
    expect(button(page, "Pinned")).to_be_focused()
    assert memory.retention(before.id).pinned

    press(page, button(page, "Correct"))
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("The kiln is hot.")
    press(page, button(page, "Save"))
    expect(page.locator("#record .versions")).to_contain_text("The kiln is cold.")
    expect(page.locator("#record .versions")).to_contain_text(re.compile(r"Changed on (?!2 March 2024).*Dated 2 March"))
    assert (memory.get(before.id).text, memory.get(before.id).at) == ("The kiln is hot.", before.at)
    expect(page.locator(".hit").first).to_contain_text("The kiln is hot.")
    page.keyboard.press("Escape")
    expect(button(page, "The kiln is hot.")).to_be_focused()

    page.keyboard.press("Enter")
    press(page, button(page, "Forget"))
    page.keyboard.press("Enter")  # on Cancel
    expect(page.locator(".modal")).to_have_count(0)
    press(page, button(page, "Forget"))
    page.go_back()  # which takes the question away with its memory
    expect(page.locator("dialog[open]")).to_have_count(0)
    assert len(memory) == 2
    page.go_forward()
    press(page, button(page, "Forget"))
    press(page, button(page, "Forget it"))
    expect(page.locator("#record")).to_be_hidden()
    expect(page.locator("#results")).not_to_contain_text("kiln")
    assert memory.get(before.id) is None


def test_a_correction_is_checked_and_neither_it_nor_another_is_lost(memory, visit):
    memory.add("The kiln is cold.", at="2024-03-02T07:30", id="kiln")
    page = visit(refused=[400, 409])
    button(page, "The kiln is cold.").click()
    button(page, "Correct").click()
    words, time = page.locator(".modal textarea"), page.locator(".modal [type=datetime-local]")
    for text, at, cause in [(" ", "2024", "nothing would be left"), ("The kiln is hot.", "0025", "The year 25")]:
        words.fill(text)
        time.fill(f"{at}-03-02T07:30")
        time.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(cause)
    time.fill("2024-03-02T07:30")
    page.keyboard.press("Escape")
    expect(button(page, "Discard")).to_be_visible()
    page.keyboard.press("Enter")  # on Cancel
    expect(button(page, "Discard")).to_have_count(0)

    memory.update("kiln", text="The kiln is warm.")
    time.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    expect(page.locator(".modal blockquote")).to_have_text(memory.get("kiln").text)
    time.press("Enter")
    expect(page.locator("#record .text")).to_have_text("The kiln is hot.")
    assert [one.text.split()[-1] for one in memory.history("kiln")] == ["cold.", "warm.", "hot."]

    button(page, "Correct").click()
    words.fill("Never mind.")
    page.keyboard.press("Escape")
    button(page, "Discard").click()
    expect(page.locator(".modal")).to_have_count(0)


def test_what_is_forgotten_elsewhere_is_gone_on_coming_back_to_the_view_or_the_tab(memory, visit, tmp_path):
    for name in ("kite", "passport", "rota"):
        memory.add(f"Her {name}.", [photo(tmp_path / f"{name}.png", "red", len(name))], id=name)
    page = visit(refused=[404])
    expect(tiles := page.locator("#results .opener")).to_have_count(3)
    for picture in page.locator("#results img").all():
        expect(picture).not_to_have_js_property("naturalWidth", 0)
    go(page, "Facts")
    memory.forget("passport")
    go(page, "Ask")
    expect(tiles).to_have_text(["Her rota.", "Her kite."])

    button(page, "Her rota.").click()
    expect(page.locator("#record .text")).to_have_text("Her rota.")
    memory.forget("rota")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(tiles).to_have_text(["Her kite."])
    expect(page.locator("body")).not_to_contain_text("rota")


def test_stored_markup_stays_text_and_fits_a_dark_phone(memory, visit, tmp_path):
    own = memory.for_namespace(MARKUP)
    picture = Attachment(photo(tmp_path / "red.png", "red").read_bytes(), MARKUP, "<b onclick=x>.png")
    words = f"I live in {MARKUP} {'w' * 200}."
    own.add(words, [picture], speaker=MARKUP, session=MARKUP, metadata={MARKUP: [MARKUP]}, id=MARKUP)
    own.consolidate()
    page = visit(width=360, color_scheme="dark")
    page.select_option("#namespace", MARKUP)

    def check(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("body script, b, [onerror], [onclick]").count() == 0
        assert page.evaluate("window.ran") is None
        assert page.evaluate(
            "[...document.querySelectorAll('html, dialog[open]')].every((one) => one.scrollWidth <= one.clientWidth)"
        )

    check(".tile")
    query(page, "live red", "Search")
    check(".hit")
    query(page, words, "Ask")
    check(".question")
    go(page, "Facts")
    page.locator(".facts summary").first.click()
    check(".versions")
    go(page, "Timeline")
    check(".entry")
    page.locator(".entry .opener").click()
    check("#record figure")
    button(page, "Forget").click()
    check("blockquote")
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 21, 19)")
