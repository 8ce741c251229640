"""The web page in real Chromium, against a real server with the toy models."""

import base64
import json
import re
import time
from datetime import date, timedelta
from pathlib import Path

import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect

from omnimem import Attachment, Turn
from omnimem.server.consolidator import Consolidator
from omnimem.server.keys import Grant, Keys
from omnimem.server.sources import Allowed
from support.make import photo, recording, video
from support.make_documents import pdf
from support.mock_endpoint import Response, calls, chunk, failure

MOVES = [
    Turn("I live in Bristol.", at="2022-01-10", id="bristol"),
    Turn("I live in Leeds now.", at="2023-08-01T07:30", id="leeds"),
]
MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>bold</b>'
DOC = Path(__file__).parents[1] / "docs" / "server.md"
KEY = "a-long-enough-key-for-ana"

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since opening it is slow. Its clock is 15 hours or more behind the store's."""
    return browser.new_page(timezone_id="America/Los_Angeles", reduced_motion="reduce")


@pytest.fixture
def visit(tab, serve, memory):
    """Opens a new server's page, by its link unless it has `keys`. It may log no error but for what is `refused`."""
    faults, expected = [], []

    def logged(message):
        if message.type == "error" and not any(f"status of {one}" in message.text for one in expected):
            faults.append((message.text, message.location["url"]))

    def raised(error):
        faults.append(error)

    def open_page(path="/", refused=(), width=900, color_scheme="light", **settings):
        expected.extend(refused)
        tab.set_viewport_size({"width": width, "height": 600})
        tab.emulate_media(color_scheme=color_scheme)
        serve(**settings)
        announced, (address, _, view) = json.loads((memory.path / "server.json").read_text()), path.partition("#")
        tab.goto(announced["url"] + (path if "keys" in settings else f"{address}#key={announced['key']}"))
        if view and "keys" not in settings:
            go(tab, view.title())
        return tab

    tab.on("console", logged)
    tab.on("pageerror", raised)
    yield open_page
    tab.remove_listener("console", logged)
    tab.remove_listener("pageerror", raised)
    tab.goto("about:blank")
    assert faults == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def go(page, view):
    page.get_by_role("link", name=view, exact=True).click()


def query(page, words, verb):
    page.get_by_label("Question or search words").fill(words)
    button(page, verb).click()


def drop(page, path):
    transfer = page.evaluate_handle(
        """([name, data]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(atob(data), (one) => one.charCodeAt(0))], name));
            return transfer;
        }""",
        [path.name, base64.b64encode(path.read_bytes()).decode()],
    )
    for event in ("dragover", "drop"):
        page.dispatch_event("main", event, {"dataTransfer": transfer})


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}.")


def press(page, target):
    tab_to(page, target)
    page.keyboard.press("Enter")


def kept_by(page):
    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
    stored = page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    return str([[entry["url"] for entry in history], stored, page.context.cookies()])


def can_show(page, address):
    return page.evaluate("(src) => Object.assign(new Image(), { src }).decode().then(() => true, () => false)", address)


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

    go(page, "Timeline")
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
        press(page, button(page, "Wrong"))
        expect(page.get_by_text("Marked wrong.")).to_be_focused()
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
    assert len(memory) == 2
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


def test_upload_shows_progress_and_failures_keep_the_form(memory, visit, tmp_path):
    page = visit(refused=[400, 503], allowed=Allowed(max_bytes=100_000))
    expect(page.get_by_text("Nothing is remembered yet").first).to_be_visible()
    query(page, "Who?", "Ask")
    expect(page.locator(".answer")).to_contain_text("Not mentioned.")
    expect(page.locator(".ways")).to_contain_text("omnimem index FOLDER")

    page.route("**/v1/facts?*", lambda route: route.fulfill(status=503, json={"message": "Busy."}), times=1)
    go(page, "Facts")
    expect(page.get_by_role("alert")).to_contain_text("Busy.")
    button(page, "Try again").click()
    expect(page.get_by_text("No facts yet")).to_be_visible()

    go(page, "Add")
    page.get_by_label("Words", exact=True).fill("Kiln day!")
    page.get_by_label("Day, if not today").fill("2024-03-02")
    page.reload()  # which keeps the draft
    for name, size, message in [("large.jpg", 200_000, "0.1 MB at once"), ("broken.jpg", 10, "broken.jpg")]:
        page.set_input_files("#files", {"name": name, "mimeType": "image/jpeg", "buffer": b"x" * size})
        button(page, "Remember").click()
        expect(page.get_by_role("alert")).to_contain_text(message)
        button(page, f"Remove {name}").click()

    drop(page, photo(tmp_path / "bowls.bmp", "blue", shade=300))
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 20_000}
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", slow)
    button(page, "Remember").click()
    page.wait_for_selector("progress[value^='0.']")
    network.send("Network.emulateNetworkConditions", {**slow, "uploadThroughput": -1})
    expect(page.locator("#sending .tile")).to_contain_text("2 March 2024")
    assert [(one.text, one.media[0].name) for one in memory.list()] == [("Kiln day!", "bowls.bmp")]


