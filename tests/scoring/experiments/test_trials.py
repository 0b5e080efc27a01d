"""An inactive evaluator counts in a run only if someone chose it for that run."""

import pytest

from evaluators.models import Evaluator
from scoring.executions.assignments import Assignment
from scoring.experiments.models import Experiment
from tests.support.api import EVALUATORS
from tests.support.experiments import MATCHES, attach, compare, make_dataset, send_run

BROKEN = "def evaluate(ctx):\n    raise ValueError"
STRICT = MATCHES.replace('"right"', '"strict"')


def reading(api, **limits):
    found = compare(api, "a", "b", **limits)
    runs = [[found[side][key] for key in ("items", "scores", "isRunning")] for side in ("baseline", "candidate")]
    return found | {"baseline": runs[0], "candidate": runs[1]}


def send_runs(api, work, *evaluators):
    dataset = make_dataset(api, 8, *evaluators)
    for run in "ab":
        for item in send_run(api, dataset, run, "11111110"):
            api.call("POST", "/api/public/scores", {"name": "sent", "value": 1, "traceId": item["traceId"]})
    work()


def test_a_drafts_batch_over_observations_leaves_a_run_as_it_was(api, work):
    send_runs(api, work, api.evaluator(MATCHES))
    before = reading(api)
    drafts = [api.evaluator(source, active=False) for source in (BROKEN, STRICT, MATCHES.replace("==", "!="))]

    batch = api.batch(*drafts, limit=8)
    api.batch(drafts[1], target="trace")
    work()

    assert (api.progress(batch)["completed"], api.progress(batch)["errors"]) == (16, 8)
    assert (reading(api), before["verdict"]) == (before, "passed")


@pytest.mark.parametrize("way", ["dataset", "run", "scored again"])
def test_an_inactive_evaluator_that_was_chosen_can_be_gated_on(api, work, way):
    right, draft = api.evaluator(MATCHES), api.evaluator(STRICT, active=False)
    send_runs(api, work, right)
    api.batch(draft)
    work()
    assert reading(api, min="strict=0.9")["verdict"] == "cannot tell"

    if way == "dataset":
        attach(api, "quiz", right, draft)
    elif way == "run":
        version = Evaluator.objects.get(pk=draft).version
        for run in Experiment.objects.all():
            run.stored_assignments.create(version=version, **Assignment(version.evaluator).columns())
    else:
        api.batch(draft, experimentIds=["a", "b"])
    work()

    assert [reading(api, min=f"strict={least}")["verdict"] for least in (0.8, 0.9)] == ["passed", "failed"]


def test_what_a_rule_scored_stays_when_its_evaluator_is_deactivated_edited_and_tried(api, work):
    api.rule(live := api.evaluator(STRICT))
    send_runs(api, work, api.evaluator(MATCHES))
    before = reading(api, min="strict=0.9")

    api.call("PATCH", f"{EVALUATORS}/{live}", {"active": False, "sourceCode": STRICT.replace("==", "!=")})
    api.batch(live, limit=8)
    work()

    assert (reading(api, min="strict=0.9"), before["verdict"]) == (before, "failed")
