import pytest
from playwright.sync_api import expect

from tests.support.api import EVALUATORS, RULES, eventually
from tests.support.editing import click, paste
from tests.support.listener import Answer, verdict
from tests.support.spans import span, where

pytestmark = pytest.mark.without_database

HELPER = "def is_short(text, limit):\n    return len(text) <= limit\n"
SHORT = """from lib.text import is_short
def evaluate(ctx):
    value = is_short(ctx.trace[-1].output, ctx.parameters["limit"])
    return {"scores": [{"name": "short", "value": value}]}
"""


def test_a_module_its_dependent_and_the_rules_that_run_it(page, server):
    api = server.api
    page.goto("evaluators/module/add/")
    page.get_by_label("Name", exact=True).fill("text")
    paste(page, HELPER)
    click(page, "Save")
    expect(page.get_by_text("Nothing imports it yet.")).to_be_visible()
    module_page = page.url

    own_filter = [where("name", "any of", ["turn"])]
    evaluator = api.evaluator(SHORT, name="Short", parameters={"limit": 9})
    strict = {"evaluatorId": evaluator, "parameters": {"limit": 4}}
    api.rule(name="Turns", target="trace", quietSeconds=1, filter=own_filter, evaluatorAssignments=[strict])
    api.ingest(span("turn", output="four"), span("turn", output="sixsix"), span("turn"), span("other", output="four"))
    [failed] = eventually(lambda: api.executions(status="ERROR"))

    paste(page, HELPER.replace("<=", "<"))
    click(page, "Save")
    expect(page.locator(".dependents")).to_contain_text("Rule “Turns”: 1 of 3 traces changes verdict")
    click(page, "Save and make 1 new version")
    expect(page.get_by_text("1 evaluator has a new version.")).to_be_visible()
    assert page.url == module_page

    page.goto(f"scoring/execution/{failed['id']}/change/")
    expect(page.locator(".pane", has_text="Parameters that it ran with")).to_contain_text("4")
    click(page, "Open in the editor")
    expect(page.locator("#overrides")).to_have_text("with limit=4")
    expect(page.locator("[name=observation]:checked")).to_be_attached()
    click(page, "Run")
    expect(page.locator("#result")).to_contain_text(failed["error"]["message"])

    page.get_by_label("Run as in").select_option(label="Rule “Turns”")
    paste(page, SHORT.replace("value = ", "value = not "))
    click(page, "Preview impact")
    expect(page.locator("#impact")).to_contain_text("3 traces. 2 change verdict")
    # The editor asks for the modules' members when it gets the focus.
    with page.expect_response("**/imports/") as imports:
        page.locator("#body-code").click()
    imports.value.finished()
    page.keyboard.press("Control+End")
    for typed, offered in (("from lib.text import i", "is_short"), ('\nctx.parameters["', "limit")):
        page.keyboard.type(typed)
        expect(page.locator(".ace_autocomplete")).to_contain_text(offered)

    paste(page, SHORT.replace('ctx.parameters["limit"]', "3"))
    click(page, "Remove the parameter limit")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("The rule “Turns” sets “limit”, which this removes.")
    click(page, "Save and remove those values")
    expect(page.get_by_text("as version 3")).to_be_visible()
    assert "parameters" not in api.rows(RULES)[0]["evaluatorAssignments"][0]
    expect(page.get_by_label("Run as in").get_by_text("Its sample filter")).to_have_attribute("data-filter", "[]")


def test_a_judge_with_a_parameter_is_pinned_named_and_saved_with_one_call(page, server, provider):
    provider.connect(server.api)
    page.goto("evaluators/evaluator/add/")
    click(page, "Blank judge in LLM judge")
    page.get_by_label("Message 2").fill("Is {{Customer answer}} about {{topic}}?")
    page.get_by_label("Source of Customer answer").select_option("output")
    page.get_by_text("A rule, a batch or a dataset can give").click()
    click(page, "Text")
    page.keyboard.type("topic")
    page.get_by_label("Default of the new parameter").fill("城市")
    expect(page.locator("#prompt")).to_contain_text("Lisbon. about 城市?")
    expect(page.get_by_label("Source of topic")).to_have_count(0)

    provider.script, provider.respond = [verdict(True)], lambda request: verdict(False)
    click(page, "Run")
    click(page, "Pin as a test case")
    expect(page.locator("#cases")).to_contain_text("With its own topic")
    page.get_by_label("Name", exact=True).fill("On topic")
    click(page, "Save")
    expect(page.get_by_text("as version 1")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("Relevant")
    click(page, "Save")
    expect(page.get_by_text("with no new version")).to_be_visible()

    [saved] = server.api.rows(EVALUATORS)
    assert (saved["parameters"], saved["testCases"][0]["expect"]) == ({"topic": "城市"}, {"Relevant": True})
    assert len(provider.requests) == 1

    provider.script = [Answer({"error": {"message": "Unsupported."}}, 400)] * 2
    click(page, "Run")
    expect(page.locator("#result")).to_contain_text("Call 3")
    expect(page.locator("#prompt")).to_contain_text(provider.prompts[-1])
