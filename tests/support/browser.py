"""A real browser."""

import os
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium():
    """While it is open, this thread can run no event loop of its own."""
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no browser. Install chromium.")
    unwanted = ("background-networking", "component-update", "sync", "quic", "gpu")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[f"--disable-{one}" for one in unwanted])
