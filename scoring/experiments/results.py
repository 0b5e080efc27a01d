"""A run's results with their scores. Lists, charts, comparisons, the API and release checks read them here."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from statistics import mode
from typing import NamedTuple, Self, TypedDict, cast

from django.db.models import F, Q, Sum
from django.utils import timezone

from evalhub.db import among
from evalhub.work.delays import Delay, delay_among
from evaluators.contract.results import Status
from evaluators.contract.values import DataType
from scoring.scores.summaries import Distribution

from ..executions.models import ExecutionQuerySet
from ..models import Score, ScoreConfig, SkipCause
from .measures import Measure, Reliability, Ruler
from .models import Experiment, Judging
from .run_scores import RunScores
from .trials import Trials

LATENCY, COST = "latency", "cost"
# How long the items that a sender has not sent yet are taken to be on their way.
PATIENCE = timedelta(seconds=30)
# A run that has done nothing for this long had stopped, and its rate counts from when it went on.
_STANDSTILL = timedelta(seconds=5)


class Counts(TypedDict):
    """How many of a run's results are in each state. Each repetition of an item is one."""

    total: int
    scored: int
    pending: int
    failed: int
    errors: int
    skipped: int
    unscored: int
    missing: int


class Unfinished(NamedTuple):
    """An execution that has not given its result a score."""

    version_id: int
    pk: int
    observation_id: int
    evaluator_id: int
    evaluator__name: str
    overrides_key: str
    shown_status: str
    skip_cause: str
    error_message: str
    skip_reason: str

    @property
    def problem(self) -> str:
        """Why it could not do its work. An evaluator's own skip, or its gate's, is no problem."""
        if self.shown_status == Status.ERROR:
            return self.error_message or "It failed."
        was_kept_from_it = self.skip_cause in (SkipCause.BLOCKED, SkipCause.STOPPED)
        return self.skip_reason if self.shown_status == Status.SKIPPED and was_kept_from_it else ""


class Skip(NamedTuple):
    """A result that an evaluator, or its gate, chose not to score."""

    key: str
    result_id: int
    execution: Unfinished


@dataclass(slots=True)
class Result:
    """One repetition of one item."""

    pk: int
    item_id: str
    fingerprint: str
    observation_id: int | None
    trace_id: str
    span_id: str
    is_failed: bool
    latency_ms: float | None
    is_scored: bool = False
    unfinished: tuple[Unfinished, ...] = ()

    @property
    def state(self) -> str:
        if self.is_failed:
            return "failed"
        if self.is_scored and self.observation_id and not self.unfinished:
            return "scored"
        statuses = [one.shown_status for one in self.unfinished]
        if self.observation_id is None or Status.PENDING in statuses:
            return "pending"
        if Status.ERROR in statuses:
            return "errors"
        return "scored" if self.is_scored else "skipped" if statuses else "unscored"


