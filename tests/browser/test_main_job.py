import re

import pytest
from playwright.sync_api import expect

from tests.support.api import IS_OK, eventually
from tests.support.editing import click, code, paste
from tests.support.spans import span

SCRIPT = """function evaluate(ctx: EvaluationContext): EvaluationResult {
  return { scores: [{ name: "ok", value: ctx.observation.output === "ok" }] };
}
"""


@pytest.mark.without_database
@pytest.mark.parametrize(
    ("language", "source"), [("Python", IS_OK), ("TypeScript", SCRIPT)], ids=["python", "typescript"]
)
def test_write_test_backfill_activate_and_watch_the_scores_arrive(page, server, language, source):
    api = server.api
    expect(page.get_by_role("heading", name="Send a trace")).to_be_visible()
    api.ingest(
        span(type="generation", output="no", start=1e9),
        span(type="generation", output="ok"),
        span("lookup", type="tool"),
    )

    click(page, "New evaluator")
    click(page, f"Blank in {language}")
    page.get_by_label("Name", exact=True).fill("Says ok")
    paste(page, source)
    header = code(page, "header")
    page.locator("#header-code").click()
    page.keyboard.type("vandalism")
    page.keyboard.press("Backspace")
    assert "EvaluationContext" in header
    assert (code(page, "header"), code(page)) == (header, source)

    click(page, "Generations")
    expect(page.locator(".candidate")).to_have_count(2)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#result .scores")).to_have_text("ok true", use_inner_text=True)
    expect(page.locator("#result .json")).to_contain_text('output: "ok"')
    assert api.scores() == []

    click(page, "Save")
    click(page, "Run on past data")
    expect(page.locator("#estimate")).to_contain_text("2 of 2 observations will be evaluated")
    expect(page.locator("#estimate")).to_contain_text("Says ok is inactive. It will run")
    click(page, "Start the batch")
    expect(page.get_by_text("2 of 2 executions finished")).to_be_visible()
    expect(page.locator(".distribution")).to_contain_text("ok 50 %, n = 2")

    click(page, "Says ok v1")
    page.locator("summary", has_text=re.compile("^More")).click()
    click(page, "Put on a new rule")
    click(page, "Activate and attach")
    expect(page.get_by_text("Saved the rule")).to_be_visible()
    fresh = span("fresh", type="generation", output="ok")
    api.ingest(fresh, span("lookup", type="tool"))
    expect(page.locator("#counts")).to_contain_text("Matched1")
    assert eventually(lambda: api.verdicts(observationId=fresh["spanId"])) == [(fresh["spanId"], True)]

    page.get_by_role("link", name="Observations").first.click()
    page.get_by_role("row").filter(has_text="fresh").get_by_role("link", name="ok true").click()
    expect(page.get_by_text("Execute evaluator: Says ok")).to_be_visible()


@pytest.mark.without_database
def test_the_filter_builder_leads_from_a_list_to_a_batch_and_a_rule(page, server):
    server.api.ingest(
        span(metadata={"plan": "pro"}), span(metadata={"plan": "free"}), span("route", metadata={"plan": "pro"})
    )
    server.api.evaluator(name="Says ok")
    page.goto("traces/observation/")

    click(page, "+ Add a condition")
    page.get_by_label("Value").fill("reply")
    click(page, "+ Add a condition")
    second = page.get_by_role("group", name="Condition 2")
    second.get_by_label("Column").select_option("Metadata")
    second.get_by_label("Key").fill("plan")
    second.get_by_label("Value").focus()
    expect(second.locator(".value option")).to_have_count(2)
    second.get_by_label("Value").fill("pro")
    click(page, "Apply")
    expect(page.locator("#result_list .data-row")).to_have_count(1)
    listed = page.url

    page.locator(".action-select").check()
    page.locator("select[name=action]").select_option("evaluate")
    click(page, "Run")
    expect(page.locator("#estimate")).to_contain_text("1 of 1 observation will be evaluated")

    page.goto(listed)
    click(page, "Make a rule")
    expect(page.locator("#preview")).to_contain_text("1 observation matched")
    page.get_by_role("button", name="Remove the condition").nth(-2).click()
    expect(page.locator("#preview")).to_contain_text("2 observations matched")
