"""What is known of a run as a whole, without a look at its single results."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple, TypedDict, cast

import msgspec

from evalhub.work.delays import Delay, delay_among
from scoring.scores.summaries import DistributionJson

from ..models import Score, ScoreConfig
from ..scores.models import OF_EXPERIMENT
from .contents import executions_of
from .measures import Measure, Reliability
from .models import Experiment
from .trials import trials_of

# How long the items that a sender has not sent yet are taken to be on their way.
PATIENCE = timedelta(seconds=30)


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


class Totals(msgspec.Struct):
    # How many of the results that are there are in each state.
    states: dict[str, int]
    items: int
    # How often most of its items were run.
    repetitions: int
    flaky: int
    replaced: int
    began: datetime | None
    latency_ms: float | None
    # The cost of all the spans in the results' traces.
    cost: float | None


class ScoreTotals(NamedTuple):
    # This has the ruler in it where that tells it from another score. The distribution has the score's own name.
    name: str
    distribution: DistributionJson
    headline: str
    items: int
    scored_by: str
    is_mixed: bool
    flaky: int
    # If higher is better, and if lower is.
    reliabilities: tuple[Reliability | None, Reliability | None]

    @classmethod
    def of(cls, name: str, measure: Measure, *, is_repeated: bool) -> "ScoreTotals":
        higher, lower = (measure.reliability(lower_is_better=one) if is_repeated else None for one in (False, True))
        overall, items, flaky = measure.overall, len(measure.values), len(measure.flaky) if is_repeated else 0
        label = measure.ruler.label
        return cls(name, overall.as_json(), overall.headline, items, label, measure.is_mixed, flaky, (higher, lower))

    @property
    def n(self) -> int:
        return self.distribution["n"]

    @property
    def mean(self) -> float | None:
        return self.distribution["mean"]


class Overview:
    """The totals can be stored. The rest follows the clock, the experiment's row or the project's settings."""

    # The names of scores that are better when lower, beside the project's.
    stated_lower: Collection[str] = ()

    def __init__(self, experiment: Experiment, totals: Totals, scores: dict[str, ScoreTotals]) -> None:
        self.experiment, self.totals, self._scores = experiment, totals, scores

    def score_totals(self) -> dict[str, ScoreTotals]:
        return self._scores

    @cached_property
    def marked_lower(self) -> set[str]:
        return ScoreConfig.objects.lower_is_better(self.experiment.project_id)

    def is_lower_better(self, name: str) -> bool:
        return name in self.marked_lower or name in self.stated_lower

    @property
    def repetitions(self) -> int:
        return max(self.totals.repetitions, self.experiment.repetitions)

    @cached_property
    def counts(self) -> Counts:
        states, experiment = Counter(self.totals.states), self.experiment
        if experiment.kind == Experiment.Kind.SENT:
            absent = max(experiment.expected_items - self.totals.items, 0) * self.repetitions
        else:
            absent = max(experiment.expected_items * experiment.repetitions - states.total(), 0)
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

    @cached_property
    def delay(self) -> Delay | None:
        if not self.counts["pending"]:
            return None
        experiment = self.experiment
        executions = trials_of([experiment])[experiment.pk].leave_out(executions_of(experiment))
        return delay_among(*(rows.filter(due_at__isnull=False) for rows in (experiment.items, executions)))

    @cached_property
    def given_scores(self) -> list[Score]:
        return _given_scores([self.experiment])

    @cached_property
    def run_scores(self) -> list[Score]:
        """The newest of each name. Those that were given before all of its present results began are outdated."""
        newest = {score.name: score for score in self.given_scores if score.experiment_id == self.experiment.public_id}
        return [score for score in newest.values() if not (began := self.totals.began) or score.updated_at >= began]

    @property
    def run_numbers(self) -> dict[str, float]:
        return {score.name: float(score.value) for score in self.run_scores if isinstance(score.value, int | float)}


def share_queries(runs: Sequence[Overview]) -> None:
    """Ask once for all of a list's runs what each would ask for itself."""
    scores = _given_scores([run.experiment for run in runs]) if runs else []
    for run in runs:
        run.given_scores, run.marked_lower = scores, runs[0].marked_lower


def _given_scores(experiments: Sequence[Experiment]) -> list[Score]:
    """The scores of these runs as a whole."""
    own = Score.objects.current().filter(OF_EXPERIMENT, experiment_id__in=[one.public_id for one in experiments])
    return list(own.filter(project=experiments[0].project_id).order_by("name", "updated_at", "pk"))
