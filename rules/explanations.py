"""Why an observation was scored, or was not, by each rule and evaluator. It asks what routing asks, in its order."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from django.db.models import Max, Prefetch, Q
from django.utils import timezone

from evalhub.lib.text import dump_json
from evalhub.traces.filters import Condition
from evalhub.traces.models import Observation
from evalhub.traces.sampling import sampling_point
from evaluators.contract.results import Status
from evaluators.models import Evaluator
from scoring.executions.delays import reason_for_delay
from scoring.executions.targets import GROUP_FIELDS, group_members, group_name
from scoring.langsmith.evaluator_runs import ENVIRONMENT, asks_for_evaluator_runs
from scoring.models import Execution, SkipCause, TargetKind

from .checks.stops import stops_of
from .models import Match, Rule, RuleAssignment
from .routing import ROOT_GRACE, as_flag


class Reason(StrEnum):
    SCORED = "SCORED"
    PENDING = "PENDING"
    FAILED = "FAILED"
    SKIPPED = "SKIPPED"
    FILTER_FAILED = "FILTER_FAILED"
    NO_SESSION = "NO_SESSION"
    NOT_ENDED = "NOT_ENDED"
    IMPORTED = "IMPORTED"
    SAMPLED_OUT = "SAMPLED_OUT"
    RULE_DISABLED = "RULE_DISABLED"
    BEFORE_RULE = "BEFORE_RULE"
    EVALUATOR_INACTIVE = "EVALUATOR_INACTIVE"
    EVALUATOR_BLOCKED = "EVALUATOR_BLOCKED"
    CHECK_STOPPED = "CHECK_STOPPED"


@dataclass
class Finding:
    reason: Reason
    message: str
    execution: Execution | None = None


class EvaluatorFinding(NamedTuple):
    evaluator: Evaluator
    finding: Finding


@dataclass
class FailedCondition:
    condition: Condition
    actual: Any

    def __str__(self) -> str:
        if self.actual in (None, "", []):
            shown = "not set" if self.actual is None else "empty"
        else:
            shown = dump_json(self.actual[:200] if isinstance(self.actual, str) else self.actual)
        return f"Not met: {self.condition}. Here it is {shown}."


@dataclass
class Explanation:
    rule: Rule
    failed_conditions: list[FailedCondition]
    # What keeps the whole rule from this observation, if anything does.
    obstacle: Finding | None
    evaluators: list[EvaluatorFinding] = field(default_factory=list)


def explain(observation: Observation) -> list[Explanation]:
    assignments = Prefetch("stored_assignments", RuleAssignment.objects.select_related("evaluator__version"))
    rules = observation.project.rules.on_traffic().prefetch_related(assignments).order_by("pk")
    groups = {kind: group_name(kind, getattr(observation, name)) for kind, name in GROUP_FIELDS.items()}
    own = Q(observation=observation, group="")
    matches = {match.rule_id: match for match in Match.objects.filter(own) | Match.objects.of_groups(groups.values())}
    executions = Execution.objects.filter(own) | Execution.objects.of_groups(groups.values())
    executions = executions.filter(project=observation.project).exclude(skip_cause=SkipCause.CANCELLED, due_at=None)
    history = _History([one for one in executions if one.group or one.revision == observation.revision])
    unrouted = observation.arrivals.exists()

    explanations = []
    for rule in rules:
        match = matches.get(rule.pk)
        # What the rule took stays its own, whatever its filter has become since.
        was_taken = match and (match.group or history.asked.get(rule.pk))
        failed = [] if was_taken else _failed_conditions(rule, observation, groups.get(rule.target))
        explanation = Explanation(rule, failed, _obstacle(rule, observation, failed, match))
        for stored in rule.stored_assignments.all():
            execution = history.latest(stored, groups.get(rule.target, ""))
            finding = explanation.obstacle or _progress(stored, observation, match, execution, unrouted)
            # A batch or another rule may have run the evaluator where this rule did not.
            if execution and execution.status == Status.COMPLETED and finding.execution is None:
                finding = Finding(finding.reason, finding.message, execution)
            explanation.evaluators.append(EvaluatorFinding(stored.evaluator, finding))
        explanations.append(explanation)
    return explanations + _stopped_checks(observation)


class _History:
    """The executions on an observation, its trace and its session, and which rules they belong to."""

    def __init__(self, executions: list[Execution]) -> None:
        self.executions = sorted(executions, key=lambda one: (one.revision, one.version_id, not one.later_status))
        self.asked: dict[int, set[int]] = defaultdict(set)
        self.backfilled: dict[int, set[int]] = defaultdict(set)
        rows = Execution.objects.filter(pk__in=[one.pk for one in executions])
        for pk, asker, backfiller in rows.values_list("pk", "rule_links__rule", "batch_items__batch__rules"):
            self.asked[asker].add(pk)
            self.backfilled[backfiller].add(pk)

    def latest(self, stored: RuleAssignment, group: str) -> Execution | None:
        """The latest with the values that the rule had when it took the target, or else with its present ones."""
        alike = [one for one in self.executions if (one.evaluator_id, one.group) == (stored.evaluator_id, group)]
        if not alike:
            return None
        keys = [
            *(one.overrides_key for one in alike if one.pk in self.backfilled[stored.rule_id]),
            stored.assignment.overrides.key,
            *(one.overrides_key for one in alike if one.pk in self.asked[stored.rule_id]),
        ]
        by_key = {one.overrides_key: one for one in alike}
        return next((by_key[key] for key in reversed(keys) if key in by_key), None)


def _stopped_checks(observation: Observation) -> list[Explanation]:
    explanations: dict[Rule, Explanation] = {}
    for stop in stops_of(observation):
        if stop.rule not in explanations:
            obstacle = Finding(Reason.CHECK_STOPPED, f"An inline check did not pass, {_when(stop.checked_at)}.")
            explanations[stop.rule] = Explanation(stop.rule, [], obstacle)
        why = f"It ended with {stop.code}, which stops a reply." if stop.code else "It gave a score that is false."
        explanations[stop.rule].evaluators.append(EvaluatorFinding(stop.evaluator, Finding(Reason.CHECK_STOPPED, why)))
    return list(explanations.values())


def _failed_conditions(rule: Rule, observation: Observation, group: str | None) -> list[FailedCondition]:
    conditions = rule.conditions.conditions
    if not conditions or (group and group_members(rule.project_id, group).filter(rule.conditions.q()).exists()):
        return []
    columns = [column for c in conditions for column in (as_flag(c.q()), c.column.actual(c.key))]
    row = Observation.objects.filter(pk=observation.pk).values_list(*columns).get()
    return [
        FailedCondition(c, actual)
        for c, holds, actual in zip(conditions, row[::2], row[1::2], strict=True)
        if not holds
    ]


def _obstacle(
    rule: Rule, observation: Observation, failed: list[FailedCondition], match: Match | None
) -> Finding | None:
    if rule.target == TargetKind.SESSION and not observation.session_id:
        return Finding(Reason.NO_SESSION, "The rule scores sessions, and this observation has none.")
    if observation.is_imported and not match:
        return Finding(Reason.IMPORTED, "It was imported, so live rules leave it alone. A batch can score it.")
    if observation.environment == ENVIRONMENT and not match and not asks_for_evaluator_runs(rule.conditions):
        text = f"It is the run of a LangSmith evaluator. A rule must name the environment {ENVIRONMENT} to score it."
        return Finding(Reason.FILTER_FAILED, text)
    if rule.enabled and (unfinished := _unfinished(rule, observation)):
        return unfinished
    if failed:
        return Finding(Reason.FILTER_FAILED, " ".join(map(str, failed)))
    if match and match.is_sampled:
        return None
    point = sampling_point(getattr(observation, GROUP_FIELDS.get(rule.target, "span_id")))
    if point >= rule.sampling:
        shares = f"the rule takes {rule.sampling * 100:g} %, and this one needs more than {point * 100:.3g} %"
        return Finding(Reason.SAMPLED_OUT, f"Sampled out: {shares}.")
    if match:
        return Finding(Reason.SAMPLED_OUT, "Sampled out when it arrived. The rule's rate was raised since.")
    if not rule.enabled:
        return Finding(Reason.RULE_DISABLED, "The rule is disabled.")
    if observation.received_at < rule.created_at:
        return Finding(Reason.BEFORE_RULE, f"It arrived before the rule was created, {_when(rule.created_at)}.")
    if observation.received_at < rule.enabled_at:
        return Finding(Reason.BEFORE_RULE, f"It arrived before the rule was enabled, {_when(rule.enabled_at)}.")
    return None


def _unfinished(rule: Rule, observation: Observation) -> Finding | None:
    if rule.target == TargetKind.OBSERVATION:
        if observation.is_stand_in:
            return Finding(Reason.NOT_ENDED, "This trace has no observation yet. A rule on traces can score it.")
        if observation.is_open:
            return Finding(Reason.NOT_ENDED, "It has not ended. The rule decides on it when its end arrives.")
        until, missing = observation.awaited_until, "the rest of its content"
    else:
        members = group_members(
            rule.project_id, group_name(rule.target, getattr(observation, GROUP_FIELDS[rule.target]))
        )
        until = members.aggregate(last=Max("awaited_until"))["last"]
        missing = f"an unfinished observation of its {rule.target}"
    if until and until > timezone.now():
        return Finding(Reason.PENDING, f"Waiting for {missing}. It gives up waiting {_when(until)}.")
    return None


def _progress(
    stored: RuleAssignment, observation: Observation, match: Match | None, execution: Execution | None, unrouted: bool
) -> Finding:
    rule, evaluator, arrived = stored.rule, stored.evaluator, observation.received_at
    if match and match.due_at and rule.enabled and evaluator.is_active:
        return Finding(
            Reason.PENDING, f"Waiting for the {rule.target} to go quiet, which it does {_when(match.due_at)}."
        )
    if execution:
        return _outcome(execution)
    if evaluator.state == Evaluator.State.BLOCKED:
        return Finding(Reason.EVALUATOR_BLOCKED, f"The evaluator is blocked: {evaluator.blocked_reason}")
    if not evaluator.is_active:
        return Finding(Reason.EVALUATOR_INACTIVE, "The evaluator is inactive, so rules do not run it.")
    if not rule.enabled:
        return Finding(Reason.RULE_DISABLED, "The rule is disabled.")
    if arrived < stored.created_at:
        return Finding(Reason.BEFORE_RULE, f"It arrived before the evaluator was attached, {_when(stored.created_at)}.")
    if arrived < evaluator.state_changed_at:
        since = _when(evaluator.state_changed_at)
        return Finding(Reason.EVALUATOR_INACTIVE, f"It arrived before the evaluator was activated, {since}.")
    if not unrouted:
        return Finding(Reason.BEFORE_RULE, f"It arrived before the rule was last changed, {_when(rule.updated_at)}.")
    if _awaits_root(rule, observation):
        wait = f"for its root, which the filter needs, for at most {ROOT_GRACE.seconds} seconds"
        return Finding(Reason.PENDING, f"Waiting since its arrival {_when(arrived)} {wait}.")
    return Finding(Reason.PENDING, f"Waiting for a worker since its arrival {_when(arrived)}.")


def _awaits_root(rule: Rule, observation: Observation) -> bool:
    roots = observation.project.observations.filter(trace_id=observation.trace_id, is_root=True)
    is_recent = timezone.now() - observation.received_at < ROOT_GRACE
    return is_recent and any(condition.needs_root for condition in rule.conditions.conditions) and not roots.exists()


def _outcome(execution: Execution) -> Finding:
    held = reason_for_delay(execution) if execution.due_at else ""
    reason, message = {
        Status.COMPLETED: (Reason.SCORED, "Scored."),
        Status.PENDING: (Reason.PENDING, f"Pending since it was queued {_when(execution.queued_at)}. {held}".strip()),
        Status.ERROR: (Reason.FAILED, f"Failed with {execution.error_code}: {execution.error_message}"),
        Status.SKIPPED: (Reason.SKIPPED, f"Skipped: {execution.skip_reason}"),
    }[Status(execution.shown_status)]
    return Finding(reason, message, execution)


def _when(moment: datetime) -> str:
    return f"on {timezone.localtime(moment):%Y-%m-%d at %H:%M:%S %Z}"
