import json

import pytest
from playwright.sync_api import expect

from tests.support.editing import click, paste
from tests.support.experiments import MATCHES, make_dataset, run_named
from tests.support.listener import Answer, chat, verdict

pytestmark = pytest.mark.without_database


def test_import_a_file_run_two_prompts_and_compare_them(page, server, provider):
    provider.connect(server.api)
    provider.respond = lambda request: chat(
        f"It is {text[-1] if 'Think' in (text := request.body['messages'][-1]['content']) else 0}"
    )
    file = "Our quiz\n\nFrage;Antwort;Stufe\n" + "".join(f"Say {n};It is {n};{n % 2}\n" for n in range(9))

    page.goto("datasets/dataset/")
    click(page, "Import a file")
    page.get_by_label("A CSV").set_input_files({"name": "quiz.csv", "mimeType": "text/csv", "buffer": file.encode()})
    expect(page.locator("#preview")).to_contain_text("No column is named like an input")
    page.get_by_label("What Frage is").select_option("input")
    page.get_by_label("What Antwort is").select_option("expected_output")
    click(page, "Import")
    expect(page.get_by_text("Imported: 9 new")).to_be_visible()

    click(page, "New evaluator")
    page.locator("article a").first.click()
    page.get_by_label("Name", exact=True).fill("Matches")
    paste(page, MATCHES)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#result")).to_contain_text("It is 0")
    click(page, "Activate and attach")
    expect(page.get_by_role("checkbox", name="Matches")).to_be_checked()

    page.goto("llm/prompt/add/")
    page.locator("#id_name").fill("ask")
    for run, text in {"plain": "{{question}}", "careful": "Think. {{question}}"}.items():
        page.get_by_label("Message 2").fill(text)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved “ask”")).to_be_visible()
        prompt = page.url
        click(page, "Run an experiment")
        expect(page.locator("#estimate")).to_contain_text("9 items will run")
        page.get_by_label("Name of the run").fill(run)
        click(page, "Start the experiment")
        expect(page.locator("#results")).to_contain_text("9 of 9 scored")
        results = page.url
        page.goto(prompt)

    page.goto(results)
    page.get_by_label("Compare with").select_option(label="plain")
    expect(page.locator("#results")).to_contain_text("8 improved and 0 regressed of 9 pairs")
    expect(page.locator(".verdict .badge")).to_contain_text("passed")
    page.get_by_label("Baseline").select_option(label="careful")
    expect(page.locator(".verdict .badge")).to_contain_text("failed")
    expect(page.locator("#results")).to_contain_text("0 improved and 8 regressed of 9 pairs")
    expect(page.locator("#results .badge", has_text="worse")).to_be_visible()
    click(page, "Regressed (8)")
    expect(page.locator("#items del")).to_have_text([str(n) for n in range(1, 9)])
    page.get_by_label("Break down by").select_option("Stufe")
    expect(page.locator("#results")).to_contain_text("right where Stufe is 1")

    provider.respond = lambda request: verdict("A")
    click(page, "Judge pairwise")
    expect(page.locator("#estimate")).to_contain_text("9 pairs need 16 calls")
    page.get_by_label("The question for the judge").fill("Which is right?")
    click(page, "Start judging")
    expect(page.locator("#pairwise")).to_contain_text("0 wins, 0 losses, 9 ties")


def another_dataset_changes_only_the_evaluators(page, listener):
    page.goto("experiments/experiment/add/")
    page.locator("#id_kind").select_option("endpoint")
    for field, text in {"url": listener.url, "headers": "X-Key: typed", "name": "run"}.items():
        page.locator(f"#id_{field}").fill(text)
    expect(page.locator("[name=evaluators]")).not_to_be_checked()
    page.locator("#id_dataset").select_option(label="quiz")
    expect(page.locator("[name=evaluators]")).to_be_checked()
    expect(page.locator("#estimate")).to_contain_text("30 items will run")
    expect(page.locator("#id_headers")).to_have_value("X-Key: typed")


def a_double_click_starts_one_run(page, api):
    page.get_by_role("button", name="Start the experiment").dblclick()
    page.wait_for_url("**/experiments/results?*")
    assert [run["name"] for run in api.call("GET", "/api/v1/experiments")["data"]] == ["run"]


def progress_says_when_the_server_is_gone_and_resumes(page):
    page.route("**/results?*", lambda route: route.abort())
    expect(page.get_by_text("cannot be reached")).to_be_visible()
    page.unroute("**/results?*")
    expect(page.get_by_text("cannot be reached")).to_be_hidden()


def cancel_holds_through_an_update(page, api):
    page.get_by_role("button", name="Cancel").hover()
    with page.expect_response("**/results?*"):
        page.mouse.down()
    page.wait_for_timeout(300)
    page.mouse.up()
    expect(page.get_by_text("Cancelled 1 run.")).to_be_visible()
    assert run_named(api, "run")["stopped"] == "It was cancelled."


def a_wrong_filter_is_not_dropped(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"traces/observation/?filter={json.dumps([{'column': 'colour'}])}")
    assert page.get_by_role("searchbox").bounding_box()["width"] > 200
    click(page, "Evaluate all that match")
    expect(page.get_by_text("Nothing was done")).to_be_visible()


def test_no_page_of_an_experiment_loses_or_doubles_work(page, server, listener):
    """These share one server, because each start takes seconds."""
    make_dataset(server.api, 30, server.api.evaluator(MATCHES))
    make_dataset(server.api, 0, name="newer")
    listener.respond = lambda request: listener.closing.wait(5) or Answer("a")

    another_dataset_changes_only_the_evaluators(page, listener)
    a_double_click_starts_one_run(page, server.api)
    progress_says_when_the_server_is_gone_and_resumes(page)
    cancel_holds_through_an_update(page, server.api)
    a_wrong_filter_is_not_dropped(page)
