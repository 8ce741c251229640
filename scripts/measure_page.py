"""Time the web page in headless Chromium, on a store of 10,000 memories. docs/results.md has the results.

python scripts/measure_page.py STORE

STORE is kept, so a second run encodes nothing.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

from omnimem import Memory
from omnimem_eval.bench import synthetic
from omnimem_eval.bench.material import write_photos

MEMORIES, PHOTOS, PHOTO_EVERY = 10_000, 100, 5
SETTLED = "shown => document.querySelector(shown) && !document.querySelector('[aria-busy]')"


def fill(store: str) -> None:
    with TemporaryDirectory() as folder, Memory(store) as memory:
        photos, turns = write_photos(Path(folder), PHOTOS), synthetic.turns(range(len(memory), MEMORIES))
        for number, turn in enumerate(turns[::PHOTO_EVERY]):
            turns[number * PHOTO_EVERY] = replace(turn, media=[photos[number % PHOTOS]])
        memory.add_many(turns)


def browse(page: Page, link: str) -> None:
    def step(name: str, act: Callable[[], object], shown: str) -> None:
        began = time.perf_counter()
        act()
        page.wait_for_function(SETTLED, arg=shown)
        print(f"{name}: {time.perf_counter() - began:.1f} s, {page.locator('*').count()} elements", flush=True)

    def search(words: str) -> None:
        page.fill("#words", words)
        page.click("#search")

    def open_timeline() -> None:
        page.goto(link)
        page.wait_for_selector("nav [aria-current]")
        page.get_by_role("link", name="Timeline").click()

    step("sign in and open the timeline", open_timeline, ".entry")
    step("the counts and the slider", lambda: None, "#scrub:enabled")
    step("the next page", page.get_by_role("button", name="Older").click, ".pager button:first-child:enabled")
    step("another day", lambda: page.fill("#as-of", "2020-01-03"), ".day time[datetime='2020-01-03']")
    step("open a memory", page.locator(".entry .words button").first.click, "#record .tiles")
    page.keyboard.press("Escape")
    page.click("#now")
    page.get_by_role("link", name="Ask", exact=True).click()
    first, second = synthetic.queries(2)
    step("the first search", lambda: search(first), ".hit")
    step("the next search", lambda: search(second), ".hit")


def main(store: str) -> None:
    fill(store)
    command = [sys.executable, "-m", "omnimem", "serve", "--port", "0", "--store", store, "--no-consolidate"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(bypass_csp=True)
        page.set_default_timeout(120_000)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                browse(page, server.stdout.readline().split()[-1])
            finally:
                server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
