"""Means and distributions of scores, always beside the counts of what has none."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple, TypedDict

from django.db.models import Count, OuterRef, Q, Subquery

from evalhub.lib.numbers import distinct_numbers, short_number
from evalhub.traces.filters.columns import any_of
from evaluators.contract.results import Result, Status
from evaluators.contract.values import DataType
from evaluators.models import Evaluator
from scoring.executions.models import WithShownStatus
from scoring.models import Execution, Score

RECENT = 500

MAX_BARS = 10
_REST = "All others"
_MAX_SCORES = 30


class Bar(NamedTuple):
    label: str
    amount: int
    share: float
    # The fields of a `ScoreSelection` that pick the bar's scores.
    conditions: Mapping[str, object]

    @property
    def is_rest(self) -> bool:
        return "other_than" in self.conditions


def bin_edges(low: float, high: float) -> list[float]:
    """They are computed in decimals, since in floats three tenths of 1 is more than the score 0.3."""
    first, last = Fraction(repr(low)), Fraction(repr(high))
    return [float(first + (last - first) * index / MAX_BARS) for index in range(MAX_BARS + 1)]


def number_bars(runs: Sequence[Sequence[float]]) -> list[Bar]:
    """The bars of sorted runs of numbers: one for each number if there are few, or else bins of equal width."""
    values: set[float] = set()
    for run in runs:
        place = 0
        while place < len(run) and len(values) <= MAX_BARS:
            values.add(run[place] + 0.0)
            place = bisect_right(run, run[place])
    conditions: list[dict[str, float]]
    if len(values) <= MAX_BARS:
        starts = sorted(values)
        labels, conditions = distinct_numbers(starts), [{"at_least": value, "at_most": value} for value in starts]
    else:
        edges = bin_edges(min(run[0] for run in runs), max(run[-1] for run in runs))
        starts, labels = edges[:-1], [" to ".join(pair) for pair in pairwise(distinct_numbers(edges, digits=3))]
        conditions = [{"at_least": low, "below": high} for low, high in pairwise(starts)]
        conditions.append({"at_least": edges[-2], "at_most": edges[-1]})
    n = sum(map(len, runs))
    reached = [*(sum(bisect_left(run, start) for run in runs) for start in starts), n]
    sizes = [after - before for before, after in pairwise(reached)]
    return [Bar(label, size, size / n, picks) for label, size, picks in zip(labels, sizes, conditions, strict=True)]


def headline_number(number: float, is_rate: bool) -> str:
    return f"{round(number * 100, 1):g} %" if is_rate else short_number(number)


def weighted_mean(counts: Counter[float]) -> float:
    """Scaled by a power of two, which is exact, so that the sum of huge scores stays finite."""
    scale = 2.0 ** counts.total().bit_length()
    return math.fsum(value / scale * count for value, count in counts.items()) / counts.total() * scale


class BarJson(TypedDict):
    label: str
    count: int


class DistributionJson(TypedDict):
    name: str
    dataType: str
    n: int
    mean: float | None
    distribution: list[BarJson]


@dataclass
class Distribution:
    name: str
    data_type: str
    # Value → how often. Texts are only counted.
    counts: Counter[Any] = field(default_factory=Counter)
    variant: str = ""

    @property
    def n(self) -> int:
        return self.counts.total()

    @property
    def mean(self) -> float | None:
        if self.data_type not in (DataType.NUMERIC, DataType.BOOLEAN):
            return None
        return weighted_mean(self.counts) if self.counts else None

    @property
    def headline(self) -> str:
        if (mean := self.mean) is not None:
            return headline_number(mean, True) if self.data_type == DataType.BOOLEAN else f"mean {short_number(mean)}"
        if self.data_type == DataType.TEXT:
            return "text"
        [(label, count)] = self.counts.most_common(1)
        return f"{count / self.n * 100:.0f} % {label[:40]}"

    @property
    def bars(self) -> list[Bar]:
        n, counts = self.n, self.counts
        if self.data_type == DataType.TEXT:
            return []
        if self.data_type == DataType.BOOLEAN:
            picks = {flag: {"at_least": float(flag), "at_most": float(flag)} for flag in (True, False)}
            return [Bar(str(flag), counts[flag], counts[flag] / n, picks[flag]) for flag in picks]
        if self.data_type == DataType.CATEGORICAL:
            common = sorted(counts, key=lambda label: (-counts[label], label))[:MAX_BARS]
            bars = [Bar(label, counts[label], counts[label] / n, {"labels": (label,)}) for label in common]
            rest = n - sum(bar.amount for bar in bars)
            return [*bars, Bar(_REST, rest, rest / n, {"other_than": tuple(common)})] if rest else bars
        return number_bars([sorted(counts.elements())])

    def as_json(self) -> DistributionJson:
        bars: list[BarJson] = [{"label": bar.label, "count": bar.amount} for bar in self.bars]
        return {"name": self.name, "dataType": self.data_type, "n": self.n, "mean": self.mean, "distribution": bars}


@dataclass
class Summary:
    statuses: Counter[str] = field(default_factory=Counter)
    _by_name: dict[tuple[str, str, str], Distribution] = field(default_factory=dict)

    def add(self, name: str, data_type: str, value: object, count: int = 1, variant: str = "") -> None:
        distribution = self._by_name.setdefault(
            (name, data_type, variant), Distribution(name, data_type, variant=variant)
        )
        distribution.counts["" if data_type == DataType.TEXT else value] += count

    @property
    def scores(self) -> list[Distribution]:
        """By name. Of code that makes up names as it goes, only the commonest."""
        common = sorted(self._by_name.values(), key=lambda distribution: -distribution.n)[:_MAX_SCORES]
        return sorted(common, key=lambda distribution: (distribution.name, distribution.variant))

    @property
    def skipped(self) -> int:
        return self.statuses[Status.SKIPPED]

    @property
    def errors(self) -> int:
        return self.statuses[Status.ERROR]

    @property
    def pending(self) -> int:
        return self.statuses[Status.PENDING]


def summarize_results(results: Iterable[Result]) -> Summary:
    summary = Summary()
    for result in results:
        summary.statuses[result.status] += 1
        for score in result.scores:
            summary.add(score.name, score.data_type, score.value)
    return summary


def summarize_executions(executions: WithShownStatus, *, only_current: bool) -> dict[int, Summary]:
    """A summary for each evaluator that has any of the executions."""
    summaries: dict[int, Summary] = {}
    for evaluator_id, status, count in (
        executions.values_list("evaluator_id", "shown_status").annotate(Count("pk")).order_by()
    ):
        summaries.setdefault(evaluator_id, Summary()).statuses[status] = count
    scores = Score.objects.current() if only_current else Score.objects.all()
    columns: Sequence[str] = ("evaluator_id", "name", "data_type", "number", "label", "variant")
    grouped = (
        scores.filter(execution__in=executions.filter(shown_status=Status.COMPLETED).values("pk"))
        .values_list(*columns)
        .annotate(Count("pk"))
    )
    for evaluator_id, name, data_type, number, text, variant, count in grouped:
        value = text if data_type == DataType.CATEGORICAL else number
        summaries.setdefault(evaluator_id, Summary()).add(name, data_type, value, count, variant)
    return summaries


def summarize_recent(evaluators: Sequence[Evaluator]) -> dict[int, Summary]:
    """The latest executions of each evaluator's current version, on content that is still current."""
    latest = Execution.objects.filter(evaluator=OuterRef("pk")).order_by("-pk").values("pk")
    rows = Evaluator.objects.filter(pk__in=[evaluator.pk for evaluator in evaluators])
    windows = [
        Q(evaluator_id=pk, version_id=version_id, pk__gt=before or 0)
        for pk, version_id, before in rows.values_list("pk", "version_id", Subquery(latest[RECENT : RECENT + 1]))
    ]
    if not windows:
        return {}
    return summarize_executions(
        Execution.objects.filter(any_of(windows)).standing().with_shown_status(), only_current=True
    )
