"""A list that reads snapshots says what the tables say, whatever has changed."""

import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from evaluators.models import Evaluator
from scoring.executions.assignments import Assignment
from scoring.experiments import results, snapshots, tasks
from scoring.experiments.models import Experiment, RunChange, Snapshot
from scoring.scores.services import set_lower_is_better
from tests.support.api import EVALUATORS
from tests.support.experiments import MATCHES, make_dataset, run_named, send_run
from tests.support.spans import span, with_output

SCORES = "/api/public/scores"
_TIMELESS = {"quietSeconds": None}
PICKY = MATCHES.replace("    return", "    assert ctx.observation.output != 'no'\n    return")


def listed(api):
    return [run | _TIMELESS for run in api.rows("/api/v1/experiments")]


class Changes:
    """Each public method changes the runs "a" and "b" in one way."""

    def __init__(self, api, project, work, seed):
        self.api, self.project, self._work, self.chance = api, project, work, random.Random(seed)
        self.own, self.other = api.evaluator(MATCHES), api.evaluator(PICKY, name="other")
        self.dataset = make_dataset(api, 3, self.own)
        self.spans = [one for run in "ab" for one in send_run(api, self.dataset, run, "110", process="first")]
        api.batch(self.other)
        work()

    def _span(self):
        return self.chance.choice(self.spans)

    def _score(self, **fields):
        return self.api.call("POST", SCORES, {"name": "sent", "value": self.chance.random()} | fields)

    def repeat(self):
        marks = "".join(self.chance.choices("10F-", k=3))
        self.spans += send_run(self.api, self.dataset, self.chance.choice("ab"), marks, "101", process="first")

    def run_again(self):
        self.spans += send_run(self.api, self.dataset, "b", "01-", process=str(self.chance.random()))

    def score_a_trace(self):
        self._score(traceId=self._span()["traceId"])

    def correct_a_score(self):
        self._score(id="same", traceId=self._span()["traceId"])

    def score_a_run(self):
        self._score(datasetRunId="a")

    def delete_a_score(self):
        self.project.scores.filter(pk=self.chance.choice(self.project.scores.order_by("pk")).pk).delete()

    def add_a_costly_span(self):
        self.api.ingest(span(parent=self._span(), type="generation", cost={"total": 0.25}))

    def price_again(self):
        self.project.observations.filter(trace_id=self._span()["traceId"]).update(cost=self.chance.random())

    def change_an_output(self):
        self.api.ingest(with_output(self._span(), str(self.chance.random())))

    def delete_a_trace(self):
        self.api.call("DELETE", f"/api/public/traces/{self.spans.pop(self.chance.randrange(4))['traceId']}")

    def rename_an_evaluator(self):
        self.api.call("PATCH", f"{EVALUATORS}/{self.other}", {"name": str(self.chance.random())})

    def switch_an_evaluator(self):
        is_active = Evaluator.objects.get(pk=self.other).state == Evaluator.State.ACTIVE
        self.api.call("PATCH", f"{EVALUATORS}/{self.other}", {"active": not is_active})

    def assign_another_evaluator(self):
        run, other = self.project.experiments.get(name="a"), Evaluator.objects.get(pk=self.other)
        run.stored_assignments.all().delete()
        run.stored_assignments.create(version=other.current, **Assignment(other).columns())

    def score_whole_traces(self):
        self.api.batch(self.other, target="trace")

    def let_a_rule_ask_too(self):
        self.project.executions.exclude(group="").update(is_live=True)

    def queue_again(self):
        self.api.batch(self.own, rerun=True)

    def reverse_a_score(self):
        set_lower_is_better(self.project, "right", True)


def test_the_list_follows_every_change(api, project, work):
    changes = Changes(api, project, work, seed=0)
    names = [name for name in vars(Changes) if not name.startswith("_")]
    changes.chance.shuffle(names)
    listed(api)

    for name in names:
        for step in (getattr(changes, name), work):
            step()
            kept = listed(api)
            Snapshot.objects.all().delete()
            assert kept == listed(api), name

    for run in listed(api):
        assert run == api.call("GET", "/api/v1/experiments/verdict", candidate=run["id"])["candidate"] | _TIMELESS


def test_a_worker_takes_the_snapshots_and_a_list_then_reads_no_result(api, work, monkeypatch):
    dataset = make_dataset(api, 3, api.evaluator(MATCHES))
    monkeypatch.setattr(snapshots, "QUIET_SECONDS", 0)

    def queries_with(*names):
        for name in names:
            send_run(api, dataset, name, "110")
        work()
        with CaptureQueriesContext(connection) as queries:
            assert {run["items"]["scored"] for run in listed(api)} == {3}
        assert not any("experiments_runitem" in one["sql"] for one in queries)
        return len(queries)

    assert queries_with("a") == queries_with("b", "c")
    Experiment.objects.get(name="a").delete()
    work(tasks.snapshots)
    assert (Snapshot.objects.count(), RunChange.objects.count()) == (2, 0)


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_a_score_that_arrives_while_a_run_is_read_is_not_lost(api, work, monkeypatch, is_overtaken):
    [item] = send_run(api, make_dataset(api, 1), "a", "1")
    work()
    read = results.read_contents

    def read_and_be_late(*arguments):
        contents = read(*arguments)
        monkeypatch.undo()
        api.call("POST", SCORES, {"name": "late", "value": 1, "traceId": item["traceId"]})
        if is_overtaken:
            listed(api)
        return contents

    Snapshot.objects.all().delete()
    RunChange.objects.all().delete()
    monkeypatch.setattr(results, "read_contents", read_and_be_late)

    assert [[score["name"] for score in run_named(api, "a")["scores"]] for _ in range(2)] == [[], ["late"]]


def test_what_is_deleted_stays_in_no_snapshot(api, work):
    [item] = send_run(api, make_dataset(api, 1), "a", "1")
    api.call("POST", SCORES, {"name": "who", "value": "annika", "traceId": item["traceId"]})
    work()
    listed(api)
    assert b"annika" in bytes(Snapshot.objects.get().contents)

    api.call("DELETE", f"/api/public/traces/{item['traceId']}")

    assert not Snapshot.objects.exists()
