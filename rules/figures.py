"""What a rule would match, and what it has done."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise

from django.db.models import Count, F, Min, Q, QuerySet
from django.utils import timezone

from evalhub.traces.models import Observation
from evaluators.contract.results import Status
from evaluators.models import Evaluator
from scoring.batches.selection import count_targets, matching_observations
from scoring.executions.assignments import with_its_gates
from scoring.executions.models import ExecutionQuerySet
from scoring.executions.spending import recent_mean
from scoring.executions.targets import GROUP_FIELDS
from scoring.models import Execution, GateState, TargetKind

from .models import Rule
from .services import draft_batch, draft_catch_up

_WEEK = timedelta(days=7)


@dataclass
class Forecast:
    observations: QuerySet[Observation]
    matched: int
    sampled: int
    # Each day with its matches, and those as a share of the busiest day's.
    days: list[tuple[date, int, float]]
    per_day: float


def forecast(rule: Rule) -> Forecast:
    """What the rule, saved or not, matches in the last seven days, counted as its backfill would."""
    now = timezone.now()
    start, today = now - _WEEK, timezone.localdate(now)
    batch, in_week = draft_batch(rule), Q(start_time__gte=start)
    dates = [today - timedelta(days=back) for back in range(_WEEK.days, -1, -1)]
    # Each day is a range in the index. Grouping by date would have the database convert and sort every time.
    midnights = [max(_start_of(day), start) for day in [*dates, today + timedelta(days=1)]]
    within_days = [Q(start_time__gte=begin, start_time__lt=end) for begin, end in pairwise(midnights)]
    observations = matching_observations(batch)
    if field := GROUP_FIELDS.get(rule.target):
        sampled, matched = count_targets(batch, in_week)
        bars = [observations.filter(day).aggregate(n=Count(field, distinct=True))["n"] for day in within_days]
    else:
        # What is dated before the first day or after the last one counts, but has no bar.
        others = [Q(in_week, start_time__lt=midnights[0]), Q(start_time__gte=midnights[-1])]
        counts = [count_targets(batch, part) for part in [*within_days, *others]]
        sampled, matched = map(sum, zip(*counts, strict=True))
        bars = [size for _, size in counts[: len(dates)]]
    # A project with two days of traffic has not had a quiet week.
    first = rule.project.observations.aggregate(first=Min("start_time"))["first"] or now
    days_seen = min(max((now - first) / timedelta(days=1), 1), _WEEK.days)
    days = [(day, size, size / (max(bars) or 1)) for day, size in zip(dates, bars, strict=True)]
    # Without a match, a search for the newest would read the whole week again.
    observations = observations.filter(in_week) if matched else observations.none()
    return Forecast(observations, matched, sampled, days, sampled / days_seen)


def _start_of(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time.min))


def live_counts(rule: Rule) -> dict[str, int]:
    """The rule's matches, and the executions that it wanted of its present evaluators."""
    counts = rule.matches.aggregate(matched=Count("pk"), sampled_out=Count("pk", Q(is_sampled=False)))
    executions = live_executions(rule)
    statuses = dict(executions.live().values_list("shown_status").annotate(Count("pk")))
    counts["resolved"] = executions.resolved().count()
    return counts | {status.lower(): statuses.get(status, 0) for status in Status}


def count_missed(evaluator: Evaluator) -> list[tuple[Rule, int]]:
    """Return the evaluator's rules that have targets left from the time of its block, and how many."""
    rules = evaluator.rules.on_traffic().filter(enabled=True)
    return [(rule, count) for rule in rules if (count := count_targets(draft_catch_up(rule, evaluator))[0])]


@dataclass
class Stage:
    """How many of a rule's targets got past one evaluator's gate."""

    evaluator: Evaluator
    total: int
    reached: int
    # These are the judge's calls that its gate spared, and what they would have cost if that is known.
    unpaid: int | None = None
    saved: float | None = None

    @property
    def share(self) -> float:
        return self.reached / max(self.total, 1)


def funnel(rule: Rule) -> list[Stage]:
    """For a rule with gates: how far the targets got, stage by stage, and what the gates saved."""
    assignments = rule.assignments
    if not any(assignment.gate_id for assignment in assignments):
        return []
    stopped = Q(gate_state=GateState.CLOSED)
    counts = {"total": Count("pk"), "stopped": Count("pk", stopped), "unpaid": Count("pk", stopped & Q(attempts=0))}
    rows = live_executions(rule).standing().values_list("evaluator_id").annotate(**counts)
    by_evaluator = {row[0]: row[1:] for row in rows}
    stages = []
    for assignment in sorted(assignments, key=lambda one: len(with_its_gates(assignments, one.evaluator.pk))):
        total, held_back, unpaid = by_evaluator.get(assignment.evaluator.pk, (0, 0, 0))
        stage = Stage(assignment.evaluator, total, total - held_back)
        if assignment.gate_id and assignment.evaluator.current.is_judge:
            price = recent_mean(assignment, "cost")
            stage.unpaid, stage.saved = unpaid, None if price is None else price * unpaid
        stages.append(stage)
    return stages


def live_executions(rule: Rule) -> ExecutionQuerySet:
    """The executions that the rule asked of its present evaluators, with whatever values it had then."""
    executions = Execution.objects.filter(rule_links__rule=rule, evaluator__in=list(rule.evaluators.all()))
    return (
        executions.filter(revision=F("observation__revision")) if rule.target == TargetKind.OBSERVATION else executions
    )
