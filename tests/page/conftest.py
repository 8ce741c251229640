import json

import pytest
from playwright.sync_api import expect

from page.driving import go
from support.browser import chromium

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def tab():
    """One for all tests, since opening it is slow. Its clock is 15 hours or more behind the store's."""
    with chromium() as browser:
        yield browser.new_page(timezone_id="America/Los_Angeles", reduced_motion="reduce")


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
    tab.context.new_cdp_session(tab).send("Page.resetNavigationHistory")
    assert faults == []
