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


def test_the_first_sample_is_one_with_an_output_and_by_preference_a_generation(api, editor, project):
    def first():
        return project.observations.get(pk=editor.get("/project/shop/evaluators/evaluator/samples/").context["chosen"])

    api.ingest(span("older", start=2, output="a"), span("answer", start=3, output="b"), span("empty", start=4))
    assert first().name == "answer"
    api.ingest(span("call", start=1, type="generation", output="c"))
    assert first().name == "call"
