"""Rules that run one evaluator with different values keep apart what is theirs, and can correct a wrong value."""

import re
from html import unescape
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from pytest_django.asserts import assertContains

from evaluators.gallery import templates
from evaluators.models import Evaluator
from evaluators.services import block_evaluator
from rules.figures import count_missed
from rules.models import Rule, RuleExecution
from scoring.executions.assignments import Assignment
from scoring.executions.spending import recent_mean
from scoring.models import JudgeCall
from tests.scoring.executions.test_retrying import figures, tick_and_retry
from tests.support.api import EVALUATORS, RULES
from tests.support.listener import verdict
from tests.support.spans import span

PAGES = "/project/shop/rules/rule"
DIVIDES = """def evaluate(ctx):
    return EvaluationResult(scores=[Score(name="fits", value=12 / ctx.parameters["by"] > 1)])
"""


def placed(evaluator, by=None, *others):
    return {
        "evaluatorAssignments": [{"evaluatorId": evaluator, "parameters": None if by is None else {"by": by}}, *others]
    }


def counts(editor, *rules):
    return [figures(editor, f"rules/rule/{rule}/counts/") for rule in rules]


def reasons(api, observation):
    return [one["reason"] for rule in api.why(observation) for one in rule["evaluators"]]


@pytest.fixture
def evaluator(api):
    return api.evaluator(DIVIDES, parameters={"by": 2})


@pytest.mark.parametrize("target", ["observation", "trace"])
def test_a_rule_counts_and_explains_only_its_own_executions(api, editor, work, later, evaluator, target):
    good, bad = (api.rule(target=target, **placed(evaluator, by)) for by in (None, 0))
    api.ingest(observation := span(), span())
    work()
    later(11)
    work()

    assert counts(editor, good, bad) == [{"Completed": 2}, {"Failed": 2}]
    assert reasons(api, observation) == ["SCORED", "FAILED"]


def test_a_rules_history_survives_other_values_and_defaults(api, editor, work, evaluator):
    first, second = (api.rule(**placed(evaluator, by)) for by in (3, 0))
    api.ingest(earlier := span())
    work()
    api.call("PATCH", f"{RULES}/{first}", placed(evaluator, 0))
    api.call("PATCH", f"{RULES}/{second}", placed(evaluator, 3))
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"parameters": {"by": 3}})
    api.ingest(newer := span(), span())
    work()

    assert counts(editor, first, second) == [{"Completed": 1, "Failed": 2}, {"Completed": 2, "Failed": 1}]
    assert (reasons(api, earlier), reasons(api, newer)) == (["SCORED", "FAILED"], ["FAILED", "SCORED"])


@pytest.mark.parametrize("corrected", [4, None])
def test_a_retry_runs_with_the_corrected_value_and_opens_the_gate(api, editor, work, evaluator, corrected):
    gated = {"evaluatorId": api.evaluator(), "gate": {"evaluatorId": evaluator}}
    rule = api.rule(**placed(evaluator, 0, gated))
    api.ingest(observation := span(output="ok"))
    work()
    api.call("PATCH", f"{RULES}/{rule}", placed(evaluator, corrected, gated))

    tick_and_retry(api, editor, status="ERROR")
    work()

    [failed] = api.executions(status="ERROR")
    assert failed["resolved"]
    assert counts(editor, rule) == [{"Completed": 2}]
    assert reasons(api, observation) == ["SCORED", "SCORED"]
    page = editor.get(f"/project/shop/scoring/execution/{failed['id']}/change/")
    assert page.context["later"].status == "COMPLETED"


def test_values_that_are_wrong_again_or_go_back_leave_one_failure(api, editor, work):
    evaluator = api.evaluator(
        DIVIDES.replace('ctx.parameters["by"]', 'max(ctx.parameters["by"], 0)'), parameters={"by": 2}
    )
    rule = api.rule(**placed(evaluator, 0))
    api.ingest(span())
    work()
    for by, expected in [(-1, "Failed"), (0, "Failed"), (-2, "Failed"), (5, "Completed")]:
        api.call("PATCH", f"{RULES}/{rule}", placed(evaluator, by))
        tick_and_retry(api, editor, status="ERROR")
        work()
        assert counts(editor, rule) == [{expected: 1}]

    assert [row["resolved"] for row in api.executions(status="ERROR")] == [True] * 3


