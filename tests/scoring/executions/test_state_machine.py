"""Interleaves all that people, senders and workers do, and checks after each step that the figures agree."""

import re
from collections import Counter
from datetime import timedelta
from unittest import mock

from django.db import transaction
from django.utils import timezone
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from evalhub.traces.services import delete_traces
from evaluators.models import Evaluator, Version
from evaluators.services import block_evaluator, set_active, unblock
from rules.figures import live_counts
from rules.models import Rule
from rules.tasks import router
from scoring import tasks
from scoring.batches import chunks
from scoring.executions import claiming
from scoring.executions.retrying import retry_executions
from scoring.models import BatchChunk, Execution, Lane, Score
from tests.support.api import EVALUATORS
from tests.support.spans import span, with_output

SCHEDULERS = [router, tasks.live, tasks.queuing, tasks.chunk_runner, tasks.batch]
OUTPUTS = ["pass", "fail", "error", "skip"]
# An odd version fails on "error". Each score names the content that it saw.
SOURCE = """def evaluate(ctx):
    output = ctx.observation.output
    if output == "skip":
        return EvaluationResult(skipped="Asked to")
    if output == "error" and {version} % 2:
        raise ValueError(output)
    return EvaluationResult(scores=[Score(name="ok", value=output == "pass", comment=output)])
"""
ANY = st.integers(0, 100)
NAMES = st.sampled_from(["gate", "gated"])
BATCHES = st.sampled_from(["gate alone", "gated alone", "both", "behind the gate"])


def pick(items, number):
    return items[number % len(items)]