class Results:
    """`stated_lower` names scores that are better when lower, beside the project's. `restored` are replaced results."""

    stated_lower: Collection[str] = ()

    def __init__(
        self, experiment: Experiment, stated_lower: Collection[str] = (), restored: Sequence[Result] = ()
    ) -> None:
        self.experiment, self.stated_lower, self._restored = experiment, stated_lower, restored
        columns = ("pk", "item_id", "fingerprint", "observation_id", "trace_id", "span_id", "is_failed", "latency_ms")
        self.all = [Result(*row) for row in sorted(experiment.items.values_list(*columns))] + list(restored)
        self.items = _by_item(self.all)
        self._trials = Trials(experiment)
        # Before the scores: an execution that ends in between is then pending, never done without its score.
        unfinished = self._unfinished()
        scores = self._trials.other_scores().filter(self._in_traces, project_id=experiment.project_id)
        self._stored = RunScores(experiment, self.items, scores, unfinished.keys())
        self.scores = self._stored.named()
        for result in self.all:
            result.is_scored = result.pk in self._stored.scored
            if own := unfinished.get(result.observation_id):
                result.unfinished = tuple(one for one in own.values() if self._stands(one, result))

    def _stands(self, execution: Unfinished, result: Result) -> bool:
        """Whether no later execution of its evaluator has scored the result."""
        scored_by = self._stored.latest.get((result.pk, execution.evaluator_id), (0, 0))
        if execution.shown_status == Status.PENDING:
            return execution.version_id >= scored_by[0]
        return (execution.version_id, execution.pk) >= scored_by

    @property
    def executions(self) -> ExecutionQuerySet:
        own = Q(observation__in=self.experiment.items.values("observation"))
        if self._restored:
            own |= among("observation_id", (one.observation_id or 0 for one in self._restored))
        return self._trials.other_executions().filter(own, group="")

    @property
    def _in_traces(self) -> Q:
        own = Q(trace_id__in=self.experiment.items.values("trace_id"))
        if self._restored:
            own |= Q(trace_id__in=self.experiment.replaced_results.values("observation__trace_id"))
        return own

    def _unfinished(self) -> dict[int | None, dict[tuple[int, str], Unfinished]]:
        """By observation, then by evaluator and overrides, the newest version's execution that did not complete."""
        found: dict[int | None, dict[tuple[int, str], Unfinished]] = defaultdict(dict)
        executions = self.executions.with_shown_status().filter(revision=F("observation__revision"))
        # What a batch was cancelled before it ran leaves the run as it was.
        rows = executions.exclude(shown_status=Status.COMPLETED).exclude(skip_cause=SkipCause.CANCELLED, due_at=None)
        for one in sorted(map(Unfinished._make, rows.values_list(*Unfinished._fields))):
            found[one.observation_id][one.evaluator_id, one.overrides_key] = one
        return found

    def rulers(self) -> dict[str, list[Ruler]]:
        """The rulers of each score's name, the one that counts first."""
        return {name: [one.ruler for one in found] for name, found in self._stored.measures.items()}

    def measured_by(self, rulers: Mapping[str, Ruler]) -> Self:
        """The same run, in which these rulers count for these names."""
        other = copy.copy(self)
        other.scores = self._stored.named(rulers)
        return other

    def with_measures(self, change: Callable[[Measure], Measure]) -> Self:
        """The same run with other scores, to see what they would do to the verdict."""
        other, stored = copy.copy(self), copy.copy(self._stored)
        stored.measures = {name: list(map(change, own)) for name, own in stored.measures.items()}
        other._stored, other.scores = stored, {name: change(one) for name, one in self.scores.items()}
        return other

    def without(self, keys: Collection[str]) -> Self:
        other = self.with_measures(
            lambda one: replace(one, values={k: v for k, v in one.values.items() if k not in keys})
        )
        other.items = {key: own for key, own in self.items.items() if key not in keys}
        return other

    def judgings_with(self, other: "Results") -> list[Judging]:
        return list(Judging.objects.between(self.experiment, other.experiment))

    @property
    def distributions(self) -> dict[str, Distribution]:
        return {name: replace(measure.overall, name=name) for name, measure in self.scores.items()}

    def measure(self, name: str) -> Measure | None:
        """A score, or else the latency in milliseconds or the cost in US dollars."""
        if name in self.scores or name not in (LATENCY, COST) or name in self.run_numbers:
            return self.scores.get(name)
        return self._measured(name, lambda one: one.latency_ms if name == LATENCY else self._costs.get(one.trace_id))

    def _measured(self, name: str, read: Callable[[Result], float | None]) -> Measure:
        values = {
            key: {one.pk: value for one in own if not one.is_failed and (value := read(one)) is not None}
            for key, own in self.items.items()
        }
        return Measure(name, DataType.NUMERIC, Ruler(), {key: own for key, own in values.items() if own})

    @cached_property
    def lower_is_better(self) -> set[str]:
        marked = ScoreConfig.objects.lower_is_better(self.experiment.project_id)
        return marked | set(self.stated_lower) | ({LATENCY, COST} - self.scores.keys() - self.run_numbers.keys())

    @cached_property
    def repetitions(self) -> int:
        """How often most of its items were run."""
        return max(mode(sorted(map(len, self.items.values()))[::-1] or [1]), self.experiment.repetitions)

    @property
    def is_repeated(self) -> bool:
        return len(self.all) > len(self.items)

    def reliability(self, name: str) -> Reliability | None:
        measure = self.scores.get(name) if self.is_repeated else None
        return measure.reliability(lower_is_better=measure.name in self.lower_is_better) if measure else None

    @property
    def flaky(self) -> set[str]:
        """The items whose repetitions disagree on a score, or of which only some failed."""
        if not self.is_repeated:
            return set()
        sometimes = {key for key, own in self.items.items() if len({one.is_failed for one in own}) > 1}
        return sometimes.union(*(measure.flaky for measure in self.scores.values()))

    @cached_property
    def replaced(self) -> int:
        return self.experiment.replaced_results.count()

    @cached_property
    def problems(self) -> Counter[tuple[str, str]]:
        """How many results lack a score, by the evaluator's name and the reason."""
        return Counter((one.evaluator__name, one.problem) for r in self.all for one in r.unfinished if one.problem)

    @cached_property
    def skips(self) -> dict[int, list[Skip]]:
        """By the evaluator's id."""
        found: dict[int, dict[int, Skip]] = defaultdict(dict)
        for key, result in ((key, one) for key, own in self.items.items() for one in own if one.unfinished):
            for one in result.unfinished:
                if one.shown_status == Status.SKIPPED and not one.problem:
                    found[one.evaluator_id][result.pk] = Skip(key, result.pk, one)
        return {evaluator_id: list(own.values()) for evaluator_id, own in found.items()}

    @property
    def of_all(self) -> str:
        """The words that follow a count of some of its results."""
        return f"of {self.counts['total']} {'results' if self.is_repeated or self.repetitions > 1 else 'items'}"

    @cached_property
    def counts(self) -> Counts:
        states, experiment = Counter(result.state for result in self.all), self.experiment
        if experiment.kind == Experiment.Kind.SENT:
            absent = max(experiment.expected_items - len(self.items), 0) * self.repetitions
        else:
            absent = max(experiment.expected_items * experiment.repetitions - len(self.all), 0)
        states["missing" if experiment.queued_to is None else "pending"] += absent
        return cast(Counts, {name: states[name] for name in Counts.__annotations__} | {"total": states.total()})

    @property
    def has_gaps(self) -> bool:
        return bool(self.counts["failed"] or self.counts["missing"])

    @property
    def _is_recent(self) -> bool:
        return (quiet := self.experiment.quiet_seconds) is not None and quiet < PATIENCE.total_seconds()

    @property
    def is_running(self) -> bool:
        return bool(self.counts["pending"] or (self.counts["missing"] and self._is_recent))

    @property
    def is_mid_round(self) -> bool:
        """Whether its sender seems to be at work on a round of repetitions that only some items have had."""
        return self.is_repeated and self._is_recent and len(set(map(len, self.items.values()))) > 1

    @property
    def done(self) -> int:
        return self.counts["total"] - self.counts["pending"] - self.counts["missing"]

    @cached_property
    def rate(self) -> float:
        """The results a second since the run began, or since it went on after a standstill, as with a retry."""
        since, done, busy_until = self.experiment.created_at, self.done, self.experiment.created_at
        ended = self.experiment.items.exclude(observation=None)
        for before, (start, end) in enumerate(
            sorted(ended.values_list("observation__start_time", "observation__end_time"))
        ):
            if start > busy_until + _STANDSTILL and before < self.done:
                since, done = start, self.done - before
            busy_until = max(busy_until, end)
        return done / max((timezone.now() - since).total_seconds(), 0.001)

    @cached_property
    def delay(self) -> Delay | None:
        pending = (rows.filter(due_at__isnull=False) for rows in (self.experiment.items, self.executions))
        return delay_among(*pending) if self.counts["pending"] else None

    @property
    def time_left(self) -> timedelta | None:
        """None while failed calls wait for another attempt, since the rate so far says nothing about those."""
        is_known = self.done and not self.delay
        return timedelta(seconds=(self.counts["total"] - self.done) / self.rate) if is_known else None

    @cached_property
    def latency_ms(self) -> float | None:
        timed = (
            [one.latency_ms for one in own if one.latency_ms is not None and not one.is_failed]
            for own in self.items.values()
        )
        means = [sum(own) / len(own) for own in timed if own]
        return sum(means) / len(means) if means else None

    @cached_property
    def _costs(self) -> dict[str, float]:
        spans = self.experiment.project.observations.filter(self._in_traces)
        return dict(spans.filter(cost__isnull=False).values_list("trace_id").annotate(Sum("cost")).order_by())

    @property
    def cost(self) -> float | None:
        """The cost of all the spans in the results' traces."""
        return sum(self._costs.values()) if self._costs else None

    @cached_property
    def run_scores(self) -> list[Score]:
        """The newest of each name. Those that were given before all of its present results began are outdated."""
        experiment = self.experiment
        own = experiment.project.scores.current().filter(trace_id="", span_id="", experiment_id=experiment.public_id)
        newest = {score.name: score for score in own.order_by("name", "updated_at", "pk")}
        if newest and self.replaced:
            starts = experiment.items.exclude(observation=None).order_by("observation__start_time")
            began = starts.values_list("observation__start_time", flat=True).first()
            return [score for score in newest.values() if began is None or score.updated_at >= began]
        return list(newest.values())

    @property
    def run_numbers(self) -> dict[str, float]:
        return {score.name: float(score.value) for score in self.run_scores if isinstance(score.value, int | float)}


def _by_item(results: list[Result]) -> dict[str, list[Result]]:
    """The SDKs name an item of local data by its input alone. One with another expected output is another item."""
    if len(once := {one.item_id: [one] for one in results}) == len(results):
        return once
    seen = Counter(item_id for item_id, _ in {(one.item_id, one.fingerprint) for one in results if one.fingerprint})
    items = defaultdict(list)
    for one in results:
        items[f"{one.item_id} {one.fingerprint}" if seen.get(one.item_id, 0) > 1 else one.item_id].append(one)
    return dict(items)
