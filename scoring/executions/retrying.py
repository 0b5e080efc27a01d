"""Runs failed executions again, with the newest version of their evaluator and on their target as it is now."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from django.db.models import Q, QuerySet

from evalhub.db import SCORES, among, read_rows, write_transaction
from evalhub.db.keyset import Keyset
from evaluators.contract.results import Status
from evaluators.models import Evaluator
from scoring.models import Batch, Execution, GateCondition, SkipCause, StoredOverrides

from .gates import Condition
from .jobs import Demand
from .keys import current_targets, key_of
from .queueing import Request, ensure_executions
from .transitions import Configuration

_RETRIES_PER_STEP = 500


class _Failed(NamedTuple):
    pk: int
    observation_id: int
    group: str
    evaluator_id: int
    overrides_key: str
    trigger: str
    is_live: bool


def retry_executions(project_id: int, executions: QuerySet[Execution]) -> int:
    """Retry the failed ones that nothing has replaced, and return how many there were."""
    count = 0
    has_failed = Q(Q(status=Status.ERROR) | Q(skip_cause=SkipCause.BLOCKED), later_status="", due_at=None)
    for ids in in_steps(executions.filter(has_failed)):
        with write_transaction(project_id, SCORES):
            count += len(retry(project_id, Execution.objects.filter(among("pk", ids), has_failed)))
    return count


def in_steps(failed: QuerySet[Execution]) -> Iterator[list[int]]:
    """Yield the ids of those whose evaluator can run, as many at a time as one transaction takes."""
    runnable = failed.filter(evaluator__deleted_at=None).exclude(evaluator__state=Evaluator.State.BLOCKED)
    return Keyset("pk").pages(runnable.values_list("pk", flat=True), _RETRIES_PER_STEP)


def retry(project_id: int, failed: QuerySet[Execution], batch: Batch | None = None) -> dict[int, int]:
    """Return for each failed execution the one that retries it, which may be itself. In a transaction on SCORES."""
    rows = read_rows(failed, _Failed)
    evaluators = Evaluator.objects.select_related("version").in_bulk({row.evaluator_id for row in rows})
    targets = current_targets(project_id, [key_of(row) for row in rows])
    conditions: dict[int, set[Condition]] = defaultdict(set)
    for pk, *columns in GateCondition.objects.filter(among("execution_id", (row.pk for row in rows))).values_list(
        "execution_id", *Condition._fields
    ):
        conditions[pk].add(Condition._make(columns))
    alike = defaultdict(list)
    for row in rows:
        gates = frozenset() if any(one.gate_id is None for one in conditions[row.pk]) else conditions[row.pk]
        if key_of(row) in targets:
            alike[row.evaluator_id, row.overrides_key, row.trigger, row.is_live, frozenset(gates)].append(row)
    retries: dict[int, int] = {}
    for (evaluator_id, overrides_key, trigger, is_live, gates), same in alike.items():
        version = evaluators[evaluator_id].current
        wanted = list(dict.fromkeys(targets[key_of(row)] for row in same))
        overrides = StoredOverrides.objects.by_key(evaluator_id, [overrides_key])[overrides_key]
        request = Request(Configuration(version, overrides), list(gates), wanted)
        demand = Demand(trigger, is_live, batch.pk if batch else None, is_retry=True, rerun=bool(batch and batch.rerun))
        ensured = ensure_executions([request], demand)
        retries |= {row.pk: ensured.ids[version.pk, targets[key_of(row)]] for row in same}
    return retries
