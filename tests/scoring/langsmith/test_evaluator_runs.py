from tests.scoring.langsmith.conftest import run, send


def test_only_a_rule_that_names_their_environment_scores_the_runs_of_langsmiths_evaluators(api, http, work):
    named = [
        {"type": "stringOptions", "column": "environment", "operator": "any of", "value": ["langsmith-evaluators"]}
    ]
    api.rule(ordinary := api.evaluator())
    api.rule(asking := api.evaluator(), filter=named)
    send(http, [production := run(), scoring := run(session_name="evaluators")])
    work()

    assert [one["observationId"] for one in api.executions(evaluatorId=ordinary)] == [production["id"]]
    assert [one["observationId"] for one in api.executions(evaluatorId=asking)] == [scoring["id"]]
    assert "run of a LangSmith evaluator" in str(api.why({"spanId": scoring["id"], "traceId": scoring["id"]}))
