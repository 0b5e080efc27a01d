"""What a rule would match, and what it has done."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from django.db.models import Count, Min, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from evalhub.traces.models import Observation
from evaluators.contract.results import Status
from evaluators.models import Evaluator
from scoring.batches.selection import Estimate, estimate_targets, survey_targets
from scoring.executions.assignments import with_its_gates
from scoring.executions.spending import recent_mean
from scoring.models import Execution, GateState, SkipCause

from .models import Rule, RuleExecution
from .services import draft_batch, draft_catch_up

_WEEK = timedelta(days=7)


@dataclass
class Forecast:
    observations: QuerySet[Observation]
    matched: int
    sampled: int
    # False if the matches are so many that a sample stood for them.
    is_exact: bool
    # Each day with its matches, and those as a share of the busiest day's.
    days: list[tuple[date, int, float]]
    per_day: float


def forecast(rule: Rule) -> Forecast:
    """What the rule, saved or not, matches in the last seven days, counted as its backfill would."""
    now = timezone.now()
    start, today = now - _WEEK, timezone.localdate(now)
    survey = survey_targets(draft_batch(rule), Q(start_time__gte=start))
    dates = [today - timedelta(days=back) for back in range(_WEEK.days, -1, -1)]
    # What is dated before the first day or after the last one counts, but has no bar.
    bars = [survey.count_between(_start_of(day), _start_of(day + timedelta(days=1))) for day in dates]
    # A project with two days of traffic has not had a quiet week.
    first = rule.project.observations.aggregate(first=Min("start_time"))["first"] or now
    days_seen = min(max((now - first) / timedelta(days=1), 1), _WEEK.days)
    days = [(day, size, size / (max(bars) or 1)) for day, size in zip(dates, bars, strict=True)]
    sampled = survey.count_sampled(rule.sampling)
    return Forecast(survey.observations, survey.count(), sampled, survey.is_exact, days, sampled / days_seen)


def _start_of(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time.min))


class _Ending(NamedTuple):
    """Executions of a rule that are alike, and that have not simply completed."""

    evaluator_id: int
    shown_status: str
    status: str
    later_status: str
    skip_cause: str
    gate_state: str
    attempts: int
    n: int

    @property
    def is_standing(self) -> bool:
        return not self.later_status and self.skip_cause != SkipCause.CANCELLED


class LiveFigures:
    """What a rule has done. Indexes give the totals, and only the executions that have not completed are read."""

    def __init__(self, rule: Rule) -> None:
        self._rule, evaluators = rule, list(rule.evaluators.values_list("pk", flat=True))
        link = RuleExecution.objects.filter(rule=rule, execution=OuterRef("pk")).values("counted_for")
        self._endings: list[_Ending] = []
        for rare in (Execution.objects.pending(evaluators), Execution.objects.unscored(evaluators).filter(due_at=None)):
            # PostgreSQL would answer EXISTS by reading all of the rule's links.
            own = rare.filter(evaluator=Subquery(link)).with_live_status()
            self._endings += map(_Ending._make, own.values_list(*_Ending._fields[:-1]).annotate(n=Count("*")))
        self._totals = {pk: RuleExecution.objects.filter(rule=rule, counted_for=pk).count() for pk in evaluators}

    def counts(self) -> dict[str, int]:
        """The rule's matches, and the executions that it wanted of its present evaluators."""
        matches = self._rule.matches
        counts = {"matched": matches.count(), "sampled_out": matches.filter(is_sampled=False).count(), "resolved": 0}
        counts |= {status.lower(): 0 for status in Status} | {"completed": sum(self._totals.values())}
        for one in self._endings:
            counts["completed"] -= one.n
            counts[one.shown_status.lower()] += one.n * one.is_standing
            counts["resolved"] += one.n * ((one.status, one.later_status) == (Status.ERROR, Status.COMPLETED))
        return counts

    def funnel(self) -> list["Stage"]:
        """For a rule with gates: how far the targets got, stage by stage, and what the gates saved."""
        assignments = self._rule.assignments
        if not any(assignment.gate_id for assignment in assignments):
            return []
        stages = []
        for assignment in sorted(assignments, key=lambda one: len(with_its_gates(assignments, one.evaluator.pk))):
            own = [one for one in self._endings if one.evaluator_id == assignment.evaluator.pk]
            total = self._totals.get(assignment.evaluator.pk, 0) - sum(one.n for one in own if not one.is_standing)
            stopped = [one for one in own if one.is_standing and one.gate_state == GateState.CLOSED]
            stage = Stage(assignment.evaluator, total, total - sum(one.n for one in stopped))
            if assignment.gate_id and assignment.evaluator.current.is_judge:
                price, unpaid = recent_mean(assignment, "cost"), sum(one.n for one in stopped if not one.attempts)
                stage.unpaid, stage.saved = unpaid, None if price is None else price * unpaid
            stages.append(stage)
        return stages


def live_counts(rule: Rule) -> dict[str, int]:
    return LiveFigures(rule).counts()


def count_missed(evaluator: Evaluator) -> list[tuple[Rule, Estimate]]:
    """Return the evaluator's rules that have targets left from the time of its block, and how many."""
    rules = evaluator.rules.on_traffic().filter(enabled=True)
    return [(rule, size) for rule in rules if (size := estimate_targets(draft_catch_up(rule, evaluator))).chosen]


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


def counted_links(rule: Rule) -> QuerySet[RuleExecution]:
    """To the executions that the rule asked of its present evaluators, with whatever values it had then."""
    return RuleExecution.objects.filter(rule=rule, counted_for__in=list(rule.evaluators.values_list("pk", flat=True)))
