"""Time the web page in headless Chromium, on a store of 100,000 memories. docs/results.md has the results.

PYTHONPATH=tests/support/plugin python scripts/measure_page.py STORE tests/support/toy.toml

The memories span ten years. Three in five have one of 499 photos, and a third of those have a position of their own.
STORE is kept, so a second run encodes nothing. Without a config, the store's own or the default models are used.
With --forget, it ends by forgetting the oldest months, which the next run adds again.
"""

import argparse
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from omnimem import Attachment, Memory, Turn
from omnimem_eval.bench import synthetic
from omnimem_eval.bench.material import write_photos

MEMORIES, PHOTOS, AT_ONCE = 100_000, 499, 10_000
BEGINNING, APART = datetime(2015, 1, 1, tzinfo=UTC), timedelta(days=3652) / MEMORIES
SPEAKERS = (None, "Ana", "Ben", "Cy")
TOWNS = ((51.05, 3.72), (38.72, -9.14), (53.8, -1.55), (35.68, 139.69), (40.71, -74.0), (-33.87, 151.21))
SETTLED = "shown => document.querySelector(shown) && !document.querySelector('[aria-busy]')"
PICTURED = """() => [...document.querySelectorAll(".cell")].every((cell) => {
    const { top, bottom } = cell.getBoundingClientRect();
    return bottom < 0 || top > innerHeight || cell.querySelector("img");
})"""
SCROLL = """async (step) => {
    const [frames, long] = [[], []];
    const observer = new PerformanceObserver((found) => long.push(...found.getEntries()));
    observer.observe({ type: "longtask" });
    let [before, elements] = [await new Promise(requestAnimationFrame), 0];
    while (frames.length < 300) {
        scrollBy(0, step);
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - before);
        [before, elements] = [now, Math.max(elements, document.getElementsByTagName("*").length)];
    }
    observer.disconnect();
    return [frames, long.length, elements];
}"""


def fill(store: Path, config: str | None) -> None:
    folder = store.with_name(f"{store.name}-photos")
    photos = sorted(folder.glob("*.jpg")) or write_photos(folder, PHOTOS)

    def varied(number: int, turn: Turn) -> Turn:
        rng = random.Random(number)
        turn = replace(turn, at=BEGINNING + number * APART, speaker=rng.choice(SPEAKERS))
        if number % 5 >= 3:
            return turn
        latitude, longitude = (rng.gauss(degrees, 0.1) for degrees in rng.choice(TOWNS))
        position = {} if number % 5 else {"latitude": latitude, "longitude": longitude}
        return replace(turn, media=[Attachment(photos[number % PHOTOS], copy=False)], metadata=position)

    with Memory(store, config=config) as memory:
        for end in range(MEMORIES - len(memory), 0, -AT_ONCE):  # the oldest last
            numbers = range(max(0, end - AT_ONCE), end)
            memory.add_many(map(varied, numbers, synthetic.turns(numbers)))


def browse(page: Page, link: str, server: psutil.Process, forgets: bool) -> None:
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def clocks() -> np.ndarray:
        """Seconds: by the wall clock, of the server's CPU with its decoders, and of the page's main thread."""
        metrics = {one["name"]: one["value"] for one in devtools.send("Performance.getMetrics")["metrics"]}
        served = sum(sum(one.cpu_times()[:4]) for one in (server, *server.children(recursive=True)))
        return np.array([time.perf_counter(), served, metrics["TaskDuration"]])

    def step(name: str, act: Callable[[], object], shown: str = "", until: str = SETTLED) -> None:
        began = clocks()
        act()
        page.wait_for_function(until, arg=shown)
        wall, served, drawn = clocks() - began
        elements = page.locator("*").count()
        print(f"{name}: {wall:.2f} s (CPU: server {served:.2f}, page {drawn:.2f}), {elements} elements", flush=True)

    def scroll(pixels: int) -> None:
        began = clocks()
        frames, long, elements = page.evaluate(SCROLL, pixels)
        median, most = np.percentile(frames, [50, 95])
        print(
            f"scrolling {pixels} px a frame: {median:.0f} ms a frame, {most:.0f} at p95, {long} long tasks, "
            f"{(clocks() - began)[2] / len(frames) * 1000:.1f} ms of the page's CPU, at most {elements} elements"
        )

    def go(view: str) -> None:
        page.get_by_role("link", name=view, exact=True).click()

    def choose(name: str, value: str) -> Callable[[], object]:
        return lambda: page.locator(f".filters:visible [name={name}]").select_option(value)

    def search(words: str) -> None:
        page.fill("#words", words)
        page.click("#search")

    def slide(key: str) -> Callable[[], object]:
        return lambda: page.locator(".scrubber:visible").press(key)

    step("sign in", lambda: page.goto(link), "#scrub:enabled")
    step("the first grid", lambda: go("Photos"), ".cell[data-id]")
    step("its thumbnails", lambda: None, until=PICTURED)
    step("the filters' choices", lambda: None, "[name=place] option + option")
    step("a far month", slide("End"), ".cell[data-id][aria-label*='2015']")
    step("its thumbnails", lambda: None, until=PICTURED)
    step("a person", choose("person", "Ana"), ".cell[data-id]")
    step("a place too", choose("place", "Ghent, Flanders, Belgium"), ".cell[data-id]")
    step("no filter", page.get_by_role("button", name="Clear filters").click, ".cell[data-id]")
    for pixels in (20, 400):
        scroll(pixels)
    page.locator(".scrubber:visible").press("Home")
    step("open a photo", page.locator(".cell[data-id]").first.click, ".viewer .slide img.sharp")
    step("the next photo", lambda: page.keyboard.press("ArrowRight"), ".viewer .slide img.sharp")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Select", exact=True).click()
    step("select all", page.get_by_role("button", name="Select all").click, ".selection .danger:enabled")
    page.keyboard.press("Escape")

    step("the timeline", lambda: go("Timeline"), "[data-view=timeline] .scrubber:not([hidden])")
    step("the next page", page.get_by_role("button", name="Older").click, ".pager button:first-child:enabled")
    step("a far month", slide("End"), ".day time[datetime^='2015-01']")
    step("another day", lambda: page.fill("#as-of", "2020-01-03"), ".day time[datetime='2020-01-03']")
    step("open a memory", page.locator(".entry .opener").first.click, "#record .tiles")
    page.keyboard.press("Escape")
    page.click("#now")
    go("Ask")
    first, second = synthetic.queries(2)
    step("the first search", lambda: search(first), ".hit")
    step("the next search", lambda: search(second), ".hit")
    if forgets:
        page.evaluate("location.hash = 'timeline?until=2015-06-30'")
        page.get_by_role("button", name="Select", exact=True).click()
        page.get_by_role("button", name="Select all").click()
        step("ask to forget half a year", page.locator(".selection .danger:visible").click, ".modal")
        confirm = page.locator(".modal .danger")
        step(confirm.inner_text(), confirm.click, "#days .empty")
        page.locator("#counts", has_not_text=f"{MEMORIES:,}").wait_for()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("store", type=Path)
    parser.add_argument("config", nargs="?")
    parser.add_argument("--forget", action="store_true")
    given = parser.parse_args()
    fill(given.store, given.config)
    command = [sys.executable, "-m", "omnimem", "serve", "--port", "0", "--store", given.store, "--no-consolidate"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(bypass_csp=True)
        page.set_default_timeout(120_000)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                browse(page, server.stdout.readline().split()[-1], psutil.Process(server.pid), given.forget)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
