"""A retry of a rule's failed execution runs with the values that the rule has now, and is the rule's own too.

So are the executions of a batch that catches up on what the rule missed.
"""

from collections.abc import Collection, Iterator

from django.dispatch import receiver

from evalhub.db import among, insert_rows
from scoring.batches.chunks import caught_up
from scoring.executions import gates
from scoring.executions.overrides import Overrides
from scoring.executions.retrying import PresentOverrides, Retries, finding_overrides, retried
from scoring.executions.targets import Target
from scoring.models import Execution, GateCondition

from .links import add_links
from .models import Rule, RuleAssignment, RuleExecution


def _links(execution_ids: Collection[int]) -> Iterator[tuple[RuleExecution, Overrides]]:
    """Yield the executions' links to the rules that still run their evaluators, each with that rule's overrides."""
    links = RuleExecution.objects.filter(among("execution_id", execution_ids))
    assigned = RuleAssignment.objects.filter(rule__in=links.values("rule")).select_related("evaluator__version")
    present = {(one.rule_id, one.evaluator_id): one.assignment.overrides for one in assigned}
    columns = (f"execution__{name}" for name in ("evaluator", "overrides_key", "retried_with", "observation", "group"))
    for link in links.select_related("execution").only("rule", *columns):
        if overrides := present.get((link.rule_id, link.execution.evaluator_id)):
            yield link, overrides


@receiver(caught_up)
def take_what_was_missed(batch_id: int, targets: Collection[Target], **_: object) -> None:
    executions = Execution.objects.filter(
        among("observation_id", (target.observation_id for target in targets)), batch_items__batch=batch_id
    )
    for rule_id in Rule.objects.filter(batches=batch_id).values_list("pk", flat=True):
        add_links([(rule_id, pk) for pk in executions.values_list("pk", flat=True)])


@receiver(finding_overrides)
def give_present_overrides(ids: Collection[int], found: PresentOverrides, **_: object) -> None:
    for link, overrides in _links(ids):
        found[link.execution_id][overrides.key] = overrides


@receiver(retried)
def take_retries(retries: Retries, **_: object) -> None:
    new_links, left, moved = [], [], []
    for link, overrides in _links(retries):
        by_key, old_key = retries[link.execution_id], link.execution.overrides_key
        if overrides.key not in by_key and link.execution.retried_with is not None:
            # A batch retries it with values that the rule has corrected already.
            continue
        key = overrides.key if overrides.key in by_key else old_key
        new_links.append((link.rule_id, by_key[key]))
        if key != old_key:
            moved.append((link, key))
            if old_key in by_key:
                # Another rule still has the old values, so the failure goes on as that rule's alone.
                left.append(link.pk)
    RuleExecution.objects.filter(among("pk", left)).delete()
    add_links(new_links)
    _follow_gates(moved)


def _follow_gates(moved: list[tuple[RuleExecution, str]]) -> None:
    """What a rule held back because its gate failed now also goes by the gate's retry, which has this key."""
    keys = {
        (link.rule_id, one.observation_id, one.group, one.evaluator_id, one.overrides_key): key
        for link, key in moved
        if (one := link.execution)
    }
    observation_ids = {link.execution.observation_id for link, _ in moved}
    waiting = GateCondition.objects.filter(
        execution__in=Execution.objects.filter(among("observation_id", observation_ids))
    )
    place = ("execution__rule_links__rule", "execution__observation", "execution__group", "gate", "gate_overrides_key")
    rows = [
        {"execution_id": pk, "gate_id": found[3], "score_name": name, "when": when, "gate_overrides_key": key}
        for pk, name, when, *found in waiting.values_list("execution", "score_name", "when", *place)
        if (key := keys.get(tuple(found))) is not None
    ]
    if rows:
        insert_rows(GateCondition, rows)
        gates.decide(observation_ids)
