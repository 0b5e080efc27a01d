"""What a rule would match, and what it has done."""

from dataclasses import dataclass
from datetime import date, timedelta

from django.db.models import Count, F, Min, Q, QuerySet
from django.db.models.functions import TruncDate
from django.utils import timezone

from evalhub.traces.filters import between
from evalhub.traces.models import Observation
from evaluators.results import Status
from scoring.batches import count_targets, matching
from scoring.models import Execution, Lane, TargetKind
from scoring.targets import GROUP_FIELDS

from .models import Rule
from .services import draft_batch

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
    batch = draft_batch(rule, between(now - _WEEK))
    observations = matching(batch)
    sampled, matched = count_targets(batch)
    targets = Count(GROUP_FIELDS[rule.target], distinct=True) if rule.target in GROUP_FIELDS else Count("pk")
    by_day = dict(observations.annotate(day=TruncDate("start_time")).values_list("day").annotate(n=targets))
    dates = [timezone.localdate(now) - timedelta(days=back) for back in range(_WEEK.days, -1, -1)]
    busiest = max(by_day.values(), default=1)
    # A project with two days of traffic has not had a quiet week.
    first = rule.project.observations.aggregate(first=Min("start_time"))["first"] or now
    days_seen = min(max((now - first) / timedelta(days=1), 1), _WEEK.days)
    days = [(day, by_day.get(day, 0), by_day.get(day, 0) / busiest) for day in dates]
    return Forecast(observations, matched, sampled, days, sampled / days_seen)


def live_counts(rule: Rule) -> dict[str, int]:
    """The rule's matches, and the executions that it wanted of its present evaluators."""
    counts = rule.matches.aggregate(matched=Count("pk"), sampled_out=Count("pk", Q(is_sampled=False)))
    sampled = rule.matches.filter(is_sampled=True)
    executions = Execution.objects.filter(lane=Lane.LIVE, evaluator__in=list(rule.evaluators.all()))
    if rule.target == TargetKind.OBSERVATION:
        executions = executions.filter(
            observation__in=sampled.values("observation"), group="", revision=F("observation__revision")
        )
    else:
        executions = executions.filter(group__in=sampled.values("group"), group__gt="")
    statuses = dict(executions.values_list("status").annotate(Count("pk")))
    return counts | {status.lower(): statuses.get(status, 0) for status in Status}
