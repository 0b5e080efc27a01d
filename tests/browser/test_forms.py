"""What every form promises, tried on one server because each start takes seconds."""

import pytest
from playwright.sync_api import expect

from tests.support.editing import click
from tests.support.server import PASSWORD, USER

CONFIGS = "/api/public/score-configs"


def back_shows_what_is_saved(page, url):
    page.goto(url)
    page.locator("#id_name").fill("abandoned")
    click(page, "History")
    page.wait_for_url("**/history/")
    page.go_back()
    expect(page.locator("#id_name")).to_have_value("tone")


def two_tabs_merge_and_show_a_conflict(page, other, url, stored):
    other.goto(url)
    other.locator("#id_name").fill("theirs")
    other.locator("#id_description").fill("kept")
    click(other, "Save")
    other.wait_for_url("**/scoreconfig/")
    page.locator("#id_name").fill("mine")
    click(page, "Save")
    expect(page.locator(".conflict code")).to_have_text(["theirs", "mine"])
    click(page, "Save")
    page.wait_for_url("**/scoreconfig/")
    assert (stored()["name"], stored()["description"]) == ("mine", "kept")


def a_lapsed_sign_in_loses_nothing(page, other, url, stored):
    page.goto(url)
    page.locator("#id_name").fill("later")
    page.context.clear_cookies(name="evalhub_session")
    click(page, "Save")
    expect(page.get_by_text("You are signed out.")).to_be_visible()
    other.goto("/login/")
    other.get_by_label("Username").fill(USER)
    other.get_by_label("Password").fill(PASSWORD)
    other.keyboard.press("Enter")
    other.wait_for_url("**/project/default/")
    click(page, "Send again")
    page.wait_for_url("**/scoreconfig/")
    assert stored()["name"] == "later"


def a_double_click_and_a_reload_make_one_key(page):
    page.goto("projects/apikey/add/")
    page.locator("#id_name").fill("backend")
    page.get_by_role("button", name="Save").dblclick()
    expect(page.get_by_text("LANGFUSE_SECRET_KEY")).to_be_visible()
    page.reload()
    expect(page.locator("#result_list").get_by_text("backend")).to_have_count(1)


def progress_keeps_its_controls_and_resumes(page):
    card = '<p id="work" data-poll="50" data-poll-url="/progress">{}<button name="cancel">Cancel</button></p>'
    page.route("**/progress", lambda route: route.abort())
    page.locator("#content").evaluate("(content, card) => { content.innerHTML = card }", card.format("one"))
    page.evaluate("document.dispatchEvent(new Event('DOMContentLoaded'))")
    page.locator("#work button").focus()
    expect(page.get_by_text("cannot be reached")).to_be_visible()
    page.route("**/progress", lambda route: route.fulfill(body=card.format("<b>two</b>")))
    expect(page.locator("#work b")).to_have_text("two")
    expect(page.get_by_text("cannot be reached")).to_be_hidden()
    expect(page.locator("#work button")).to_be_focused()


@pytest.mark.without_database
def test_no_form_loses_or_doubles_work(page, server):
    config = server.api.call("POST", CONFIGS, {"name": "tone", "dataType": "NUMERIC", "minValue": 1})["id"]
    url, other = f"scoring/scoreconfig/{config}/change/", page.context.new_page()
    page.on("dialog", lambda dialog: dialog.accept())

    def stored():
        return server.api.call("GET", f"{CONFIGS}/{config}")

    back_shows_what_is_saved(page, url)
    two_tabs_merge_and_show_a_conflict(page, other, url, stored)
    a_lapsed_sign_in_loses_nothing(page, other, url, stored)
    a_double_click_and_a_reload_make_one_key(page)
    progress_keeps_its_controls_and_resumes(page)
