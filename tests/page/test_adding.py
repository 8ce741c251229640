"""Bringing things in."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
from PIL import Image
from playwright.sync_api import expect

from omnimem.server.sources import Allowed
from page.driving import KEY, button, drop, go, query
from support.make import TOY, photo, recording

HELD_SERVER = """
import os, time, toy_models
from omnimem import cli

def note(kind, *rest, noted=toy_models._note):
    while kind == "frames" and os.path.exists("hold"):
        time.sleep(0.05)
    noted(kind, *rest)

toy_models._note = note
cli.main()
"""


def test_upload_shows_progress_and_failures_keep_the_form(memory, visit, tmp_path):
    page = visit(refused=[400, 503], allowed=Allowed(max_bytes=100_000))
    expect(page.get_by_text("Nothing is remembered yet").first).to_be_visible()
    query(page, "Who?", "Ask")
    expect(page.locator(".answer")).to_contain_text("Not mentioned.")
    expect(page.locator(".ways")).to_contain_text("Add files or a folder")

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
    page.get_by_label("Speaker, if any").fill("Ana")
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


def drop_folder(page, path):
    """As the system does, since a script cannot put a folder into a drop."""
    session, data = page.context.new_cdp_session(page), {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 500, "y": 300, "data": data})


@contextmanager
def server_process(folder, port):
    """It looks at no picture while its `folder` has a file named hold. Leaving kills it. It gives its address."""
    options = ["--port", str(port), "--config", TOY, "--no-consolidate", "--max-upload", "1"]
    arguments = [sys.executable, "-c", HELD_SERVER, "serve", *options]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_a_job_outlives_a_reload_and_after_a_kill_the_same_folder_finishes_it(memory, tab, tmp_path, monkeypatch):
    monkeypatch.setenv("OMNIMEM_KEY", KEY)
    folder, staging, job = tmp_path / "Trip", memory.path / "staging", tab.locator("#jobs .job").first
    photo(folder / "day 1/IMG-20230514-WA0001.png", "red")
    photo(folder / "day 2/IMG-20230515-WA0001.png", "blue")
    photo(folder / ".cache/thumbnail.png", "green")
    for name, content in {"broken.jpg": b"no", "film.mp4": bytes(1_000_001), "setup.exe": b"MZ"}.items():
        (folder / name).write_bytes(content)
    (tmp_path / "hold").touch()
    with server_process(tmp_path, 0) as url:
        tab.goto(f"{url}/#key={KEY}")
        expect(tab.locator(".ways")).to_be_visible()
        drop_folder(tab, folder)
        expect(button(tab, "Remove Trip")).to_contain_text("6 files")
        button(tab, "Remember").click()
        expect(job).to_contain_text("Embedding pictures · 0 of 2")
        go(tab, "Facts")
        tab.reload()
        expect(tab.get_by_role("heading", name="Facts", exact=True)).to_be_visible()  # the page has started
        expect(tab.locator("#job-bar")).to_contain_text("Embedding pictures · 0 of 2")
    expect(tab.locator("#job-bar")).to_contain_text("does not answer")
    assert [*staging.rglob("setup.exe")] and len(memory) == 2

    (tmp_path / "hold").unlink()
    with server_process(tmp_path, url.rpartition(":")[2]):
        assert not [*staging.iterdir()]
        tab.get_by_label("Key", exact=True).fill(KEY)
        button(tab, "Unlock").click()
        go(tab, "The server was restarted")
        expect(job).to_contain_text("Add the same files again")
        photo(folder / "day 3/IMG-20230516-WA0001.png", "green")
        tab.set_input_files("#folder", folder)
        button(tab, "Remember").click()
        for _ in range(2):
            expect(job.locator("h2")).to_have_text("1 memory added · 2 already there · 2 passed over · 2 failed")
            for reason in ("Trip/film.mp4: it has 1.0 MB", "Trip/broken.jpg: ", "Trip/.cache: it is hidden"):
                expect(job).to_contain_text(reason)
            expect(tab.locator("#counts")).to_contain_text("Memories3")
            tab.reload()
        tab.goto("about:blank")
    folder.rename(tmp_path / "gone")
    assert [str(one.at.date()) for one in memory.list()] == ["2023-05-16", "2023-05-15", "2023-05-14"]
    assert memory.search("blue")[0].record.metadata["path"] == "day 2/IMG-20230515-WA0001.png"
    assert all(one.media[0].path.is_file() for one in memory.list()) and not [*staging.iterdir()]
    assert memory.check().problems == []


def test_what_was_left_unfinished_is_told_and_finished_from_the_page(memory, visit, tmp_path):
    def interrupt(stage, done, total):
        if stage == "Embedding pictures":
            raise InterruptedError

    memory.add("I live in Leeds.", [recording(tmp_path / "said.flac", [("apple", 1)])], id="leeds")
    memory.add("", [recording(tmp_path / "memo.flac", [("banana", 1)])])
    with pytest.raises(InterruptedError):
        memory.index(photo(tmp_path / "kite.png", "red"), progress=interrupt)
    page = visit()
    expect(page.locator("#unsearchable")).to_contain_text("not searchable yet: 1 file.")
    button(page, "Finish now").click()
    expect(page.locator("#job-bar a")).to_have_text("Finished")
    assert memory.search("red")[0].matches[0].media.name == "kite.png"
    query(page, "banana", "Search")
    expect(page.locator(".hit .opener").first).to_have_text("memo.flac")  # its words are quoted below
    expect(page.locator("#unsearchable")).to_be_empty()

    go(page, "Facts")
    button(page, "Read now").click()
    expect(page.locator(".statement").filter(has_text="Leeds")).to_be_visible()
    expect(page.locator("#fact-work")).to_be_empty()


def test_a_chats_dates_are_asked_for_and_a_folder_is_followed(memory, visit, tmp_path):
    chat = tmp_path / "WhatsApp Chat with Bo.txt"
    chat.write_text("02/03/2024, 09:15 - Ana: Kiln day!\n02/03/2024, 09:17 - Bo: Use the celadon glaze\n")
    (notes := tmp_path / "Notes").mkdir()
    page = visit("/#add", refused=[403, 404], allowed=Allowed([notes]))
    drop(page, chat)
    button(page, "Remember").click()
    button(page, "Day first: 2 March 2024").click()
    expect(page.locator("#jobs h2")).to_have_text(["2 memories added"])
    expect(page.locator("#jobs .tile .meta")).to_have_text(["2 March 2024 · Ana", "2 March 2024 · Bo"])
    button(page, "Kiln day!").click()
    button(page, "Forget").click()
    button(page, "Forget it").click()
    expect(page.locator("#jobs .opener")).to_have_text(["Use the celadon glaze"])

    for path in (tmp_path, notes):
        page.get_by_label("Folder on the server's machine").fill(str(path))
        button(page, "Follow").click()
        expect(page.locator("#following")).to_contain_text("Following" if path == notes else "may not use")
    (notes / "clay.md").write_text("Buy clay.")
    expect(page.locator("#counts")).to_contain_text("Memories2")
    button(page, f"Unfollow {notes}").click()
    expect(page.locator("#followed .job")).to_have_count(0)
    assert {one.text for one in memory.list()} == {"Buy clay.", "Use the celadon glaze"}
