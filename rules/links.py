"""Which executions a rule has asked for, and which of those it counts."""

from collections.abc import Collection

from django.db.models import F, Q

from evalhub.db import among, insert_missing_rows
from scoring.models import Execution

from .models import RuleExecution

_IS_CURRENT = Q(group__gt="") | Q(revision=F("observation__revision"))


def add_links(pairs: Collection[tuple[int, int]]) -> None:
    """Each pair is a rule's id and that of an execution that becomes its own. Within a transaction on SCORES."""
    current = Execution.objects.filter(among("pk", (pk for _, pk in pairs)), _IS_CURRENT)
    evaluators = dict(current.values_list("pk", "evaluator_id"))
    rows = [{"rule_id": rule_id, "execution_id": pk, "counted_for": evaluators.get(pk)} for rule_id, pk in pairs]
    insert_missing_rows(RuleExecution, rows)


def stop_counting_outdated(observation_ids: Collection[int]) -> None:
    """Call this for observations that were sent again with other content."""
    outdated = Execution.objects.filter(among("observation_id", observation_ids)).exclude(_IS_CURRENT)
    RuleExecution.objects.filter(execution__in=outdated).update(counted_for=None)