class Engine(RuleBasedStateMachine):
    def __init__(self, api, project, editor, work, evaluators, rule_id):
        super().__init__()
        self.api, self.project, self.editor, self.work, self.evaluators = api, project, editor, work, evaluators
        self.rule = Rule.objects.get(pk=rule_id)
        self.spans, self.outputs, self.batches, self.versions = [], {}, [], Counter(dict.fromkeys(evaluators, 1))
        self.origins, self.routed, self.skew = {}, {}, timedelta()
        self.savepoint = transaction.savepoint()
        real_now = timezone.now
        self.clock = mock.patch.object(timezone, "now", lambda: real_now() + self.skew)
        self.clock.start()

    def teardown(self):
        try:
            self.all_work_ends()
        finally:
            self.clock.stop()
            chunks._slow_versions.clear()
            transaction.savepoint_rollback(self.savepoint)

    def evaluator(self, name):
        return Evaluator.objects.get(pk=self.evaluators[name])

    @initialize(is_scored=st.booleans())
    def traffic(self, is_scored):
        self.send(OUTPUTS)
        if is_scored:
            self.work(*SCHEDULERS)

    @rule(outputs=st.lists(st.sampled_from(OUTPUTS), min_size=1, max_size=2))
    def send(self, outputs):
        new = [span(output=output) for output in outputs]
        self.spans += new
        self.outputs |= {one["spanId"]: output for one, output in zip(new, outputs, strict=True)}
        self.api.ingest(*new)

    @precondition(lambda self: self.spans)
    @rule(number=ANY, output=st.sampled_from(OUTPUTS))
    def resend(self, number, output):
        one = pick(self.spans, number)
        self.outputs[one["spanId"]] = output
        self.api.ingest(with_output(one, output))

    @precondition(lambda self: self.spans)
    @rule(number=ANY)
    def delete(self, number):
        self.spans.remove(one := pick(self.spans, number))
        delete_traces(self.project, self.project.observations.filter(span_id=one["spanId"]))

    @rule(name=NAMES)
    def edit(self, name):
        self.versions[name] += 1
        source = SOURCE.format(version=self.versions[name])
        self.api.call("PATCH", f"{EVALUATORS}/{self.evaluators[name]}", {"sourceCode": source})

    @rule(name=NAMES, blocks=st.booleans())
    def change_state(self, name, blocks):
        evaluator = self.evaluator(name)
        if evaluator.is_blocked:
            unblock(evaluator, active=True)
        elif blocks:
            block_evaluator(evaluator, "No credit.")
        else:
            set_active(Evaluator.objects.filter(pk=evaluator.pk), not evaluator.is_active)

    @rule(kind=BATCHES, rerun=st.booleans(), is_slow=st.booleans(), is_queued=st.booleans())
    def start_batch(self, kind, rerun, is_slow, is_queued):
        gate, gated = ({"evaluatorId": self.evaluators[name]} for name in ("gate", "gated"))
        assignments = {
            "gate alone": [gate],
            "gated alone": [gated],
            "both": [gate, gated],
            "behind the gate": [gate, gated | {"gate": gate}],
        }[kind]
        if is_slow:
            chunks._slow_versions.update(Version.objects.values_list("pk", flat=True))
        self.batches.append(self.api.batch(evaluatorAssignments=assignments, rerun=rerun))
        if is_queued:
            self.work(tasks.queuing, tasks.chunk_runner)

    @precondition(lambda self: self.batches)
    @rule(number=ANY, action=st.sampled_from(["retry", "cancel"]))
    def act_on_batch(self, number, action):
        self.api.call("POST", f"/api/v1/batches/{pick(self.batches, number)}/{action}")

    @rule()
    def retry_all(self):
        retry_executions(self.project.pk, Execution.objects.all())

    @rule(kind=BATCHES, rerun=st.booleans())
    def a_batch_that_is_cancelled_before_it_runs_changes_nothing(self, kind, rerun):
        def shown():
            scores = sorted(Score.objects.current().values_list("pk", flat=True))
            return live_counts(self.rule), [self.api.progress(batch) for batch in others], scores

        self.all_work_ends()
        others = list(self.batches)
        before, could_restore = shown(), Score.objects.filter(execution__gate_state="closed").exists()
        self.start_batch(kind, rerun, is_slow=True, is_queued=True)
        self.act_on_batch(-1, "cancel")
        self.all_work_ends()
        # A result that a gate had set aside comes back at once for a batch without that gate.
        assert could_restore or shown() == before

    @rule(scheduler=st.sampled_from(SCHEDULERS), number=ANY)
    def one_step(self, scheduler, number):
        if due := scheduler.due():
            scheduler.step(pick(due, number))

    @rule(name=NAMES, lane=st.sampled_from(list(Lane)))
    def a_worker_dies(self, name, lane):
        with claiming.EXECUTIONS.leasing(self.project.pk) as lease:
            claiming.claim(lease, self.evaluator(name).current, lane, 2)
            lease.ids.clear()
        with chunks._CHUNKS.leasing(self.project.pk) as lease:
            for pk in chunks.due_chunks()[:1]:
                lease.take_if_due(pk)
            lease.ids.clear()

    @rule()
    def all_work_ends(self):
        self.skew += timedelta(seconds=31)
        self.work(*SCHEDULERS)

        assert not Execution.objects.filter(due_at__isnull=False).exists()
        assert not BatchChunk.objects.exists()
        assert not self.project.batches.filter(finished_at=None).exists()
        newest = {}
        for row in Execution.objects.filter(status="COMPLETED").select_related("observation").order_by("version_id"):
            if not row.saw_other_content:
                newest[row.evaluator_id, row.observation.span_id] = row.pk
        current = list(Score.objects.current())
        assert sorted(score.execution_id for score in current) == sorted(newest.values())
        assert all(score.comment == self.outputs[score.span_id] for score in current)

    @invariant()
    def executions_are_whole(self):
        scores = Counter(Score.objects.values_list("execution_id", flat=True))
        for row in Execution.objects.all():
            assert row.due_at or (row.status != "PENDING" and row.finished_at and not row.lease)
            assert row.status != "COMPLETED" or scores[row.pk] == 1
            assert row.status != "ERROR" or (row.error_code and not scores[row.pk])
            assert row.status != "SKIPPED" or row.skip_reason
            assert self.origins.setdefault(row.pk, row.trigger) == row.trigger
        current = Counter(Score.objects.current().values_list("evaluator_id", "span_id"))
        assert set(current.values()) <= {1}

    @invariant()
    def batches_count_their_rows(self):
        for batch in self.batches[-3:]:
            counts = self.api.progress(batch)
            rows = Counter(row["status"] for row in self.api.executions(batchId=batch))
            unlisted = counts["total"] - rows.total()
            is_cancelled = self.project.batches.get(pk=batch).was_cancelled
            assert unlisted >= 0
            assert counts["status"] == "RUNNING" or is_cancelled or not (unlisted or counts["pending"])
            assert (counts["completed"], counts["errors"], counts["skipped"], counts["pending"]) == (
                rows["COMPLETED"],
                rows["ERROR"],
                rows["SKIPPED"] + (unlisted if is_cancelled else 0),
                rows["PENDING"] + (0 if is_cancelled else unlisted),
            )

    @invariant()
    def the_rule_counts_each_target_once_for_each_evaluator(self):
        page = self.editor.get(f"/project/shop/rules/rule/{self.rule.pk}/counts/").text
        shown = {label: int(n) for label, n in re.findall(r"<dt>(\w+)</dt><dd><a [^>]+>(\d+)<", page)}
        # A span's earlier content counts, as its scores do, until the rules have seen the new one.
        self.routed |= self.project.observations.filter(arrivals=None).values_list("pk", "revision")
        standing = Counter()
        for row in Execution.objects.filter(is_live=True, later_status=""):
            if row.revision >= self.routed.get(row.observation_id, 0) and row.skip_cause != "cancelled":
                standing[row.status if row.wanted_by == "batches" else row.shown_status] += 1
        labels = {"Completed": "COMPLETED", "Skipped": "SKIPPED", "Failed": "ERROR", "Pending": "PENDING"}
        assert shown == {label: standing[status] for label, status in labels.items()}
        assert standing.total() <= 2 * len(self.spans)


def test_no_order_of_events_makes_a_figure_wrong(api, project, editor, work):
    evaluators = {name: api.evaluator(SOURCE.format(version=1), name=name) for name in ("gate", "gated")}
    gate = {"evaluatorId": evaluators["gate"]}
    rule_id = api.rule(evaluatorAssignments=[gate, {"evaluatorId": evaluators["gated"], "gate": gate}])

    run_state_machine_as_test(
        lambda: Engine(api, project, editor, work, evaluators, rule_id),
        settings=settings(max_examples=6, stateful_step_count=20),
    )
