"""Real Chromium, for the tests of pages."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    """Keep it to a module's scope: while it is open, this thread has an event loop running."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no `chromium` on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser):
    """An offline page. A script error, a dialog, a breach of its policy or a request for the network fails the test."""
    troubles = []
    with browser.new_context(offline=True, viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: troubles.append(error.stack))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: line.type == "error" and "NOT_FOUND" not in line.text and troubles.append(line))
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or troubles.append(sent.url))
        yield page
    assert not troubles
