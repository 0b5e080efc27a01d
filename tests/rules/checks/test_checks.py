import re

import pytest
from pytest_django.asserts import assertContains

from evaluators.models import Evaluator
from evaluators.services import block_evaluator
from rules.models import Rule
from scoring.models import Score
from tests.support.api import EVALUATORS, RULES
from tests.support.spans import span, where

CHECKS = "/api/v1/checks"
PAGES = "/project/shop/rules/rule/"
WANTED = """def evaluate(ctx):
    return EvaluationResult(scores=[Score(name="wanted", value=ctx.observation.output == ctx.parameters["word"])])
"""
BY_OUTPUT = """def evaluate(ctx):
    said = ctx.observation.output
    while said == "loop":
        pass
    if said == "skip":
        return EvaluationResult(scores=[], skipped="Not mine.")
    return EvaluationResult(scores=[Score(name="ok", value={"ok": True, "bad": False, "number": 0}[said])])
"""


def body(rule, output="ok", **more):
    return {"ruleId": rule, "context": {"observation": {"output": output}}} | more


def check(api, rule, output="ok", **more):
    return api.call("POST", CHECKS, body(rule, output, **more))


def ids_of(observation):
    return {"traceId": observation["traceId"], "observationId": observation["spanId"]}


def codes(answer):
    return [result["error"] and result["error"]["code"] for result in answer["results"]]


def current():
    return sorted((score.value, score.execution_id is not None) for score in Score.objects.current())


@pytest.fixture
def evaluator(api):
    return api.evaluator(BY_OUTPUT, name="guard")


@pytest.fixture
def rule(api, evaluator):
    return api.rule(evaluator, target="request")


def test_the_answer_has_each_evaluators_scores_and_nothing_is_stored_without_ids(api, evaluator, rule):
    answer = check(api, rule, "bad")

    assert answer.pop("latencyMs") > 0
    scores = [{"name": "ok", "value": False, "dataType": "BOOLEAN", "comment": None}]
    result = {"evaluator": "guard", "evaluatorId": evaluator, "status": "COMPLETED", "scores": scores}
    assert answer == {"passed": False, "results": [result | {"error": None, "skipReason": None}]}
    assert api.scores() == api.executions() == []


def test_a_false_score_an_error_and_a_loop_stop_a_reply_and_the_page_counts_each(api, rule, editor):
    answers = [check(api, rule, output) for output in ("ok", "number", "skip", "bad", "bad", "unknown")]
    api.call("PATCH", f"{RULES}/{rule}", {"timeLimitSeconds": 0.1})
    answers.append(check(api, rule, "loop"))

    assert [answer["passed"] for answer in answers] == [True] * 3 + [False] * 4
    assert [codes(answer) for answer in answers[-2:]] == [["USER_CODE_ERROR"], ["TIMEOUT"]]
    page = editor.get(f"{PAGES}{rule}/counts/")
    day = page.context["periods"][0]
    assert (day.calls, day.by_outcome) == (7, {"passed": 3, "failed": 2, "erred": 1, "timed_out": 1})
    assert day.median_ms <= day.p95_ms and day.p95_ms >= 100
    assertContains(page, "<strong>2</strong> failed: guard")


def test_old_counts_leave_the_day_and_are_then_deleted(api, rule, editor, later):
    check(api, rule)
    later(2 * 86400)
    assert [period.calls for period in editor.get(f"{PAGES}{rule}/counts/").context["periods"]] == [0, 1]
    later(30 * 86400)
    check(api, rule)

    assert [tally.calls for tally in Rule.objects.get().tallies.all()] == [1]