def test_a_batch_that_retries_the_old_values_adds_nothing_to_the_corrected_rule(api, editor, work, evaluator):
    rule = api.rule(**placed(evaluator, 0))
    api.ingest(span())
    batch = api.call("POST", "/api/v1/batches", {"ruleId": rule})["id"]
    work()
    api.call("PATCH", f"{RULES}/{rule}", placed(evaluator, 4))
    tick_and_retry(api, editor, status="ERROR")
    work()
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"sourceCode": DIVIDES + "# Another version.\n"})

    api.call("POST", f"/api/v1/batches/{batch}/retry")
    work()

    assert counts(editor, rule) == [{"Completed": 1}]


def test_a_shared_failure_stays_with_the_rule_that_was_not_corrected(api, editor, work, evaluator):
    mended, left = (api.rule(**placed(evaluator, 0)) for _ in range(2))
    api.ingest(observation := span())
    work()
    api.call("PATCH", f"{RULES}/{mended}", placed(evaluator, 4))

    tick_and_retry(api, editor, status="ERROR")
    work()

    assert counts(editor, mended, left) == [{"Completed": 1}, {"Failed": 1}]
    assert reasons(api, observation) == ["SCORED", "FAILED"]


def test_a_retry_takes_a_judges_corrected_mapping_and_costs_go_by_the_mapping(api, editor, provider, work):
    provider.connect(api)
    provider.respond = lambda request: verdict(True)
    judge = api.judge(prompt="Is {{text}} fine?", variableMapping=[{"variable": "text", "source": "output"}])

    def mapped(path):
        mapping = [{"variable": "text", "source": "input", "jsonPath": path}]
        return {"evaluatorAssignments": [{"evaluatorId": judge, "variableMapping": mapping}]}

    rule, _ = api.rule(**mapped("$.wrong")), api.rule(judge)
    api.ingest(span(input={"right": "yes"}, output="ok"))
    work()
    assert counts(editor, rule) == [{"Failed": 1}]
    api.call("PATCH", f"{RULES}/{rule}", mapped("$.right"))

    tick_and_retry(api, editor, status="ERROR")
    work()

    assert counts(editor, rule) == [{"Completed": 1}]
    assert [row["resolved"] for row in api.executions(status="ERROR")] == [True]
    JudgeCall.objects.update(cost=1)
    JudgeCall.objects.filter(execution__overrides_key="").update(cost=5)
    [own] = Rule.objects.get(pk=rule).assignments
    assert (recent_mean(own, "cost"), recent_mean(Assignment(own.evaluator), "cost")) == (1, 5)


def test_catching_up_one_rule_leaves_what_the_other_missed(api, editor, work, evaluator):
    first, second = (api.rule(**placed(evaluator, by)) for by in (3, 4))
    block_evaluator(Evaluator.objects.get(), "No model.")
    api.ingest(span(), span())
    work()
    editor.post(f"/project/shop/evaluators/evaluator/{evaluator}/state/", {"activate": ""})

    for rule, left in [(first, [(second, 2)]), (second, [])]:
        address = f"/project/shop/scoring/batch/add/?rule={rule}&missed={evaluator}"
        initial = editor.get(address).context["form"].initial
        form = {name: initial[name] for name in ("missed_by", "missed_since", "target")}
        values = {"evaluators": evaluator, f"parameter_{evaluator}-by": initial["evaluators"][0].parameters["by"]}
        assert editor.post(address, form | values | {"sampling": 100, "period": "all"}).status_code == 302
        work()
        assert [(str(one.pk), size.chosen) for one, size in count_missed(Evaluator.objects.get())] == left