def test_a_scoped_key_is_asked_for_and_opens_its_own_namespaces(memory, visit, tmp_path):
    memory.add("Not for Ana.")
    memory.for_namespace("ana").add("Her kite.", [photo(tmp_path / "kite.png", "red")])
    memory.for_namespace("work").add("Her rota.")
    page = visit(refused=[401, 403], keys=Keys({KEY: ["ana", "work", "new"]}))
    page.get_by_label("Key").fill("wrong")
    button(page, "Unlock").click()
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    page.get_by_label("Key").fill(KEY)
    button(page, "Unlock").click()
    expect(page.locator(".tile img")).to_have_js_property("naturalWidth", 64)
    expect(page.locator("#namespace option")).to_have_text(["ana", "work"])

    page.select_option("#namespace", "work")
    page.reload()
    expect(page.locator(".tile .opener")).to_have_text(["Her rota."])
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.locator("#namespace").bounding_box()["width"] > 65
    assert KEY not in kept_by(page) and page.evaluate("localStorage.length") == 0

    button(page, "Open another namespace").click()
    page.get_by_label("Name", exact=True).fill("new")
    button(page, "Open").click()
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()


def test_the_link_signs_in_and_neither_a_forgotten_file_nor_a_session_lingers(memory, visit, tmp_path):
    memory.add("Her kite.", [photo(tmp_path / "kite.png", "red")])
    memory.add("Her passport.", [photo(tmp_path / "passport.png", "blue")])
    page = visit(refused=[401, 404])
    announced = json.loads((memory.path / "server.json").read_text())
    for picture in (pictures := page.locator(".tile img")).nth(0), pictures.nth(1):
        expect(picture).to_have_js_property("naturalWidth", 64)
    passport, kite = pictures.evaluate_all("all => all.map((one) => one.src)")
    assert announced["key"] not in kept_by(page)

    go(page, "Timeline")
    button(page, "Her passport.").click()
    button(page, "Forget").click()
    button(page, "Forget it").click()
    expect(page.locator(".entry")).to_have_count(1)
    expect(page.locator("body")).not_to_contain_text("passport")
    assert page.evaluate("(address) => fetch(address).then((reply) => reply.status)", passport) == 404
    assert [can_show(page, one) for one in (kite, passport)] == [True, False]

    copied = {cookie["name"]: cookie["value"] for cookie in page.context.cookies(kite)}
    assert httpx.get(kite, cookies=copied, trust_env=False).headers["cache-control"] == "no-store"
    button(page, "Sign out").click()
    expect(button(page, "Unlock")).to_be_visible()
    assert httpx.get(kite, cookies=copied, trust_env=False).status_code == 401
    assert not can_show(page, kite) and page.evaluate("sessionStorage.length") == 0
    page.go_back()
    expect(button(page, "Unlock")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("kite")

    page.goto(f"{announced['url']}/#key={announced['key']}")  # into the open page
    expect(pictures).to_have_js_property("naturalWidth", 64)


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


def test_files_get_their_own_days_once_and_what_went_wrong_is_seen_in_any_view(memory, visit, tmp_path):
    paths = [recording(tmp_path / "cut.flac", [("cherry", 12)])]
    paths[0].write_bytes(paths[0].read_bytes()[: paths[0].stat().st_size // 2])
    for year in (2019, 2021):
        (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = f"{year}:05:14 10:00:00"
        paths.append(photo(tmp_path / f"{year}.jpg", "red", year % 10, exif=exif))
    page, held = visit("/#add"), []
    page.route("**/v1/records/files?*", lambda route: held.append(route), times=1)
    page.locator("#files").set_input_files(paths)
    with page.expect_request("**/v1/records/files?*"):
        button(page, "Remember").click()
    go(page, "Facts")
    held[0].continue_()
    expect(page.get_by_role("alert")).to_contain_text("cut.flac is cut short")
    go(page, "See what was added")
    expect(page.get_by_role("alert")).to_contain_text("cut.flac is cut short")
    expect(page.locator("#sending h2")).to_have_text(["Damaged, and only partly kept", "Remembered"])
    assert [str(one.at.date()) for one in memory.list()][1:] == ["2021-05-14", "2019-05-14"]

    def lose_the_reply(route):
        route.fetch()
        route.fulfill(status=200, body="{")

    page.get_by_label("Words", exact=True).fill("Kiln day!")
    page.route("**/v1/records?*", lose_the_reply, times=1)
    button(page, "Remember").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    button(page, "Remember").click()
    expect(page.locator("#sending .tile")).to_contain_text("Kiln day!")
    assert len(memory) == 4


def test_a_read_only_key_is_offered_no_way_to_write(memory, visit, tmp_path):
    memory.add("Her rota.", [photo(tmp_path / "rota.png", "red")])
    page = visit(f"/#key={KEY}", keys=Keys({KEY: Grant(frozenset({"default"}), read_only=True)}))
    query(page, "What colour was her rota?", "Ask")
    expect(page.locator(".answer p")).to_contain_text("red")
    expect(button(page, "Wrong")).to_have_count(0)
    button(page, "Her rota.").click()
    expect(page.locator("#record .text")).to_have_text("Her rota.")
    expect(page.locator("#record-body button").or_(page.get_by_role("link", name="Add"))).to_have_count(0)
    page.evaluate("location.hash = 'add'")
    expect(page.locator("#record")).to_be_hidden()
    expect(page.locator("#new-memory")).to_be_hidden()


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


def test_a_document_opens_at_the_matching_page(memory, visit, tmp_path):
    memory.add("", [pdf(tmp_path / "a.pdf", [["Cover"], ["Boiler pressure"]]), b"Item,Price\nKettle,30\n"])
    page = visit()
    query(page, "boiler pressure", "Search")
    expect(page.locator(".hit img")).to_have_attribute("src", re.compile("page=2"))
    page.get_by_role("button", name="Page 2").click()
    expect(page.locator(".hit img")).to_have_js_property("naturalHeight", 1024)
    query(page, "kettle", "Search")
    expect(page.locator(".hit .moments")).to_contain_text("Page 1Item: Kettle; Price: 30")
