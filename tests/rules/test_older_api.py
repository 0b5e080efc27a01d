from tests.support.api import IS_OK, RULES
from tests.support.spans import span, where

OLDER_EVALUATORS, OLDER_RULES = "/api/public/unstable/evaluators", "/api/public/unstable/evaluation-rules"
CODE = {"type": "code", "name": "ok", "sourceCode": IS_OK, "sourceCodeLanguage": "PYTHON"}


def test_an_evaluator_is_known_by_its_name_and_its_rule_scores(api, work):
    first = api.call("POST", OLDER_EVALUATORS, CODE)
    body = {"name": "r", "evaluator": {"name": "ok", "scope": "project"}, "target": "observation", "enabled": True}
    rule = api.call("POST", OLDER_RULES, body | {"sampling": None, "filter": None})
    second = api.call("POST", OLDER_EVALUATORS, CODE | {"sourceCode": IS_OK.replace("==", "!=")})
    api.ingest(one := span(output="ok"))
    work()

    assert (second["id"], second["version"], second["evaluationRuleCount"]) == (first["id"], 2, 1)
    assert (rule["status"], api.verdicts()) == ("active", [(one["spanId"], False)])
    api.refusal("POST", OLDER_RULES, body, 409)
    api.refusal("DELETE", f"{OLDER_EVALUATORS}/{first['id']}", status=409)
    api.call("DELETE", f"{OLDER_RULES}/{rule['id']}")
    api.call("DELETE", f"{OLDER_EVALUATORS}/{first['id']}")
    assert api.call("GET", OLDER_EVALUATORS)["data"] == []


def test_a_judge_and_a_rule_on_experiments_read_back_as_they_were_sent(api, provider):
    provider.connect(api)
    score = {"description": "Which?", "categories": ["a", "b"], "shouldAllowMultipleMatches": False}
    output = {"dataType": "CATEGORICAL", "reasoning": {"description": "Why?"}, "score": score}
    judge = api.call("POST", OLDER_EVALUATORS, {"name": "j", "prompt": "Is {{x}} good?", "outputDefinition": output})
    sent = {
        "target": "experiment",
        "filter": [where("name", "any of", ["a"])],
        "mapping": [{"variable": "x", "source": "expected_output"}],
    }
    body = {"name": "r", "evaluator": {"name": "j", "scope": "project"}, "enabled": True}
    rule = api.call("POST", OLDER_RULES, body | sent)["id"]

    changed = api.call("PATCH", f"{OLDER_RULES}/{rule}", {"enabled": False})

    assert (judge["prompt"], judge["variables"], judge["outputDefinition"]) == ("Is {{x}} good?", ["x"], output)
    assert {key: changed[key] for key in sent} == sent
    assert api.call("GET", OLDER_RULES)["data"] == [changed]
    assert api.call("GET", f"{RULES}/{rule}")["filter"][-1] == where("isExperimentItemRootSpan", "=", True)
