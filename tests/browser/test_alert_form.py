import pytest
from playwright.sync_api import expect

from tests.support.editing import click

pytestmark = pytest.mark.without_database


def test_the_suggested_channel_gives_way_to_a_new_address_and_a_chosen_one_stays(page, server):
    page.goto("alerts/channel/add/")
    page.locator("#id_kind").select_option("webhook")
    page.locator("#id_address").fill(f"{server.url}/hook")
    click(page, "Save")
    box = page.locator("[name=channels]")

    for is_chosen in (False, True):
        page.goto("alerts/alert/add/")
        expect(box).to_be_checked()
        if is_chosen:
            box.uncheck()
            box.check()
        page.locator("#id_address").fill(f"{server.url}/other")
        expect(box).to_be_checked(checked=is_chosen)
