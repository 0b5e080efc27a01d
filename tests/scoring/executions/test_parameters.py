"""Parameters that a rule or a batch overrides."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest_django.asserts import assertContains

from evaluators.parameter_fields import field_for
from evaluators.parameters import canonical
from tests.support.api import EVALUATORS, RULES
from tests.support.spans import span

SHORT = """def evaluate(ctx):
    return EvaluationResult(scores=[Score(name="short", value=len(ctx.observation.output) <= ctx.parameters["limit"])])
"""
DEFAULTS = {"limit": 3, "words": ["a"], "strict": False}


def placed(evaluator, **parameters):
    return [{"evaluatorId": evaluator, "parameters": parameters}]


def scored(project):
    return sorted((score.variant, score.value) for score in project.scores.current())


@pytest.fixture
def short(api):
    return api.evaluator(SHORT, parameters=DEFAULTS)


def test_rules_with_other_values_each_get_their_score_and_equal_ones_share_it(api, project, short, work):
    for number, values in enumerate([{}, {"limit": 3.0}, {"limit": 9}, {"limit": 9, "strict": False}, {"limit": 4}]):
        api.rule(name=f"rule {number}", evaluatorAssignments=placed(short, **values))

    api.ingest(span(output="hello"))
    work()

    assert scored(project) == [("", False), ("limit=4", False), ("limit=9", True)]


def test_a_batch_of_a_rule_reuses_only_what_ran_with_its_values(api, project, short, work):
    api.ingest(span(output="hello"))
    work()
    rule = api.rule(evaluatorAssignments=placed(short, limit=9))
    for body in ({"evaluatorIds": [short]}, {"ruleId": rule}, {"evaluatorAssignments": placed(short, limit=9)}):
        api.call("POST", "/api/v1/batches", body)
        work()

    assert scored(project) == [("", False), ("limit=9", True)]
    assert [row["variant"] for row in api.executions()] == ["limit=9", None]


def test_a_gate_goes_by_the_values_of_its_own_rule(api, project, short, work):
    behind = {limit: api.evaluator(name=f"behind {limit}") for limit in (4, 9)}
    for limit, evaluator in behind.items():
        gated = {"evaluatorId": evaluator, "gate": {"evaluatorId": short}}
        api.rule(name=str(limit), evaluatorAssignments=[*placed(short, limit=limit), gated])

    api.ingest(span(output="hello"))
    work()

    assert [api.executions(evaluatorId=one)[0]["status"] for one in behind.values()] == ["SKIPPED", "COMPLETED"]


def test_a_retry_keeps_the_values(api, editor, project, short, work):
    api.call("PATCH", f"{EVALUATORS}/{short}", {"sourceCode": SHORT.replace("len(", "int(")})
    api.rule(evaluatorAssignments=placed(short, limit=9))
    api.ingest(span(output="hello"))
    work()
    api.call("PATCH", f"{EVALUATORS}/{short}", {"sourceCode": SHORT})

    editor.post(f"/project/shop/scoring/execution/{api.executions()[0]['id']}/retry/")
    work()

    assert scored(project) == [("limit=9", True)]


def test_an_evaluators_figures_keep_the_values_apart(api, editor, short, work):
    api.rule(short)
    api.rule(name="lenient", evaluatorAssignments=placed(short, limit=9))
    api.ingest(span(output="hello"))
    work()

    page = re.sub("<.*?>", "", editor.get("/project/shop/evaluators/evaluator/").text)

    assert "short 0 %, n = 1" in page
    assert "short (limit=9) 100 %, n = 1" in page


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"limits": 1}, "no parameter “limits”. Did you mean “limit”?"),
        ({"limit": "9"}, "“limit” must be a number"),
        ({"limit": True}, "“limit” must be a number"),
        ({"strict": 1}, "“strict” must be true or false"),
        ({"words": ["a", 1]}, "“words” must be a list of texts"),
        ({"words": None}, "“words” must be a list of texts"),
    ],
)
def test_a_wrong_name_or_type_is_refused(api, short, values, reason):
    body = {"name": "rule", "enabled": True, "evaluatorAssignments": placed(short, **values)}

    assert reason in api.refusal("POST", RULES, body)


def rule_form(short, **texts):
    fields = {f"parameter_{short}-{name}": text for name, text in texts.items()}
    return {
        "name": "mine",
        "enabled": "on",
        "sampling": "100",
        "target": "observation",
        "evaluators": [short],
        **fields,
    }


def test_the_form_stores_only_the_values_that_differ(api, editor, short):
    form = rule_form(short, limit="3", words=" 保証\r\n\r\nété ", strict="true")
    page = editor.post("/project/shop/rules/rule/add/", form)

    assert page.status_code == 302, page.context["form"].errors
    [rule] = api.rows(RULES)
    assert rule["evaluatorAssignments"][0]["parameters"] == {"words": ["保証", "été"], "strict": True}


def test_a_refused_form_names_the_parameter_and_keeps_what_was_typed(api, editor, short):
    page = editor.post("/project/shop/rules/rule/add/", rule_form(short, limit="many", words="kept"))

    assertContains(page, "“check”, limit: It must be a number.")
    assertContains(page, "kept</textarea>")
    assert api.rows(RULES) == []


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), max_size=6) | st.just('["a"]')
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
ANY = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS, lambda of: st.lists(of) | st.dictionaries(TEXTS, of), max_leaves=4
)


@pytest.mark.without_database
@given(
    st.tuples(st.just(["a"]), st.lists(TEXTS))
    | st.tuples(st.just([1]), st.lists(NUMBERS))
    | st.tuples(st.just([]), st.lists(ANY, max_size=3))
    | st.tuples(st.just(1), NUMBERS)
    | st.tuples(st.just(""), TEXTS)
    | st.tuples(st.just(True), st.booleans())
    | st.tuples(st.none(), ANY)
)
def test_a_field_reads_back_the_value_that_it_shows(pair):
    default, value = pair
    field = field_for("name", default)

    assert canonical(field.clean(field.prepare_value(value))) == canonical(value)
