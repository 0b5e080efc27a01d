"""Working the code editor as a person does."""

from playwright.sync_api import expect


def code(page, part="body"):
    return page.evaluate(f"ace.edit('{part}-code').getValue()")


def paste(page, source):
    """Over all that is there."""
    expect(page.locator("#body-code .ace_line").first).to_be_visible()
    page.evaluate("text => navigator.clipboard.writeText(text)", source)
    page.locator("#body-code").click()
    page.keyboard.press("Control+a")
    page.keyboard.press("Control+v")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).first.click()
