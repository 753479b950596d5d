import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.pages.reading import SHORT_TIMERS

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright holds the thread's event loop while it is open."""
    program = shutil.which("chromium")
    assert program, "The tests need chromium. Run scripts/install-test-programs."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


@pytest.fixture
def page(browser):
    """Fails the test if the browser complains, as it does of what the policy blocks."""
    complaints = []
    with browser.new_context() as context:
        context.add_init_script(SHORT_TIMERS)
        opened = context.new_page()
        opened.on("console", lambda message: complaints.append(message.text))
        yield opened
    assert complaints == []
