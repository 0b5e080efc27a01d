import pytest
from django.http import QueryDict
from hypothesis import given, settings
from hypothesis import strategies as st

from evalhub.lib.text import dump_json
from evaluators.editor.parameter_input import ParametersInput
from tests.support.api import EVALUATORS, RULES
from tests.support.listener import verdict

LIMITED = """def evaluate(ctx):
    return {"scores": [{"name": "short", "value": len(ctx.observation.output) <= ctx.parameters.get("limit", 5)}]}
"""
CASE = {"title": "Four", "observation": {"output": "four"}, "expect": {"short": True}}
TEXTS = st.text('a ,\n\r"[]é語1', max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.without_database
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(["a", "größe", "items"]), VALUES))
def test_defaults_that_nobody_touched_come_back_from_the_form_as_they_were(defaults):
    widget, sent = ParametersInput(), QueryDict(mutable=True)
    for (name, shown, text), _ in widget.get_context("parameters", defaults, None)["rows"]:
        as_browser = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\r\n")
        sent.update({"parameter_name": name, "parameter_shown": shown, "parameter_value": as_browser})

    assert dump_json(widget.value_from_datadict(sent, {}, "parameters")) == dump_json(defaults)


def test_a_case_runs_with_its_own_parameters_and_loses_one_that_is_removed(api):
    cases = [CASE, CASE | {"expect": {"short": False}, "parameters": {"limit": 2}}]
    path = f"{EVALUATORS}/{api.evaluator(LIMITED, parameters={'limit': 5}, testCases=cases)}"

    assert api.call("PATCH", path, {"parameters": {"limit": 9}})["testCases"] == cases
    assert "no parameter “limt”" in api.refusal("PATCH", path, {"testCases": [CASE | {"parameters": {"limt": 1}}]})
    assert "parameters" not in api.call("PATCH", path, {"parameters": {}, "allowFailingCases": True})["testCases"][1]


def test_a_templates_cases_keep_its_values_when_it_is_created_with_others(api):
    rows = api.call("GET", "/api/v1/templates")["data"]
    body = next(row["evaluator"] for row in rows if (row["slug"], row["language"]) == ("length", "PYTHON"))
    others = dict.fromkeys(body["parameters"], 0)

    assert others
    assert api.call("POST", EVALUATORS, body | {"parameters": others})["parameters"] == others


@pytest.mark.parametrize(
    ("defaults", "fate"), [({"other": 1}, "removes"), ({"limit": "5", "other": 1}, "another type")]
)
def test_taking_away_a_parameter_that_a_rule_sets_needs_consent(api, defaults, fate):
    evaluator = api.evaluator(LIMITED, parameters={"limit": 5, "other": 1})
    assignment = {"evaluatorId": evaluator, "parameters": {"limit": 2, "other": 2}}
    rule = f"{RULES}/{api.rule(name='Strict', evaluatorAssignments=[assignment])}"
    path, before = f"{EVALUATORS}/{evaluator}", api.call("GET", rule)

    message = api.refusal("PATCH", path, {"parameters": defaults}, 409)
    api.call("PATCH", path, {"parameters": defaults, "replacedRuleIds": [before["id"]], "dryRun": True})
    assert "The rule “Strict” sets “limit”" in message
    assert fate in message
    assert api.call("GET", rule) == before

    api.call("PATCH", path, {"parameters": defaults, "allowLostOverrides": True})
    after = api.call("GET", rule)
    assert (after["evaluatorAssignments"][0]["parameters"], after["revision"]) == ({"other": 2}, before["revision"] + 1)


def test_a_test_run_takes_overrides_and_refuses_wrong_ones(api):
    evaluator = api.evaluator(LIMITED, parameters={"limit": 5})
    body = {"evaluatorId": evaluator, "context": {"observation": {"output": "four"}}}

    assert api.call("POST", "/api/v1/test-runs", body | {"parameters": {"limit": 2}})["scores"][0]["value"] is False
    assert "must be a number" in api.refusal("POST", "/api/v1/test-runs", body | {"parameters": {"limit": "2"}})
    assert "no parameter" in api.refusal("POST", "/api/v1/test-runs", body | {"parameters": {"size": 2}})


def test_a_judge_with_cases_is_renamed_and_described_without_a_call(api, provider):
    provider.connect(api)
    path = f"{EVALUATORS}/{api.judge(name='Old', testCases=[CASE | {'expect': {'Old': True}}])}"
    provider.respond, calls = lambda request: verdict(False), len(provider.requests)

    saved = api.call("PATCH", path, {"name": "Новый", "description": "Kind?"})

    assert (saved["testCases"][0]["expect"], saved["version"], len(provider.requests)) == ({"Новый": True}, 1, calls)


@pytest.mark.parametrize(("returned", "expected"), [("{'score': True}", "new"), ("{'old': True}", "old")])
def test_cases_follow_a_rename_only_where_the_score_is_named_after_the_evaluator(api, returned, expected):
    source = f"def perform_eval(run):\n    return {returned}\n"
    evaluator = api.evaluator(source, name="old", testCases=[CASE | {"expect": {"old": True}}])

    assert api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"name": "new"})["testCases"][0]["expect"] == {expected: True}
