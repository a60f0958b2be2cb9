import os
import shutil
import sys

import pytest
from playwright.sync_api import sync_playwright

from tests.support.server import serving


@pytest.fixture(scope="session")
def address():
    with serving(sys.executable, "-m", "refimpl", "serve") as address:
        yield address


@pytest.fixture(scope="session")
def browser():
    path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    assert path, "install Chromium, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, address):
    """A projector's screen. Any script error, or request to another host, fails the test."""
    page = browser.new_page(base_url=address, viewport={"width": 1280, "height": 720})
    page.set_default_timeout(60_000)
    problems = []
    page.on("pageerror", problems.append)
    page.on(
        "console",
        lambda m: m.type == "error" and "status of 400" not in m.text and problems.append(m.text),
    )
    page.on("request", lambda r: r.url.startswith((address, "data:")) or problems.append(r.url))
    yield page
    page.close()
    assert problems == []
