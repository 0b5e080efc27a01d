"""What an alert measures. The real check and the look back over a week both ask here."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import BigIntegerField, Count, F, Func, Q, QuerySet, Sum, Value
from django.utils import timezone

from evalhub.lib.numbers import distinct_numbers
from evaluators.contract.results import Status
from evaluators.contract.values import DataType
from evaluators.models import Evaluator
from scoring.scores.models import SUM_SCALE, full_name

from ..analytics.causes.finding import Causes
from ..analytics.periods import Period
from ..models import Execution
from .models import WINDOWS, Alert
from .watching import watch_of

Measure = Alert.Measure
_WEEK = timedelta(days=7)
_SLOTS_PER_WINDOW = 12


class Reading(NamedTuple):
    n: int
    total: float

    def value(self, alert: Alert) -> float | None:
        if alert.measure in (Measure.SCORE, Measure.ERROR_RATE):
            return self.total / self.n / SUM_SCALE if self.n else None
        return self.total / SUM_SCALE if alert.measure == Measure.COST else self.n

    def is_bad(self, alert: Alert) -> bool | None:
        """The answer is None if there is too little to go by, which leaves an alert as it is."""
        if alert.measure in (Measure.NO_DATA, Measure.BLOCKED):
            return bool(self.n) == (alert.measure == Measure.BLOCKED)
        value = self.value(alert)
        if value is None or (alert.measure != Measure.COST and self.n < alert.min_count):
            return None
        return value > alert.threshold if alert.is_above else value < alert.threshold


class _Seconds(Func):
    """A time as the whole seconds since 1970."""

    template = "floor(extract(epoch FROM %(expressions)s))::bigint"
    output_field = BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **options: Any) -> Any:
        seconds = Func(Value("%s"), *self.source_expressions, template="CAST(strftime(%(expressions)s) AS integer)")
        return seconds.as_sql(compiler, connection)


def _evaluators(alert: Alert) -> QuerySet[Evaluator]:
    return alert.project.evaluators.existing().filter(**({"pk": alert.evaluator_id} if alert.evaluator_id else {}))


class Gauge:
    """An alert's measure as it stands now."""

    def __init__(self, alert: Alert) -> None:
        self.alert, self.watch = alert, watch_of(alert)
        # It is also the problem of a stored alert whose score has changed its type.
        self.problem = self.watch.problem if self.watch and alert.measure == Measure.SCORE else ""

    def rows(self) -> tuple[QuerySet, str, Sum]:
        """The rows of any time, the field that dates them, and what is summed."""
        alert, watch = self.alert, self.watch
        if alert.measure == Measure.COST:
            of_evaluator = Q(evaluator=alert.evaluator_id) if alert.evaluator_id else Q()
            return alert.project.judge_calls.filter(of_evaluator), "created_at", Sum(F("cost") * SUM_SCALE)
        if alert.measure == Measure.ERROR_RATE:
            live = Execution.objects.filter(evaluator__in=list(_evaluators(alert)), is_live=True)
            # An error counts until its retry has ended.
            ran = live.filter(later_status__in=["", Status.PENDING]).exclude(status=Status.SKIPPED)
            return ran, "finished_at", Sum(Value(SUM_SCALE), filter=Q(status=Status.ERROR))
        if not watch:
            return alert.project.observations.all(), "start_time", Sum(Value(0.0))
        scores = watch.selection.where(start=None, end=None).scores()
        if watch.data_type == DataType.NUMERIC:
            return scores, "timestamp", Sum(F("number") * SUM_SCALE)
        counted = Q(label=watch.label) if watch.flag is None else Q(number=float(watch.flag))
        return scores, "timestamp", Sum(Value(SUM_SCALE), filter=counted)

    @cached_property
    def reading(self) -> Reading:
        if self.alert.measure == Measure.BLOCKED:
            return Reading(_evaluators(self.alert).filter(state=Evaluator.State.BLOCKED).count(), 0)
        if self.watch:
            return Reading(0, 0) if self.problem else Reading(*self.watch.sums())
        (rows, time, total), period = self.rows(), Period.last(timedelta(seconds=self.alert.window_seconds))
        rows = rows.filter(**{f"{time}__gte": period.start, f"{time}__lt": period.end})
        found = rows.aggregate(n=Count("*"), total=total)
        return Reading(found["n"], found["total"] or 0)

    @property
    def is_rate(self) -> bool:
        if self.watch and self.alert.measure == Measure.SCORE:
            return self.watch.is_rate
        return self.alert.measure == Measure.ERROR_RATE

    @property
    def cause(self) -> str:
        """A sentence about the segment that does most to make a score's figure bad, if one stands out."""
        if not self.watch or self.alert.measure != Measure.SCORE:
            return ""
        return Causes(self.watch.selection, self.watch.choice).lead

    def __str__(self) -> str:
        if self.problem:
            return f"It cannot be checked. {self.problem}"
        sentences = [self._finding()]
        if self.watch and (others := self.watch.left_out):
            sentences.append(
                f"It counts the scores {self.watch.selection.origin}, and not {others:,} more of that name."
            )
        if self.watch and self.alert.measure == Measure.SCORE:
            sentences.append(self.watch.mixed_defaults[:400])
        return " ".join(filter(None, sentences))

    def _finding(self) -> str:
        alert, reading = self.alert, self.reading
        window, value = f"the last {WINDOWS[alert.window_seconds]}", reading.value(alert)
        if alert.measure == Measure.BLOCKED:
            blocked = _evaluators(alert).filter(state=Evaluator.State.BLOCKED)[:5]
            reasons = [f"{one} is blocked: {one.blocked_reason[:300]}" for one in blocked]
            return " ".join(reasons) or "No evaluator is blocked."
        if alert.measure == Measure.NO_DATA:
            return f"There were {reading.n or 'no'} {self._subject()} in {window}."
        if reading.is_bad(alert) is None or value is None:
            return f"Too little to go by: {reading.n:,} of the {alert.min_count:,} needed in {window}."
        scale, pattern = (100, "{} %") if self.is_rate else (1, "${}" if alert.measure == Measure.COST else "{}")
        shown, limit = map(pattern.format, distinct_numbers([value * scale, alert.threshold * scale]))
        rule = f"it fires {'above' if alert.is_above else 'below'} {limit}"
        return f"The {self._subject()} was {shown} in {window} (n = {reading.n:,}); {rule}."

    def _subject(self) -> str:
        alert, watch = self.alert, self.watch
        if alert.measure == Measure.ERROR_RATE:
            return f"error rate of {alert.evaluator or 'all evaluators'}"
        if alert.measure == Measure.COST:
            return f"cost of {alert.evaluator or 'all judges'}"
        if not watch:
            return "observations"
        name = full_name(alert.score, watch.selection.variant or "")
        if alert.measure == Measure.NO_DATA:
            return f"scores of {name}"
        if alert.label and not watch.flag:
            return f"share of “{watch.label}” in {name}"
        return f"{'pass rate' if watch.flag else 'mean'} of {name}"


def look_back(gauge: Gauge) -> Iterator[tuple[datetime, Reading]]:
    """The readings of the past week, twelve to a window."""
    length = gauge.alert.window_seconds // _SLOTS_PER_WINDOW
    end = timezone.now().replace(microsecond=0) + timedelta(seconds=1)
    slot_count = int(_WEEK.total_seconds()) // length + _SLOTS_PER_WINDOW
    start = end - timedelta(seconds=length * slot_count)
    rows, time, total = gauge.rows()
    rows = rows.filter(**{f"{time}__gte": start, f"{time}__lt": end})
    by_slot = rows.annotate(slot=(_Seconds(time) - int(start.timestamp())) / length).values_list("slot")
    slots = {slot: Reading(n, amount or 0) for slot, n, amount in by_slot.annotate(n=Count("*"), amount=total)}
    # Before the first row there was nothing to watch.
    for last in range(max(min(slots, default=slot_count - 1), _SLOTS_PER_WINDOW - 1), slot_count):
        parts = [slots[slot] for slot in range(last - _SLOTS_PER_WINDOW + 1, last + 1) if slot in slots]
        reading = Reading(sum(part.n for part in parts), sum(part.total for part in parts))
        yield start + timedelta(seconds=length * (last + 1)), reading
