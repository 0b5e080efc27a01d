"""What checks stopped, and what they would have stopped."""

import pytest
from pytest_django.asserts import assertContains

from rules.models import CheckStop
from scoring.models import Batch, Score
from tests.rules.checks.test_checks import BY_OUTPUT, CHECKS, WANTED, body, check, ids_of
from tests.support.spans import span


@pytest.fixture
def rule(api):
    return api.rule(api.evaluator(BY_OUTPUT, name="guard"), name="Replies", target="request")


def test_a_stopped_check_is_explained_on_its_trace_without_the_text(api, editor, rule):
    api.ingest(observation := span())
    check(api, rule, "bad", **ids_of(observation))
    check(api, rule, "a secret", **ids_of(observation))

    [found] = api.why(observation)
    assert (found["ruleName"], found["reason"]) == ("Replies", "CHECK_STOPPED")
    assert [one["message"] for one in found["evaluators"]] == ["It ended with USER_CODE_ERROR, which stops a reply."]
    assert "secret" not in str(list(CheckStop.objects.values()))
    address = CheckStop.objects.first().rule.project.observations.get().get_absolute_url()
    assertContains(editor.get(address, follow=True), "It ended with USER_CODE_ERROR")

    check(api, rule, "ok", **ids_of(observation))
    assert api.why(observation) == []
    api.call("DELETE", f"/api/public/traces/{observation['traceId']}")
    assert not CheckStop.objects.exists()


def test_ids_in_upper_case_name_the_same_trace(api, rule):
    api.ingest(observation := span())
    check(api, rule, "ok", **ids_of(observation))
    check(api, rule, "bad", **{name: value.upper() for name, value in ids_of(observation).items()})

    assert [(score.trace_id, score.value) for score in Score.objects.all()] == [(observation["traceId"], False)]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"context": {}}, "needs an observation"),
        ({"context": {"observation": {}}}, "needs an observation"),
        ({"parameters": {"word": "a"}}, "the rule's values"),
    ],
)
def test_a_check_of_nothing_or_with_values_of_its_own_is_refused(api, rule, more, cause):
    assert cause in str(api.refusal("POST", CHECKS, body(rule) | more))


@pytest.mark.parametrize(("gate_score", "stopped"), [(None, 4), ("renamed", 5)])
def test_trying_on_past_data_counts_what_real_checks_stop(api, editor, work, gate_score, stopped):
    guard, wanted = api.evaluator(BY_OUTPUT), api.evaluator(WANTED, parameters={"word": "ok"})
    gated = {"evaluatorId": wanted, "gate": {"evaluatorId": guard, "scoreName": gate_score}}
    never = api.evaluator(WANTED.replace("==", "!="), parameters={"word": "bad"})
    rule = api.rule(target="request", evaluatorAssignments=[gated, {"evaluatorId": guard}, {"evaluatorId": never}])
    outputs = ["ok", "bad", "bad", "skip", "unknown", "number"]
    api.ingest(*(span(output=output) for output in outputs))
    api.call("POST", "/api/v1/batches", {"ruleId": rule, "target": "observation"})
    work()

    assert sum(not check(api, rule, output)["passed"] for output in outputs) == stopped
    assertContains(
        editor.get(Batch.objects.get().get_absolute_url(), follow=True), f"{stopped} of 6 would have been stopped"
    )
