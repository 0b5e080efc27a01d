import time

import pytest
from pytest_django.asserts import assertContains

from evalhub.traces.sampling import sampling_point
from evaluators.models import Evaluator
from evaluators.services import block_evaluator
from scoring import tasks
from scoring.models import Batch, Execution
from tests.support.api import EVALUATORS, IS_OK
from tests.support.spans import span, where

MIXED = """def evaluate(ctx):
    if ctx.observation.output == "skip":
        return EvaluationResult(skipped="Asked to")
    return EvaluationResult(scores=[Score(name="ok", value={"pass": True, "fail": False}[ctx.observation.output])])
"""


def counts(total, status="COMPLETED", completed=None, errors=0, skipped=0):
    completed = total - errors - skipped if completed is None else completed
    return {
        "status": status,
        "total": total,
        "pending": 0,
        "completed": completed,
        "errors": errors,
        "skipped": skipped,
    }


def test_a_batch_runs_active_and_inactive_evaluators_and_skips_blocked_ones(api, work):
    api.ingest(span(output="ok", start=1e9), span("other"))
    active, inactive, blocked = api.evaluator(), api.evaluator(active=False), api.evaluator()
    block_evaluator(Evaluator.objects.get(pk=blocked), "The key is wrong.")

    batch = api.batch(active, inactive, blocked, filter=[where("name", "any of", ["reply"])])
    assert api.progress(batch) == counts(3, "RUNNING", completed=0) | {"pending": 3}
    work()

    assert api.progress(batch) == counts(3, skipped=1)
    assert {(s["metadata"]["evaluator_id"], s["timestamp"]) for s in api.scores()} == {
        (e, "2001-09-09T01:46:40Z") for e in (active, inactive)
    }
    assert api.executions(evaluatorId=blocked)[0]["skipReason"] == "The evaluator is blocked: The key is wrong."
    assert api.call("GET", f"{EVALUATORS}/{inactive}")["active"] is False


def test_a_mean_leaves_out_skips_and_errors_and_says_so(api, editor, work):
    api.ingest(*(span(output=output) for output in ("pass", "fail", "skip", "error")))
    evaluator = api.evaluator(MIXED)
    batch = api.batch(evaluator)
    work()

    assert api.progress(batch) == counts(4, errors=1, skipped=1)
    for page in (
        f"scoring/batch/{batch}/results/",
        "evaluators/evaluator/",
        f"evaluators/evaluator/{evaluator}/change/",
    ):
        line = '<strong>50 %</strong><span class="muted">, n = 2, 1 skipped, <span class="problem">1 error</span>'
        assertContains(editor.get(f"/project/shop/{page}"), line)
    assertContains(editor.get("/project/shop/"), 'n = 2</a>, 1 skipped, <span class="problem">1 error')


def test_a_repeat_reuses_what_completed_unless_told_to_run_again(api, work):
    api.ingest(span(output="pass"), span(output="error"))
    evaluator = api.evaluator(MIXED)

    def endings(**options):
        batch = api.batch(evaluator, **options)
        work()
        assert api.progress(batch) == counts(2, errors=1)
        assert len(api.scores()) == 1
        return {row["status"]: row["finishedAt"] for row in api.executions(batchId=batch)}

    first, repeated, again = endings(), endings(), endings(rerun=True)

    assert first["COMPLETED"] == repeated["COMPLETED"] != again["COMPLETED"]
    assert first["ERROR"] != repeated["ERROR"]


def test_the_newest_version_that_completed_counts_whatever_the_order(api, project, work):
    fine, broken = span(output="ok"), span(output=None)
    api.ingest(fine, broken)
    evaluator = api.evaluator()
    older = api.batch(evaluator)
    Batch.objects.update(finished_at="2026-01-01T00:00:00Z")
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"sourceCode": IS_OK.replace("output ==", "output.upper() ==")})
    api.batch(evaluator)
    work()
    Batch.objects.filter(pk=older).update(finished_at=None)
    work()

    assert api.verdicts() == sorted([(fine["spanId"], False), (broken["spanId"], False)])
    assert [(score.span_id, score.value) for score in project.scores.filter(superseded=True)] == [
        (fine["spanId"], True)
    ]


def test_a_batch_takes_the_newest_of_its_sample_and_range_and_nothing_that_arrives_later(api, work):
    spans = [span(start=1e9 + n) for n in range(100)]
    api.ingest(*spans)
    batch = api.batch(api.evaluator(), sampling=0.5, limit=10, toStartTime="2001-09-09T01:48:00Z")
    api.ingest(*(span(start=1e9 + 79.5) for _ in range(20)))
    work()

    sampled = [one["spanId"] for one in spans[:80] if sampling_point(one["spanId"]) < 0.5]
    assert {row["observationId"] for row in api.executions(batchId=batch)} == set(sampled[-10:])


