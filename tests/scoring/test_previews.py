import pytest

from tests.support.api import IS_OK
from tests.support.spans import span, where


@pytest.mark.parametrize("target", ["observation", "trace"])
def test_the_impact_is_counted_on_exactly_what_the_rule_has_scored(api, work, later, target):
    evaluator = api.evaluator()
    api.rule(evaluator, target=target, sampling=0.5, filter=[where("name", "any of", ["reply"])])
    api.ingest(*(span(name, trace=f"{n + 1:032x}", output="ok") for n, name in enumerate(["reply", "plan"] * 30)))
    work()
    later(60)
    work()
    inverted = {"sourceCode": IS_OK.replace("==", "!="), "sourceCodeLanguage": "PYTHON"}

    impact = api.call("POST", "/api/v1/impact-previews", {"evaluatorId": evaluator, "evaluator": inverted})

    scored = {execution["observationId"] for execution in api.executions(status="COMPLETED")}
    assert 0 < len(scored) < 30
    assert {change["observationId"] for change in impact["changes"]} == scored
