import pytest
from playwright.sync_api import expect

from tests.support.api import eventually
from tests.support.editing import click
from tests.support.experiments import items_of
from tests.support.spans import span

pytestmark = pytest.mark.without_database


def test_review_from_the_keyboard_then_calibrate(page, server):
    api = server.api
    api.rule(api.evaluator())
    api.ingest(
        *(span(input=f"Question {n}", output=output, start=1e9 + n) for n, output in enumerate(["ok", "fine", "bad"]))
    )
    eventually(lambda: len(api.scores()) == 3)
    page.goto("scoring/scoreconfig/add/")
    page.locator("#id_name").fill("acceptable")
    click(page, "Save")
    api.call(
        "POST", "/api/public/score-configs", {"name": "clarity", "dataType": "NUMERIC", "minValue": 1, "maxValue": 5}
    )

    page.goto("traces/observation/")
    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option("add_to_queue")
    page.locator("button[name=index]").click()
    page.locator("#id_name").fill("Weekly")
    for question in ("acceptable", "clarity"):
        page.get_by_label(question).check()
    click(page, "Save")
    expect(page.get_by_role("button", name="Start reviewing")).to_be_focused()
    page.keyboard.press("Enter")
    for question, keys in [(0, "s"), (1, "14\n"), (2, "21\n"), (0, "15\n")]:
        expect(page.locator(".pane").first).to_contain_text(f"Question {question}")
        expect(page.locator(".question input:focus")).to_have_count(1)
        expect(page.locator("#revealed")).to_have_count(0)
        page.keyboard.type(keys)
    expect(page.get_by_text("3 of 3 reviewed")).to_be_visible()
    assert sorted(score["value"] for score in api.scores(name="clarity")) == [1, 4, 5]
    page.get_by_label("Dataset").fill("fixes")
    page.keyboard.press("Enter")
    expect(page.get_by_text("It is an item of")).to_be_visible()
    page.get_by_label("The output as it should have been").fill("Better")
    click(page, "Save and go on")
    expect(page.get_by_text("Saved the correction")).to_be_visible()
    assert [item["expectedOutput"] for item in items_of(api, "fixes")] == ["Better"]

    page.get_by_role("link", name="Weekly").click()
    click(page, "Calibrate a score")
    page.get_by_label("and check").select_option(label="ok (Evaluator)")
    expect(page.locator("#figures")).to_contain_text("Agreement66.7 %")
    page.locator("#cases").get_by_role("link", name="Question 1").click()
    page.get_by_text("Score or comment").click()
    page.get_by_label("Comment").fill("The check is too strict.")
    click(page, "Save")
    expect(page.locator("#annotate .message")).to_contain_text("The check is too strict.")


def test_add_an_alert_from_an_evaluators_page(page, server, listener):
    api = server.api
    api.rule(evaluator := api.evaluator())
    api.ingest(*(span(output="ok" if n % 2 else "no") for n in range(20)))
    eventually(lambda: len(api.scores()) == 20)

    page.goto(f"evaluators/evaluator/{evaluator}/change/")
    click(page, "Add alert")
    expect(page.locator("#preview")).to_contain_text("at no time")
    page.get_by_label("Threshold").fill("0.8")
    expect(page.locator("#preview")).to_contain_text("fired 1 time")
    page.get_by_label("Address of a new channel").fill(listener.url)
    click(page, "Save")
    assert eventually(lambda: listener.requests)[0].body["type"] == "alert.firing"
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_text("The test was delivered")).to_be_visible()

    page.goto(".")
    expect(page.get_by_role("alert")).to_contain_text("ok drops has been firing")
    page.locator(".card", has=page.get_by_role("link", name="n = 20", exact=True)).locator("svg a").click()
    expect(page.locator("#result_list tbody tr")).to_have_count(20)


def test_a_double_click_makes_one_alert_and_one_channel(page, listener):
    page.goto("alerts/alert/add/")
    page.locator("#id_name").fill("Silence")
    page.get_by_label("Watch").select_option("blocked")
    page.get_by_label("Address of a new channel").fill(listener.url)
    page.get_by_role("button", name="Save").dblclick()
    page.wait_for_url("**/change/")

    for rows in ("alert", "channel"):
        page.goto(f"alerts/{rows}/")
        expect(page.locator("#result_list tbody tr")).to_have_count(1)


def test_a_trend_is_readable_and_can_be_pinned_on_a_phone(page, server):
    server.api.call("POST", "/api/public/scores", {"name": "ok", "value": 1, "traceId": "t"})
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("analytics/")

    expect(page.get_by_role("button", name="Pin")).to_be_in_viewport(ratio=1)
    assert page.locator(".labels-narrow text").first.bounding_box()["height"] >= 11
