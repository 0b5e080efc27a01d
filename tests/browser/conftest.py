import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import program
from tests.support.server import PASSWORD, USER

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=20_000)


@pytest.fixture
def page(server):
    """Signed in to a running server. A script error, a failed request or one to another host fails the test."""
    chromium, problems = program("chromium-headless-shell", "chromium-headless-shell"), []
    server.start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        context = browser.new_context(
            base_url=f"{server.url}/project/default/", viewport={"width": 1440, "height": 900}
        )
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.on("weberror", lambda event: problems.append(event.error))
        context.on(
            "response", lambda response: response.status >= 400 and problems.append((response.status, response.url))
        )
        context.on("request", lambda request: request.url.startswith(server.url) or problems.append(request.url))
        context.on(
            "console", lambda message: "Content Security Policy" in message.text and problems.append(message.text)
        )
        page = context.new_page()
        page.goto("/")
        page.get_by_label("Username").fill(USER)
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_url("**/project/default/")
        yield page
        browser.close()
    assert problems == []
