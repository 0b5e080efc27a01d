"""What a rule runs in a check. It is loaded once, and every call asks the database whether it is still the same."""

from dataclasses import dataclass, replace
from typing import Any

from evalhub.db import Given, Prepared
from evaluators.kinds import Code, Scorer
from scoring.executions.assignments import Assignment

from ..models import Rule

_MAX_KEPT = 1000
_OF_EVALUATORS = ("version_id", "revision", "name", "state", "blocked_reason", "daily_budget")

_state = Prepared(
    lambda: (
        Rule.objects.filter(project_id=Given("project"), pk=Given("rule"))
        .order_by("evaluators__id")
        .values("created_at", "revision", "enabled", *(f"evaluators__{name}" for name in _OF_EVALUATORS))
    )
)


@dataclass(frozen=True, eq=False)
class Step:
    assignment: Assignment
    program: Scorer
    variant: str


@dataclass(frozen=True)
class Plan:
    rule: Rule
    # By the evaluator's id, in the rule's order.
    steps: dict[int, Step]

    @property
    def has_judges(self) -> bool:
        return any(step.program.is_paid for step in self.steps.values())


_plans: dict[int, tuple[list[dict[str, Any]], Plan]] = {}


def find_plan(project_id: int, rule_id: int) -> Plan | None:
    state = _state(project=project_id, rule=rule_id)
    if (kept := _plans.get(rule_id)) and kept[0] == state:
        return kept[1]
    if not state or (rule := Rule.objects.filter(pk=rule_id).first()) is None:
        return None
    plan = Plan(rule, {one.evaluator.pk: _step(one, rule.time_limit) for one in rule.assignments})
    if len(_plans) >= _MAX_KEPT:
        _plans.clear()
    _plans[rule_id] = state, plan
    return plan


def _step(assignment: Assignment, time_limit: float) -> Step:
    program = assignment.program
    if isinstance(program, Code):
        # So that the sandbox ends a loop that nobody waits for any more.
        program = replace(program, timeout=min(program.timeout, time_limit))
    return Step(assignment, program, assignment.overrides.variant)