def test_a_large_batch_is_worked_a_chunk_at_a_time_and_can_be_cancelled(api, work):
    api.ingest(*(span(start=1e9 + n // 700) for n in range(4200)))
    evaluator = api.evaluator()
    batch = api.batch(evaluator)
    work(tasks.queuing)
    tasks.chunk_runner.step(tasks.chunk_runner.due()[0])

    api.call("POST", f"/api/v1/batches/{batch}/cancel")
    work()

    scored = len(api.scores())
    assert 0 < scored == Execution.objects.count() <= 2000
    assert api.progress(batch) == counts(4200, "CANCELLED", skipped=4200 - scored)
    again = api.batch(evaluator)
    work()
    assert api.progress(again) == counts(4200)


def test_cancelling_costs_another_batch_nothing(api, work):
    api.ingest(span())
    evaluator = api.evaluator()
    cancelled, kept = api.batch(evaluator), api.batch(evaluator)
    work(tasks.queuing)

    api.call("POST", f"/api/v1/batches/{cancelled}/cancel")
    work()

    assert api.progress(kept) == counts(1)


def test_retrying_runs_the_failed_ones_alone(api, editor, work):
    api.ingest(span(output="pass"), span(output="pass"))
    batch = api.batch(api.evaluator(MIXED, active=False))
    work()
    failed, untouched = Execution.objects.order_by("pk")
    Execution.objects.filter(pk=failed.pk).update(status="ERROR", error_code="INTERNAL_ERROR")

    assertContains(
        editor.post(f"/project/shop/scoring/batch/{batch}/retry/", follow=True), "Queued 1 failed execution again."
    )
    assert api.progress(batch)["status"] == "RUNNING"
    work()

    assert api.progress(batch) == counts(2)
    assert Execution.objects.get(pk=untouched.pk).finished_at == untouched.finished_at
    assert len(api.scores()) == 2


@pytest.mark.parametrize(("target", "total"), [("trace", 3), ("session", 1)])
def test_a_disabled_rule_brings_its_filter_and_target(api, work, target, total):
    roots = [span("turn", session="s" if n else None) for n in range(3)]
    api.ingest(*roots, *(span("tool", parent=root) for root in roots for _ in range(2)), span("other"))
    counter = api.evaluator("def evaluate(ctx):\n    return {'scores': [Score(name='n', value=len(ctx.trace))]}")
    rule = api.rule(counter, enabled=False, target=target, filter=[where("name", "any of", ["tool"])])

    batch = api.call("POST", "/api/v1/batches", {"ruleId": rule})
    work()

    assert batch["total"] == total
    assert api.progress(batch["id"]) == counts(total)
    assert [(score["subject"]["kind"], score["value"]) for score in api.scores()] == [
        (target, 3 if target == "trace" else 6)
    ] * total


def test_the_dialog_says_what_will_happen_and_then_that_happens(api, editor, project, work):
    api.ingest(*(span(id=f"{n + 1:016x}", start=time.time() - n * 86400 - 60) for n in range(40)))
    inactive, blocked = api.evaluator(name="Sleeper", active=False), api.evaluator(name="Stuck")
    block_evaluator(Evaluator.objects.get(pk=blocked), "No credit.")
    form = {"evaluators": [inactive, blocked], "target": "observation", "period": "30d", "sampling": "50"}
    sampled = sum(sampling_point(f"{n + 1:016x}") < 0.5 for n in range(30))

    estimate = editor.post("/project/shop/scoring/batch/estimate/", form)
    editor.post("/project/shop/scoring/batch/add/", form)
    work()

    assertContains(estimate, f"{sampled} of 30 observations will be evaluated")
    assertContains(estimate, "<strong>Sleeper</strong> is inactive. It will run")
    assertContains(estimate, "<strong>Stuck</strong> is blocked and will not run: No credit.")
    assert api.progress(project.batches.get().pk) == counts(2 * sampled, skipped=sampled)


@pytest.mark.parametrize(("across", "query"), [("0", "ids={}"), ("1", "q=reply")])
def test_the_evaluate_action_hands_on_the_ticked_rows_or_all_that_match(api, editor, project, across, query):
    api.ingest(span(), span())
    ticked = project.observations.first().pk
    action = {"action": "evaluate", "index": 0, "select_across": across, "_selected_action": ticked}

    response = editor.post("/project/shop/traces/observation/?q=reply", action)

    assert response.url == f"/project/shop/scoring/batch/add/?{query.format(ticked)}"


def test_the_form_refuses_a_filter_with_an_error(api, editor, project):
    form = {"evaluators": api.evaluator(), "target": "observation", "sampling": 100, "filter": '[{"column": "nope"}]'}

    assertContains(editor.post("/project/shop/scoring/batch/add/", form), "there is no column “nope”")
    assert not project.batches.exists()


def test_the_cancel_action_stops_the_ticked_batches_alone(api, editor, project):
    evaluator = api.evaluator()
    ticked, _ = api.batch(evaluator), api.batch(evaluator)

    editor.post("/project/shop/scoring/batch/", {"action": "cancel", "_selected_action": ticked})

    assert [batch.status for batch in project.batches.order_by("pk")] == ["CANCELLED", "RUNNING"]
