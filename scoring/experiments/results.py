"""A run's results with their scores. Lists, charts, comparisons, the API and release checks read them here."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from statistics import mode
from typing import NamedTuple, Self

from django.utils import timezone

from evaluators.contract.results import Status
from evaluators.contract.values import DataType
from scoring.scores.summaries import Distribution

from .arrivals import arriving_items
from .contents import Contents, Result, Unfinished, by_item, read_contents
from .measures import Measure, Reliability, Ruler
from .models import Experiment, Judging
from .overviews import Overview, ScoreTotals, Totals, share_queries
from .run_scores import named
from .snapshots import Snapshots
from .trials import trials_of

__all__ = ["COST", "LATENCY", "Result", "Results", "Skip", "overviews"]

LATENCY, COST = "latency", "cost"
# A run that has done nothing for this long had stopped, and its rate counts from when it went on.
_STANDSTILL = timedelta(seconds=5)


class Skip(NamedTuple):
    """A result that an evaluator, or its gate, chose not to score."""

    key: str
    result_id: int
    execution: Unfinished


class Results(Overview):
    """`stated_lower` names scores that are better when lower, beside the project's. `restored` are replaced results."""

    _contents = Contents()

    def __init__(
        self, experiment: Experiment, stated_lower: Collection[str] = (), restored: Sequence[Result] = ()
    ) -> None:
        self.experiment, self.stated_lower = experiment, stated_lower
        self.arriving = (
            arriving_items(experiment.project_id).filter(observation__experiment_id=experiment.public_id).count()
        )
        if restored:
            self._hold(read_contents(experiment, trials_of([experiment])[experiment.pk], restored))
        elif stored := (snapshots := Snapshots([experiment])).whole(experiment):
            self.totals, contents = stored
            self._hold(contents)
        else:
            draft = snapshots.begin(experiment)
            self._hold(read_contents(experiment, draft.trials))
            draft.store(self.totals, self.score_totals(), self._contents)

    def _hold(self, contents: Contents) -> None:
        self._contents, self.all = contents, contents.results
        self.items, self.scores = by_item(contents.results), named(contents.measures)

    @cached_property
    def totals(self) -> Totals:  # type: ignore[override]
        contents, latencies = self._contents, self._measured(LATENCY, lambda one: one.latency_ms).values.values()
        means = [sum(own.values()) / len(own) for own in latencies]
        return Totals(
            states=Counter(result.state for result in self.all),
            items=len(self.items),
            repetitions=mode(sorted(map(len, self.items.values()))[::-1] or [1]),
            flaky=len(self.flaky),
            replaced=contents.replaced,
            began=contents.began,
            latency_ms=sum(means) / len(means) if means else None,
            cost=sum(contents.costs.values()) if contents.costs else None,
        )

    def score_totals(self) -> dict[str, ScoreTotals]:
        return {name: ScoreTotals.of(name, one, is_repeated=self.is_repeated) for name, one in self.scores.items()}

    def rulers(self) -> dict[str, list[Ruler]]:
        """The rulers of each score's name, the one that counts first."""
        return {name: [one.ruler for one in found] for name, found in self._contents.measures.items()}

    def measured_by(self, rulers: Mapping[str, Ruler]) -> Self:
        """The same run, in which these rulers count for these names."""
        other = copy.copy(self)
        other.scores = named(self._contents.measures, rulers)
        return other

    def with_measures(self, change: Callable[[Measure], Measure]) -> Self:
        """The same run with other scores, to see what they would do to the verdict. Its totals stay."""
        other, contents = copy.copy(self), copy.copy(self._contents)
        contents.measures = {name: list(map(change, own)) for name, own in contents.measures.items()}
        other.scores = {name: change(one) for name, one in self.scores.items()}
        other._contents, other.totals = contents, self.totals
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
        costs = self._contents.costs
        return self._measured(name, lambda one: one.latency_ms if name == LATENCY else costs.get(one.trace_id))

    def _measured(self, name: str, read: Callable[[Result], float | None]) -> Measure:
        values = {
            key: {one.pk: value for one in own if not one.is_failed and (value := read(one)) is not None}
            for key, own in self.items.items()
        }
        return Measure(name, DataType.NUMERIC, Ruler(), {key: own for key, own in values.items() if own})

    @cached_property
    def lower_is_better(self) -> set[str]:
        stated = self.marked_lower | set(self.stated_lower)
        return stated | ({LATENCY, COST} - self.scores.keys() - self.run_numbers.keys())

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

    @property
    def is_running(self) -> bool:
        return bool(self.arriving) or super().is_running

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

    @property
    def time_left(self) -> timedelta | None:
        """None while failed calls wait for another attempt, since the rate so far says nothing about those."""
        is_known = self.done and not self.delay
        return timedelta(seconds=(self.counts["total"] - self.done) / self.rate) if is_known else None


def overviews(experiments: Sequence[Experiment]) -> list[Overview]:
    """Of runs of one project. The results of one that has no snapshot are read, and let go before the next one's."""
    stored = Snapshots(experiments).overviews() if experiments else {}

    def read(experiment: Experiment) -> Overview:
        run = Results(experiment)
        return Overview(experiment, run.totals, run.score_totals())

    found = [stored.get(one.pk) or read(one) for one in experiments]
    share_queries(found)
    return found
