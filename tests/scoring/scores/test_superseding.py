from tests.support.api import EVALUATORS
from tests.support.listener import verdict
from tests.support.spans import span

SHORT = """def evaluate(ctx):
    return EvaluationResult(scores=[Score(name="short", value=ctx.parameters["most"] > 60)])
"""


def run(api, work, evaluator, **overrides):
    api.call("POST", "/api/v1/batches", {"evaluatorAssignments": [{"evaluatorId": evaluator} | overrides]})
    work()


def test_a_result_replaces_only_those_with_the_same_parameters_and_new_content_replaces_all(api, project, work):
    def current():
        return sorted(project.scores.current().values_list("variant", "execution__version__number"))

    evaluator = api.evaluator(SHORT, parameters={"most": 80})
    api.ingest(one := span(output="a"))
    run(api, work, evaluator)
    run(api, work, evaluator, parameters={"most": 50})
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"parameters": {"most": 70}})

    run(api, work, evaluator)
    assert current() == [("", 2), ("most=50", 1)]
    run(api, work, evaluator, parameters={"most": 50})
    assert current() == [("", 2), ("most=50", 2)]
    api.ingest(span(output="b", trace=one["traceId"]) | {"spanId": one["spanId"]})
    run(api, work, evaluator)
    assert current() == [("", 2)]


def test_a_newer_version_replaces_a_result_that_differs_only_in_its_mapping(api, project, provider, work):
    provider.connect(api)
    provider.respond = lambda request: verdict(True)
    judge = api.judge(prompt="Is {{text}} fine?", variableMapping=[{"variable": "text", "source": "output"}])
    api.ingest(span(input="a", output="b"))
    run(api, work, judge, variableMapping=[{"variable": "text", "source": "input"}])
    api.call("PATCH", f"{EVALUATORS}/{judge}", {"prompt": "Is {{text}} good?"})

    run(api, work, judge)

    assert sorted(project.scores.values_list("variant", "superseded"))[0] == ("", False)
    assert (project.scores.count(), project.scores.current().count()) == (2, 1)
