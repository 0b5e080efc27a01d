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


def within(links: QuerySet[Any]) -> Q:
    """It holds at least for the executions that these rows of a batch or a rule refer to."""
    ids = links.order_by("-execution_id").values_list("execution_id", flat=True)
    newest = list(ids[: _FEW + 1])
    return among("pk", newest) if len(newest) <= _FEW else Q(pk__range=(ids.last() or 0, newest[0]))


def of_batch(executions: Any, batch_id: int) -> WithShownStatus:
    return executions.filter(within(BatchItem.objects.filter(batch=batch_id))).of_batch(batch_id)


def with_status(executions: WithShownStatus, status: str, project: Project, batch_id: int | None) -> WithShownStatus:
    """The rare statuses are found through the indexes that hold only them."""
    executions, evaluators = executions.filter(shown_status=status), project.evaluators.all()
    if status == Status.COMPLETED:
        return executions
    if status == Status.PENDING:
        return executions.filter(_one_of(Execution.objects.pending(evaluators).values_list("pk", flat=True)))
    ids = Execution.objects.unscored(evaluators).filter(status=status).values_list("pk", flat=True)
    if batch_id:
        ids = ids.union(BatchItem.objects.filter(batch=batch_id, unrun_cause__gt="").values("execution_id"), all=True)
    return executions.filter(_one_of(ids))


def _one_of(ids: QuerySet[Any, int]) -> Q:
    some = list(ids[: _FEW + 1])
    return among("pk", some) if len(some) <= _FEW else Q(pk__in=ids)