def test_the_upgrade_gives_each_rule_its_own_executions(api, work, later, evaluator):
    for by, target in [(None, "observation"), (0, "observation"), (3, "observation"), (3, "trace")]:
        api.rule(target=target, **placed(evaluator, by))
    api.ingest(span(), span())
    work()
    later(11)
    work()
    links = set(RuleExecution.objects.values_list("rule", "execution"))
    RuleExecution.objects.all().delete()

    with connection.cursor() as cursor:
        schema_editor = SimpleNamespace(connection=connection, execute=cursor.execute)
        import_module("rules.migrations.0008_link_earlier_executions").link(apps, schema_editor)

    assert len(links) == 8
    assert set(RuleExecution.objects.values_list("rule", "execution")) == links


def open_rule(editor, rule, evaluator):
    """Return a function that saves the page as it was opened, with some fields changed."""
    page = editor.get(f"{PAGES}/{rule}/change/").text
    form = {"name": ["renamed"], "enabled": ["on"], "sampling": ["100"], "evaluators": [evaluator]}
    for name, value in re.findall(
        r'name="(_seen|(?:kept|following|parameter|variables|path)_[^"]+)" value="([^"]*)"', page
    ):
        form.setdefault(name, []).append(unescape(value))
    return lambda **changes: editor.post(f"{PAGES}/{rule}/change/", form | changes)


@pytest.mark.parametrize(
    ("own", "typed", "expected"),
    [(None, {}, None), (None, {"by": "7"}, {"by": 7}), (9, {}, {"by": 9}), (5, {"by": "2"}, {"by": 2})],
)
def test_only_a_touched_field_changes_an_override_whatever_became_of_the_default(
    api, editor, evaluator, own, typed, expected
):
    rule = api.rule(**placed(evaluator, own))
    save = open_rule(editor, rule, evaluator)
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"parameters": {"by": 9}})

    assert save(**{f"parameter_{evaluator}-{name}": text for name, text in typed.items()}).status_code == 302
    assert Rule.objects.get().assignments[0].parameters == expected


def test_an_untouched_variable_follows_the_judge(api, editor, provider):
    provider.connect(api)
    judge = api.judge(prompt="Is {{text}} fine?", variableMapping=[{"variable": "text", "source": "output"}])
    save = open_rule(editor, api.rule(judge), judge)
    api.call("PATCH", f"{EVALUATORS}/{judge}", {"variableMapping": [{"variable": "text", "source": "input"}]})

    assert save(**{f"source_{judge}_text": "output"}).status_code == 302
    assert Rule.objects.get().assignments[0].mapping is None


def test_a_value_is_shown_with_its_help_and_the_default(api, editor, evaluator):
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"description": "It divides.\nby: The <divisor>."})
    rule = api.rule(**placed(evaluator, 5))

    assertContains(editor.get(f"{PAGES}/{rule}/change/"), "The &lt;divisor&gt;. The default is 2.")
    assertContains(editor.get(f"/project/shop/evaluators/evaluator/{evaluator}/change/"), 'small">The &lt;divisor&gt;.')


def test_values_that_make_every_case_end_in_an_error_are_refused(api, editor):
    case = {"title": "One", "observation": {"output": "a"}, "expect": {"fits": True}, "parameters": {"by": 2}}
    evaluator = api.evaluator(DIVIDES, parameters={"by": 2}, testCases=[case])
    rule = api.rule(**placed(evaluator, 100))

    refusals = [
        api.refusal("PATCH", f"{RULES}/{rule}", placed(evaluator, 0)),
        api.refusal("POST", "/api/v1/batches", placed(evaluator, 0)),
        api.refusal("PATCH", f"{EVALUATORS}/{evaluator}", {"parameters": {"by": 0}, "allowFailingCases": True}),
        open_rule(editor, rule, evaluator)(**{f"parameter_{evaluator}-by": "0"}).text,
    ]

    assert all(re.search("every test case ends in an error.*division by zero", str(one)) for one in refusals)
    assert Rule.objects.get().assignments[0].parameters == {"by": 100}


@pytest.mark.parametrize(
    ("key", "values"), [("json_schema", {"schema": {"type": "objekt"}}), ("regex", {"pattern": "(("})]
)
def test_a_templates_value_that_cannot_work_is_refused_by_name(api, key, values):
    body = templates()[key].about.to_json() | {"parameters": templates()[key].about.program.parameters | values}

    assert re.match(f"parameters: .*The parameter {min(values)} is no valid", api.refusal("POST", EVALUATORS, body))