@pytest.mark.parametrize("gate", [{}, {"when": "failed"}, {"scoreName": "renamed"}])
def test_gates_decide_and_speak_as_on_live_traffic(api, evaluator, work, gate):
    gated = api.evaluator()
    assignments = [{"evaluatorId": gated, "gate": {"evaluatorId": evaluator} | gate}, {"evaluatorId": evaluator}]
    rule = api.rule(target="request", evaluatorAssignments=assignments)
    api.rule(evaluatorAssignments=assignments)
    spans = {output: span(output=output) for output in ("ok", "bad", "skip", "unknown", "number")}
    api.ingest(*spans.values())
    work()
    live = {row["observationId"]: (row["status"], row["skipReason"]) for row in api.executions(evaluatorId=gated)}

    for output, observation in spans.items():
        result = check(api, rule, output)["results"][0]
        assert (result["status"], result["skipReason"]) == live[observation["spanId"]]
    without_verdict = check(api, rule, "number")
    assert (without_verdict["passed"], codes(without_verdict)) == (False, ["GATE_WITHOUT_VERDICT", None])


def test_every_edit_holds_at_once_and_what_did_not_run_does_not_pass(api, evaluator, rule):
    assert check(api, rule)["passed"]
    source = {"type": "code", "sourceCodeLanguage": "PYTHON", "sourceCode": WANTED, "parameters": {"word": "a"}}
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", source)
    assert [check(api, rule, word)["passed"] for word in ("ok", "a")] == [False, True]
    assignments = [{"evaluatorId": evaluator, "parameters": {"word": "b"}}]
    api.call("PATCH", f"{RULES}/{rule}", {"evaluatorAssignments": assignments})
    assert [check(api, rule, word)["passed"] for word in "ab"] == [False, True]

    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"active": False})
    assert ((answer := check(api, rule, "b"))["passed"], codes(answer)) == (False, ["EVALUATOR_INACTIVE"])
    block_evaluator(Evaluator.objects.get(), "No key.")
    assert ((answer := check(api, rule, "b"))["passed"], codes(answer)) == (False, ["EVALUATOR_BLOCKED"])
    api.call("DELETE", f"{EVALUATORS}/{evaluator}")
    assert "is disabled, so nothing was checked" in api.refusal("POST", CHECKS, body(rule), 409)
    api.call("DELETE", f"{RULES}/{rule}")
    assert "has no rule" in api.refusal("POST", CHECKS, body(rule), 404)


def test_a_score_that_does_not_fit_its_config_is_an_error(api):
    config = {"name": "stars", "dataType": "NUMERIC", "minValue": 1, "maxValue": 5}
    config_id = api.call("POST", "/api/public/score-configs", config)["id"]
    score = f"Score(name='x', value=len(ctx.observation.output), config_id='{config_id}')"
    rule = api.rule(
        api.evaluator(f"def evaluate(ctx):\n    return EvaluationResult(scores=[{score}])"), target="request"
    )

    assert check(api, rule)["results"][0]["scores"][0]["name"] == "stars"
    assert codes(check(api, rule, "too long")) == ["INVALID_RESULT"]


def test_a_wrong_request_is_told_what_is_wrong(api, evaluator, rule):
    for wrong, message in [
        ({"context": {}}, "ruleId: This field is required."),
        ({"ruleId": rule}, "context: This field is required."),
        (body(rule, context={"output": "ok"}), "context: the context has no field “output”."),
        (body(api.rule(evaluator)), "ruleId: The rule's target is observation."),
        (body(rule, observationId="1"), "observationId needs traceId"),
        ([], "Invalid data."),
    ]:
        assert api.refusal("POST", CHECKS, wrong).startswith(message)


def test_the_last_verdict_is_stored_once_and_joins_a_trace_that_arrives_later(api, evaluator, rule, work, editor):
    reply = span(output="ok", environment="staging")
    for output in ("bad", "ok", "ok"):
        check(api, rule, output, **ids_of(reply))
    api.ingest(reply)
    work()

    [score], observation = Score.objects.all(), Rule.objects.get().project.observations.get()
    assert (score.value, score.source, str(score.evaluator_id)) == (True, "EVAL", evaluator)
    assert (score.environment, score.timestamp) == ("staging", observation.start_time)
    assert api.verdicts() == [(reply["spanId"], True)]
    assertContains(
        editor.get(observation.get_absolute_url(), follow=True), "gave the score “ok” the value <strong>true"
    )
    check(api, rule, "unknown", observationId=reply["spanId"])
    assert api.scores() == []


