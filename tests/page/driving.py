"""What a user does on the page."""

import base64
from pathlib import Path

import pytest
from playwright.sync_api import expect

from omnimem import Turn

MOVES = [
    Turn("I live in Bristol.", at="2022-01-10", id="bristol"),
    Turn("I live in Leeds now.", at="2023-08-01T07:30", id="leeds"),
]
MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>bold</b>'
DOC = Path(__file__).parents[2] / "docs" / "page.md"
KEY = "a-long-enough-key-for-ana"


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
