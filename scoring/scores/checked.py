"""The scores of inline checks. They have an evaluator but no execution, since their trace may not have arrived.

Where the same evaluator, with the same overrides, also scores the stored target, that score counts and the check's is
kept as superseded. Call all of these within a transaction on SCORES.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from evalhub.db import Given, Prepared, among, insert_rows, update_rows
from evalhub.traces.models import Observation
from scoring.models import Score
from scoring.review.filling import fill_review_queues

_IDENTITY = ("trace_id", "span_id", "evaluator_id", "variant")


class Verdict(NamedTuple):
    """What one evaluator said in a check."""

    evaluator_id: int
    variant: str
    # As `Score.values_of` has them. There are none after an error or a skip.
    scores: list[dict[str, Any]]


class CheckedTarget(NamedTuple):
    project_id: int
    trace_id: str
    span_id: str
    checked_at: datetime
    verdicts: list[Verdict]


_of_target = Prepared(
    lambda: Score.objects.filter(
        project_id=Given("project"), trace_id=Given("trace"), span_id=Given("span"), evaluator__isnull=False
    ).values("id", "evaluator_id", "variant", "execution_id", "superseded", "updated_at")
)
_of_checks = Prepared(
    lambda: Score.objects.filter(
        project_id=Given("project"), trace_id__one_of=Given("traces"), execution=None, evaluator__isnull=False
    ).values("id", *_IDENTITY)
)
_spans = Prepared(
    lambda: Observation.objects.filter(project_id=Given("project"), trace_id__one_of=Given("traces")).values(
        "trace_id", "span_id", "is_root", "environment", "start_time", "experiment_id"
    )
)


def store_checked(target: CheckedTarget) -> None:
    """Replace what earlier checks of the target had from these evaluators. Storing one twice changes nothing."""
    stored = _of_target(project=target.project_id, trace=target.trace_id, span=target.span_id)
    replaced, rows = [], []
    for evaluator_id, variant, scores in target.verdicts:
        rivals = [row for row in stored if (row["evaluator_id"], row["variant"]) == (evaluator_id, variant)]
        checked = [row for row in rivals if row["execution_id"] is None]
        if all(row["updated_at"] < target.checked_at for row in checked):
            replaced += [row["id"] for row in checked]
            is_scored = any(row["execution_id"] and not row["superseded"] for row in rivals)
            rows += [
                {"evaluator_id": evaluator_id, "variant": variant, "superseded": is_scored} | one for one in scores
            ]
    if replaced:
        Score.objects.filter(among("pk", replaced)).delete()
    shared = {"project_id": target.project_id, "trace_id": target.trace_id, "span_id": target.span_id}
    times = dict.fromkeys(["timestamp", "created_at", "updated_at"], target.checked_at)
    insert_rows(Score, rows, shared=shared | times | {"source": Score.Source.EVAL.value})
    if align_checked(target.project_id, [target.trace_id]):
        fill_review_queues(target.project_id, [target.trace_id])


def align_checked(project_id: int, trace_ids: Collection[str]) -> bool:
    """Give checks' scores the environment and the date of their spans. Return whether any of those has arrived."""
    if not (scores := _of_checks(project=project_id, traces=trace_ids)):
        return False
    found = _spans(project=project_id, traces={score["trace_id"] for score in scores})
    spans = {(span["trace_id"], span["span_id"]): span for span in found}
    # A score of the whole trace goes by its first root, or else by its first span.
    last_first = sorted(found, key=lambda span: (not span["is_root"], span["start_time"]), reverse=True)
    spans |= {(span["trace_id"], ""): span for span in last_first}
    rows = [
        {"id": score["id"], "environment": span["environment"], "timestamp": span["start_time"]}
        | {"in_experiment": bool(span["experiment_id"])}
        for score in scores
        if (span := spans.get((score["trace_id"], score["span_id"])))
    ]
    update_rows(Score, rows)
    return bool(rows)


def supersede_checked(project_id: int, rows: Collection[dict[str, Any]]) -> None:
    """Retire the checks' scores whose place these scores of executions take."""
    if rows and (checked := _of_checks(project=project_id, traces={row["trace_id"] for row in rows})):
        scored = {tuple(row[name] for name in _IDENTITY) for row in rows}
        ids = [score["id"] for score in checked if tuple(score[name] for name in _IDENTITY) in scored]
        Score.objects.filter(among("pk", ids)).update(superseded=True)
