"""What a batch's evaluators have said. A worker keeps this in the row of a large batch, as it does the counts."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple, Self

import msgspec
from django.db.models import Count, F, Min
from django.utils import timezone

from evaluators.contract.results import Status
from scoring.models import Batch
from scoring.scores.summaries import Bar, Distribution, DistributionJson, Summary, summarize_executions

from .counting import COUNTED_AT_ONCE

_MAX_PROBLEMS = 10
# If the worker dies while it sums a batch up, another does so after this time.
_GIVEN_UP_AFTER = timedelta(minutes=10)


class ScoreResult(msgspec.Struct):
    """What pages show of a `Distribution`, which itself may hold a million values."""

    name: str
    variant: str
    data_type: str
    n: int
    headline: str
    bars: list[Bar]
    as_json: DistributionJson

    @classmethod
    def of(cls, own: Distribution) -> Self:
        return cls(own.name, own.variant, own.data_type, own.n, own.headline, own.bars, own.as_json())


class Problem(NamedTuple):
    """Errors or skips that are alike."""

    shown_status: str
    later_status: str
    unrun_reason: str
    error_message: str
    error_line: int | None
    skip_reason: str
    n: int
    first: int


class EvaluatorResult(msgspec.Struct):
    evaluator_id: int
    errors: int
    skipped: int
    pending: int
    scores: list[ScoreResult]
    # The commonest first.
    problems: list[Problem]
    # The numbers of the versions that its failures were retried with.
    retried_with: list[int]


class Results(msgspec.Struct):
    summed_at: datetime
    # Those that have any executions, in the order of their ids.
    evaluators: list[EvaluatorResult]
    # Whether the executions may have changed since.
    is_behind: bool = False


def results_of(batch: Batch) -> Results:
    """A batch that has just ended is summed up here, until the worker has done so."""
    if batch.results and batch.total > COUNTED_AT_ONCE:
        stored = msgspec.convert(batch.results, Results)
        if not batch.finished_at or batch.finished_at <= stored.summed_at:
            stored.is_behind = not batch.finished_at or batch.is_stale or batch.sum_up_at is not None
            return stored
    return _summed(batch)


def due_batches() -> list[int]:
    return list(Batch.objects.filter(sum_up_at__lte=timezone.now()).values_list("pk", flat=True))


def sum_up(batch_id: int) -> None:
    stored, claim = Batch.objects.filter(pk=batch_id), timezone.now() + _GIVEN_UP_AFTER
    stored.update(sum_up_at=claim)
    for batch in stored:
        stored.update(results=msgspec.to_builtins(_summed(batch)) if batch.total > COUNTED_AT_ONCE else None)
    # A change in the meantime has set another time.
    stored.filter(sum_up_at=claim).update(sum_up_at=None)


def _summed(batch: Batch) -> Results:
    started, summaries = timezone.now(), summarize_executions(batch.executions, only_current=False)
    has_problems = any(summary.errors or summary.skipped for summary in summaries.values())
    problems, retries = _problems(batch) if has_problems else {}, _retries(batch)

    def result(pk: int, summary: Summary) -> EvaluatorResult:
        counts, scores = (summary.errors, summary.skipped, summary.pending), list(map(ScoreResult.of, summary.scores))
        return EvaluatorResult(pk, *counts, scores, problems.get(pk, []), retries.get(pk, []))

    return Results(started, [result(pk, summaries[pk]) for pk in sorted(summaries)])


def _problems(batch: Batch) -> dict[int, list[Problem]]:
    ended = batch.executions.filter(shown_status__in=[Status.ERROR.value, Status.SKIPPED.value])
    groups = ended.values("evaluator_id", *Problem._fields[:-2]).annotate(n=Count("pk"), first=Min("pk"))
    problems: dict[int, list[Problem]] = defaultdict(list)
    for group in groups.order_by("-n", "first").iterator():
        if len(own := problems[group.pop("evaluator_id")]) < _MAX_PROBLEMS:
            own.append(Problem(**group))
    return problems


def _retries(batch: Batch) -> dict[int, list[int]]:
    edited = batch.stored_assignments.exclude(version=F("evaluator__version"))
    first, retries = dict(edited.values_list("evaluator_id", "version__number")), defaultdict(list)
    used = batch.executions.values_list("evaluator_id", "version__number").distinct() if first else ()
    for evaluator_id, number in sorted(used):
        if number > first.get(evaluator_id, number):
            retries[evaluator_id].append(number)
    return retries
