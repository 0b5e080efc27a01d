"""What checks would have answered for the targets of a batch."""

from collections import Counter, defaultdict
from itertools import groupby
from typing import NamedTuple

from evaluators.contract.results import Status
from evaluators.contract.values import DataType, ScoreValue
from scoring.executions.assignments import with_its_gates
from scoring.models import Batch, Score, SkipCause

from .models import Outcome
from .plans import Step
from .running import Obstacle, StepResult, decisive, held_back


class _Ended(NamedTuple):
    observation_id: int
    group: str
    pk: int
    evaluator_id: int
    shown_status: str
    unrun_cause: str
    skip_cause: str
    skip_reason: str
    error_code: str


def count_outcomes(batch: Batch) -> Counter[Outcome]:
    """Count the targets on which all of the batch's evaluators have ended."""
    assignments = [stored.assignment for stored in batch.stored_assignments.select_related("evaluator__version")]
    gates_first = sorted(assignments, key=lambda one: len(with_its_gates(assignments, one.evaluator.pk)))
    steps = [Step(one, one.program, "") for one in gates_first]
    flags = defaultdict(list)
    booleans = Score.objects.filter(execution__batch_items__batch=batch, data_type=DataType.BOOLEAN)
    for pk, name, number in booleans.values_list("execution", "name", "number").iterator():
        flags[pk].append((name, bool(number)))
    rows = batch.executions.order_by("observation_id", "group").values_list(*_Ended._fields)
    outcomes: Counter[Outcome] = Counter()
    for _, of_target in groupby(map(_Ended._make, rows.iterator()), key=lambda row: row[:2]):
        ended = {row.evaluator_id: row for row in of_target if _has_ended(row)}
        if len(ended) == len(steps):
            results: dict[int | None, StepResult] = {}
            for step in steps:
                row, gate = ended[step.assignment.evaluator.pk], results.get(step.assignment.gate_id)
                results[row.evaluator_id] = (gate and held_back(step, gate)) or _result(step, row, flags[row.pk])
            outcomes[decisive(results.values()).outcome] += 1
    return outcomes


def _has_ended(row: _Ended) -> bool:
    unrun = (SkipCause.CANCELLED, SkipCause.OUTDATED, SkipCause.STOPPED)
    return row.shown_status != Status.PENDING and (row.unrun_cause or row.skip_cause) not in unrun


def _result(step: Step, row: _Ended, flags: list[tuple[str, bool]]) -> StepResult:
    if row.shown_status == Status.ERROR:
        return StepResult.failure(step, row.error_code, "")
    if SkipCause.BLOCKED in (row.unrun_cause, row.skip_cause):
        return StepResult.failure(step, Obstacle.EVALUATOR_BLOCKED, "")
    scores = [ScoreValue(name=name, value=flag, data_type=DataType.BOOLEAN) for name, flag in flags]
    return StepResult.without_failure(step, [] if row.skip_reason else scores, row.skip_reason)
