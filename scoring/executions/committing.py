"""Stores the results of executions together with their scores, in one transaction."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.utils import timezone

from evalhub.db import SCORES, among, insert_rows, write_transaction
from evalhub.work.leases import Lease
from evaluators.contract.results import Status
from evaluators.models import Version
from scoring.models import Execution, Score, SkipCause, TargetKind, WantedBy
from scoring.review.filling import fill_review_queues
from scoring.scores.checked import supersede_checked
from scoring.scores.superseding import settle

from . import gates, transitions
from .claiming import outdated
from .imported_scores import supersede_imported
from .jobs import FinishedJob


def commit(version: Version, lease: Lease, finished_jobs: list[FinishedJob]) -> None:
    """End the executions that the lease still holds, and decide what waits for them."""
    ids = [finished.job.pk for finished in finished_jobs]
    with write_transaction(lease.project_id, SCORES):
        revisions = dict(lease.held(ids).select_for_update(of=["self"]).values_list("pk", "observation__revision"))
        held = [_unless_outdated(one, revisions[one.job.pk]) for one in finished_jobs if one.job.pk in revisions]
        standing = _results_that_stand([one.job.pk for one in held if one.result.call_error])
        ran, withdrawn = [], defaultdict(list)
        for one in held:
            if one.job.pk in standing:
                withdrawn[SkipCause.CALL_FAILED, str(one.result.call_error)].append(one.job.pk)
            elif one.skip_cause:
                withdrawn[SkipCause(one.skip_cause), one.result.skip_reason].append(one.job.pk)
            else:
                ran.append(one)
        for (cause, reason), unrun in withdrawn.items():
            transitions.withdraw(unrun, cause, reason)
        transitions.finish(ran)
        # An execution that ran again still has the scores of its earlier run, which the new ones replace.
        Score.objects.filter(among("execution_id", (one.job.pk for one in ran))).delete()
        store_scores(lease.project_id, [(one.job.pk, version, one) for one in ran])
        settle([version.evaluator_id], [one.job.target for one in held])
        gates.follow_results(lease.project_id, [(version, one) for one in held])
    lease.ids.difference_update(ids)


def store_scores(project_id: int, ended: Sequence[tuple[int, Version, FinishedJob]]) -> None:
    """Store the scores of results, each of which comes with the id of its execution."""
    now = timezone.now()
    shared = {"project_id": project_id, "source": Score.Source.EVAL.value, "created_at": now, "updated_at": now}
    rows = [row for one in ended for row in _score_rows(*one)]
    supersede_checked(project_id, rows)
    insert_rows(Score, rows, shared=shared)
    supersede_imported(project_id, rows)
    fill_review_queues(project_id, {row["trace_id"] for row in rows})


def _results_that_stand(failed_ids: list[int]) -> set[int]:
    """A failed call says nothing against a verdict on the same content, which a batch was only asking for again."""
    rerun = Execution.objects.filter(among("pk", failed_ids), status=Status.COMPLETED, wanted_by=WantedBy.BATCHES)
    return set(rerun.values_list("pk", flat=True))


def _unless_outdated(finished: FinishedJob, revision: int) -> FinishedJob:
    return finished if finished.job.target.group or finished.job.target.revision == revision else outdated(finished.job)


def _score_rows(execution_id: int, version: Version, finished: FinishedJob) -> list[dict[str, Any]]:
    if not finished.loaded:
        return []
    sample, kind = finished.loaded.sample, finished.job.target.group.partition(":")[0]
    is_session = kind == TargetKind.SESSION
    shared = {
        "execution_id": execution_id,
        "evaluator_id": version.evaluator_id,
        "variant": finished.job.overrides.variant,
        "trace_id": "" if is_session else sample.trace_id,
        "span_id": "" if kind else sample.id,
        "session_id": sample.session_id if is_session else "",
        "in_experiment": sample.in_experiment,
        "environment": finished.loaded.environment,
        # So that a backfill fills the past, and not today.
        "timestamp": sample.start_time,
    }
    return [shared | Score.values_of(score) for score in finished.result.scores]
