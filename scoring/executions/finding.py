"""Queries for the lists of executions, worded so that a rare kind is found without reading a million others."""

from typing import Any

from django.db.models import Q, QuerySet

from evalhub.db import among
from evalhub.projects.models import Project
from evaluators.contract.results import Status
from scoring.models import BatchItem, Execution

from .models import WithShownStatus

# Up to this many executions are quicker to look up by their ids than to find by walking an index.
_FEW = 5000
# Up to this many of a rare status are found once, and not again for the count and for the page.
_MOST_NAMED = 100_000


def within(rows: QuerySet[Any], owner: str, owner_id: int, execution: str = "execution_id") -> Q:
    """It holds at least for the executions of an evaluator, or for those that a batch's or a rule's rows refer to."""
    # Given an equality, PostgreSQL would walk the index of the executions' ids alone, past all that are newer.
    own = rows.filter(Q((f"{owner}__gte", owner_id), (f"{owner}__lte", owner_id)))
    ids = own.order_by(f"-{owner}", f"-{execution}").values_list(execution, flat=True)
    newest = list(ids[: _FEW + 1])
    return among("pk", newest) if len(newest) <= _FEW else Q(pk__range=(ids.last() or 0, newest[0]))


def of_batch(executions: Any, batch_id: int) -> WithShownStatus:
    return executions.filter(within(BatchItem.objects.all(), "batch_id", batch_id)).of_batch(batch_id, in_order=True)


def of_evaluator(executions: WithShownStatus, evaluator_id: int) -> WithShownStatus:
    return executions.filter(
        within(Execution.objects.all(), "evaluator_id", evaluator_id, "pk"), evaluator=evaluator_id
    )


def with_status(executions: WithShownStatus, status: str, project: Project, batch_id: int | None) -> WithShownStatus:
    """The rare statuses are found through the indexes that hold only them."""
    if status == Status.COMPLETED:
        # PostgreSQL takes an equality with an expression to be rare, and would then sort all that meet it.
        return executions.exclude(shown_status__in=[other.value for other in Status if other != Status.COMPLETED])
    executions, evaluators = executions.filter(shown_status=status), project.evaluators.all()
    if status == Status.PENDING:
        return executions.filter(_one_of(Execution.objects.pending(evaluators).values_list("pk", flat=True)))
    ids = Execution.objects.unscored(evaluators).filter(status=status).values_list("pk", flat=True)
    if batch_id:
        ids = ids.union(BatchItem.objects.filter(batch=batch_id, unrun_cause__gt="").values("execution_id"), all=True)
    return executions.filter(_one_of(ids))


def _one_of(ids: QuerySet[Any, int]) -> Q:
    some = list(ids[: _MOST_NAMED + 1])
    return among("pk", some) if len(some) <= _MOST_NAMED else Q(pk__in=ids)
