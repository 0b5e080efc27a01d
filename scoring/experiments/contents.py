"""Reads from the tables all that a run's figures are made of."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db.models import F, Min, Q, Subquery, Sum

from evalhub.db import among
from evalhub.traces.models import Observation
from evaluators.contract.results import Status

from ..executions.models import ExecutionQuerySet
from ..models import Execution, SkipCause
from .measures import Measure
from .models import Experiment
from .run_scores import RunScores
from .trials import Trials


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


class Result(msgspec.Struct, array_like=True, gc=False):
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


class Contents(msgspec.Struct):
    """Snapshots store this. A change to it, or to how it is read, needs a migration, since that discards them."""

    results: list[Result] = []
    # The measures of each score's name, the one that counts first.
    measures: dict[str, list[Measure]] = {}
    # By the trace's id.
    costs: dict[str, float] = {}
    replaced: int = 0
    # If some results were replaced, this is when the first of the present ones began.
    began: datetime | None = None
    # Those that have run on its results or scored them, whether or not that counts.
    evaluator_ids: set[int] = set()


def read_contents(experiment: Experiment, trials: Trials, restored: Sequence[Result] = ()) -> Contents:
    """`restored` are replaced results, which then count too."""
    columns = ("pk", "item_id", "fingerprint", "observation_id", "trace_id", "span_id", "is_failed", "latency_ms")
    results = [Result(*row) for row in sorted(experiment.items.values_list(*columns))] + list(restored)
    in_traces = Q(trace_id__in=experiment.items.values("trace_id"))
    if restored:
        in_traces |= Q(trace_id__in=experiment.replaced_results.values("observation__trace_id"))
    # The subquery hides the project's id. PostgreSQL takes a project that its statistics do not know to have one
    # score, and would go through all the results for each.
    in_traces &= Q(project_id=Subquery(Experiment.objects.filter(pk=experiment.pk).values("project_id")))
    executions = executions_of(experiment, restored)
    # Before the scores: an execution that ends in between is then pending, never done without its score.
    unfinished = _unfinished(trials.leave_out(executions))
    scores = trials.other_scores().filter(in_traces)
    stored = RunScores(experiment, by_item(results), scores, unfinished.keys())
    for result in results:
        result.is_scored = result.pk in stored.scored
        if own := unfinished.get(result.observation_id):
            result.unfinished = tuple(one for one in own.values() if _stands(one, result, stored.latest))
    spans = Observation.objects.filter(in_traces, cost__isnull=False)
    costs = dict(spans.values_list("trace_id").annotate(Sum("cost")).order_by())
    replaced = experiment.replaced_results.count()
    began = experiment.items.aggregate(first=Min("observation__start_time"))["first"] if replaced else None
    evaluator_ids = {*executions.values_list("evaluator_id", flat=True).distinct(), *stored.evaluator_ids, *trials.ids}
    return Contents(results, stored.measures, costs, replaced, began, evaluator_ids)


def executions_of(experiment: Experiment, restored: Sequence[Result] = ()) -> ExecutionQuerySet:
    own = Q(observation__in=experiment.items.values("observation"))
    if restored:
        own |= among("observation_id", (one.observation_id or 0 for one in restored))
    return Execution.objects.filter(own, group="")


def _unfinished(executions: ExecutionQuerySet) -> dict[int | None, dict[tuple[int, str], Unfinished]]:
    """By observation, then by evaluator and overrides, the newest version's execution that did not complete."""
    found: dict[int | None, dict[tuple[int, str], Unfinished]] = defaultdict(dict)
    shown = executions.with_shown_status().filter(revision=F("observation__revision"))
    # What a batch was cancelled before it ran leaves the run as it was.
    rows = shown.exclude(shown_status=Status.COMPLETED).exclude(skip_cause=SkipCause.CANCELLED, due_at=None)
    for one in sorted(map(Unfinished._make, rows.values_list(*Unfinished._fields))):
        found[one.observation_id][one.evaluator_id, one.overrides_key] = one
    return found


def _stands(execution: Unfinished, result: Result, latest: Mapping[tuple[int, int], tuple[int, int]]) -> bool:
    """Whether no later execution of its evaluator has scored the result."""
    scored_by = latest.get((result.pk, execution.evaluator_id), (0, 0))
    if execution.shown_status == Status.PENDING:
        return execution.version_id >= scored_by[0]
    return (execution.version_id, execution.pk) >= scored_by


def by_item(results: list[Result]) -> dict[str, list[Result]]:
    """The SDKs name an item of local data by its input alone. One with another expected output is another item."""
    if len(once := {one.item_id: [one] for one in results}) == len(results):
        return once
    seen = Counter(item_id for item_id, _ in {(one.item_id, one.fingerprint) for one in results if one.fingerprint})
    items = defaultdict(list)
    for one in results:
        items[f"{one.item_id} {one.fingerprint}" if seen.get(one.item_id, 0) > 1 else one.item_id].append(one)
    return dict(items)