def test_scores_of_other_parameters_are_kept_apart_and_all_go_with_their_trace(api, work):
    evaluator, reply = api.evaluator(WANTED, parameters={"word": "a"}), span()
    for word in "ab":
        assignments = [{"evaluatorId": evaluator, "parameters": {"word": word}}]
        check(api, api.rule(target="request", evaluatorAssignments=assignments), "a", traceId=reply["traceId"])

    assert {score.variant: score.value for score in Score.objects.current()} == {"": True, 'word="b"': False}
    api.ingest(reply)
    api.call("DELETE", f"/api/public/traces/{reply['traceId']}")
    work()
    assert not Score.objects.exists()


@pytest.mark.parametrize("is_checked_first", [True, False])
def test_a_live_rule_with_the_same_evaluator_counts_the_observation_once(api, evaluator, rule, work, is_checked_first):
    api.rule(evaluator)
    reply = span(output="ok")
    if is_checked_first:
        check(api, rule, **ids_of(reply))
    api.ingest(reply)
    work()
    if not is_checked_first:
        check(api, rule, **ids_of(reply))

    assert (current(), Score.objects.count()) == ([(True, True)], 2)


def test_it_runs_on_stored_data_only_when_that_is_asked_for(api, rule, work, editor):
    api.ingest(reply := span(output="ok"))
    work()

    assert api.executions() == api.why(reply) == []
    assert "also send a target" in api.refusal("POST", "/api/v1/batches", {"ruleId": rule})
    assert (
        editor.get(f"/project/shop/scoring/batch/add/?rule={rule}").context["form"]["target"].value() == "observation"
    )
    api.batch(ruleId=rule, target="observation")
    work()
    assert api.verdicts() == [(reply["spanId"], True)]


@pytest.mark.without_database
def test_settings_that_would_do_nothing_are_refused_and_the_form_drops_those_that_it_hides(api, evaluator, editor):
    rule = {"name": "r", "target": "request", "evaluatorAssignments": [{"evaluatorId": evaluator}]}
    for wrong in ({"sampling": 0.5}, {"filter": [where("name", "=", "x")]}, {"quietSeconds": 3}):
        assert "checks every call" in api.refusal("POST", RULES, rule | wrong)
    assert "has a time limit" in api.refusal("POST", RULES, rule | {"target": "trace", "timeLimitSeconds": 1})

    form = {"name": "r", "enabled": "on", "target": "request", "time_limit_seconds": 2, "evaluators": [evaluator]}
    hidden = {"sampling": 10, "filter": "nonsense", "period": "all"}
    assertContains(editor.post(f"{PAGES}preview/", form | hidden), "took longer than 2 s")
    page = editor.post(f"{PAGES}add/", form | hidden, follow=True)

    [stored] = api.rows(RULES, target="request")
    assert (stored["filter"], stored["sampling"], stored["timeLimitSeconds"]) == ([], 1, 2)
    assert len(re.findall(f'ruleId"?: "{stored["id"]}"', page.text)) == 3
    assert not Rule.objects.get().batches.exists()


def test_a_dry_run_answers_as_a_save_would_and_stores_nothing(api, project, evaluator, rule):
    before = api.rows(RULES), project.audit_entries.count()
    new = {"name": "new", "evaluatorAssignments": [{"evaluatorId": evaluator}], "dryRun": True}

    made = api.call("POST", RULES, new)
    assert (made["id"], made["evaluatorAssignments"][0]["evaluatorId"]) == (None, evaluator)
    assert api.call("PATCH", f"{RULES}/{rule}", new)["name"] == "new"
    assert "needs at least one" in api.refusal("POST", RULES, new | {"evaluatorAssignments": []})
    assert "cannot change" in api.refusal("PATCH", f"{RULES}/{rule}", new | {"target": "trace"})
    assert "someone else" in api.refusal("PATCH", f"{RULES}/{rule}", new | {"revision": 9}, 409)
    assert (api.rows(RULES), project.audit_entries.count()) == before
