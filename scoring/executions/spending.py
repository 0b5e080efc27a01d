"""What judges have cost, and what their daily budgets still allow."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from statistics import fmean

from django.db.models import Sum
from django.utils import timezone

from evalhub.db import insert_rows
from evalhub.lib.text import dump_json
from evalhub.llm.pricing.prices import BYTES_PER_TOKEN, expected_usage
from evalhub.llm.services import Model
from evaluators.contract.results import Result
from evaluators.models import Evaluator
from scoring.models import Execution, JudgeCall

from .assignments import Assignment

_RECENT_CALLS = 100
_SEARCHED_CALLS = 1000


def record_calls(results: Sequence[tuple[Evaluator, int | None, Result]]) -> None:
    """Store each result's attempts. It comes with its evaluator and the id of its execution, which may be gone.

    An inline check has no execution, so its calls are stored without their texts.
    """
    existing = set(Execution.objects.filter(pk__in=[pk for _, pk, _ in results]).values_list("pk", flat=True))
    rows = [
        {"project_id": evaluator.project_id, "evaluator_id": evaluator.pk}
        | {"execution_id": pk if pk in existing else None}
        | asdict(attempt)
        for evaluator, pk, result in results
        for attempt in result.attempts
    ]
    ids = insert_rows(JudgeCall, rows, shared={"created_at": timezone.now()})
    JudgeCall.objects.filter(pk__in=[pk for pk, row in zip(ids, rows, strict=True) if not row["execution_id"]]).detach()


def charge_uncounted(evaluator: Evaluator, model: Model, result: Result) -> None:
    """A budget has to hold against a server that reports no tokens too, so such an answer is charged by its size."""
    for attempt in result.attempts:
        if evaluator.daily_budget is not None and attempt.cost is None and attempt.reply:
            sent, received = len(dump_json(attempt.prompt).encode()), len(attempt.reply.encode())
            attempt.cost = model.cost(expected_usage(sent, received / BYTES_PER_TOKEN))


def spent_today(evaluator: Evaluator) -> float:
    """Return what the judge's calls have cost since midnight UTC."""
    midnight: datetime = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    return evaluator.calls.filter(created_at__gte=midnight).aggregate(spent=Sum("cost"))["spent"] or 0


def is_over_budget(evaluator: Evaluator) -> bool:
    return evaluator.daily_budget is not None and spent_today(evaluator) >= evaluator.daily_budget


def recent_mean(assignment: Assignment, column: str) -> float | None:
    """Return a column's mean over the judge's latest answered calls: those with these overrides, if there are any."""
    calls = assignment.evaluator.calls.filter(error="").order_by("-created_at")
    recent = calls.values_list("execution__overrides_key", column)[:_SEARCHED_CALLS]
    own = assignment.overrides.key
    values = [value for key, value in recent if key == own] or [value for _, value in recent]
    known = [value for value in values[:_RECENT_CALLS] if value is not None]
    return fmean(known) if known else None


def affordable_calls(evaluator: Evaluator, model: Model, in_flight: int, wanted: int) -> int:
    """Calls in flight count at what this model's latest ones cost. Until there are any, calls go one at a time."""
    if evaluator.daily_budget is None:
        return wanted
    left = evaluator.daily_budget - spent_today(evaluator)
    if left <= 0:
        return 0
    recent = evaluator.calls.filter(error="").order_by("-created_at").values_list("model", "cost")[:_RECENT_CALLS]
    # Calls that cost nothing say little once a price has been entered.
    costs = [cost for name, cost in recent if name == model.name and cost]
    if costs:
        return min(wanted, max(int(min(left / fmean(costs), wanted + in_flight)), 1) - in_flight)
    return wanted if model.cost(expected_usage(1000, 1000)) == 0 else min(wanted, 1 - in_flight)
