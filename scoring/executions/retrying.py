"""Runs failed executions again, with the newest version of their evaluator and on their target as it is now."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.dispatch import Signal

from evalhub.db import SCORES, among, read_rows, write_transaction
from evalhub.db.keyset import Keyset
from evaluators.contract.results import Status
from evaluators.models import Evaluator
from scoring.models import Batch, Execution, GateCondition, SkipCause, StoredOverrides
from scoring.scores.superseding import settle

from . import transitions
from .gates import Condition
from .jobs import Demand
from .keys import current_targets, key_of
from .overrides import Overrides
from .queueing import Request, ensure_executions
from .transitions import Configuration

_RETRIES_PER_STEP = 500

# For each failed execution, the overrides that those who asked for it have now, by their keys.
PresentOverrides = dict[int, dict[str, Overrides]]
# For each failed execution, those that retry it, by the keys of their overrides.
Retries = dict[int, dict[str, int]]

# It is sent with the `ids` of failed executions and an empty `PresentOverrides` as `found`, which the rules fill.
finding_overrides = Signal()
# It is sent with `retries`, inside the transaction, so that the rules take the new executions as their own.
retried = Signal()


class _Failed(NamedTuple):
    pk: int
    observation_id: int
    group: str
    evaluator_id: int
    overrides_key: str
    trigger: str
    is_live: bool


def retry_executions(project_id: int, executions: QuerySet[Execution], *, follow_rules: bool = False) -> int:
    """Retry the failed ones that nothing has replaced, and return how many there were.

    With `follow_rules`, one that rules asked for runs with the parameters and the mapping that those have now.
    """
    count = 0
    has_failed = Q(Q(status=Status.ERROR) | Q(skip_cause=SkipCause.BLOCKED), later_status="", due_at=None)
    for ids in in_steps(executions.filter(has_failed)):
        with write_transaction(project_id, SCORES):
            present: PresentOverrides = defaultdict(dict)
            if follow_rules:
                finding_overrides.send(Execution, ids=ids, found=present)
            count += len(_retry(project_id, Execution.objects.filter(among("pk", ids), has_failed), None, present))
    return count


def in_steps(failed: QuerySet[Execution]) -> Iterator[list[int]]:
    """Yield the ids of those whose evaluator can run, as many at a time as one transaction takes."""
    runnable = failed.filter(evaluator__deleted_at=None).exclude(evaluator__state=Evaluator.State.BLOCKED)
    return Keyset("pk").pages(runnable.values_list("pk", flat=True), _RETRIES_PER_STEP)


def retry(project_id: int, failed: QuerySet[Execution], batch: Batch) -> dict[int, int]:
    """Return for each failed execution the one that retries it, which may be itself. In a transaction on SCORES."""
    return {old: new for old, by_key in _retry(project_id, failed, batch, {}).items() for new in by_key.values()}


def _retry(project_id: int, failed: QuerySet[Execution], batch: Batch | None, present: PresentOverrides) -> Retries:
    rows = read_rows(failed, _Failed)
    evaluators = Evaluator.objects.select_related("version").in_bulk({row.evaluator_id for row in rows})
    targets = current_targets(project_id, [key_of(row) for row in rows])
    conditions: dict[int, set[Condition]] = defaultdict(set)
    for pk, *columns in GateCondition.objects.filter(among("execution_id", (row.pk for row in rows))).values_list(
        "execution_id", *Condition._fields
    ):
        conditions[pk].add(Condition._make(columns))
    alike = defaultdict(list)
    known = {key: overrides for by_key in present.values() for key, overrides in by_key.items()}
    for row in rows:
        gates = frozenset() if any(one.gate_id is None for one in conditions[row.pk]) else conditions[row.pk]
        if key_of(row) in targets:
            for key in present.get(row.pk) or [row.overrides_key]:
                alike[row.evaluator_id, key, row.trigger, row.is_live, frozenset(gates)].append(row)
    retries: Retries = defaultdict(dict)
    for (evaluator_id, key, trigger, is_live, gates), same in alike.items():
        overrides = known.get(key) or StoredOverrides.objects.by_key(evaluator_id, [key])[key]
        configuration = Configuration(evaluators[evaluator_id].current, overrides)
        request = Request(configuration, list(gates), list(dict.fromkeys(targets[key_of(row)] for row in same)))
        demand = Demand(trigger, is_live, batch.pk if batch else None, is_retry=True, rerun=bool(batch and batch.rerun))
        ensured = ensure_executions([request], demand)
        for row in same:
            retries[row.pk][key] = ensured.ids[configuration.key, targets[key_of(row)]]
    if moved := [row for row in rows if row.pk in retries and row.overrides_key not in retries[row.pk]]:
        # Values may have gone back to earlier ones, whose execution then stands for itself again.
        revived = {new: None for row in moved for new in retries[row.pk].values()}
        transitions.mark_retried(revived | {row.pk: min(retries[row.pk]) for row in moved})
        settle({row.evaluator_id for row in moved}, moved)
    retried.send(Execution, retries=retries)
    return retries
