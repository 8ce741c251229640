"""Bringing things in."""

from PIL import Image
from playwright.sync_api import expect

from omnimem.server.sources import Allowed
from page.driving import button, drop, go, query
from support.make import photo, recording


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
