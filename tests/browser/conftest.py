import sys

import pytest

from tests.support.chromium import PROJECTOR, chromium
from tests.support.server import serving


@pytest.fixture(scope="session")
def address():
    with serving(sys.executable, "-m", "refimpl", "serve") as address:
        yield address


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, address):
    """A projector's screen. Any script error, or request to another host, fails the test."""
    page = browser.new_page(base_url=address, viewport=PROJECTOR)
    page.set_default_timeout(60_000)
    problems = []
    page.on("pageerror", problems.append)
    page.on(
        "console",
        lambda m: m.type == "error" and "status of 400" not in m.text and problems.append(m.text),
    )
    local = ("http://127.0.0.1:", "data:", "blob:")
    page.on("request", lambda r: r.url.startswith(local) or problems.append(r.url))
    yield page
    page.close()
    assert problems == []
