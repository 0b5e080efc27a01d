"""A score over time. Pages and the API read the same figures from here, and each comes with its `ScoreSelection`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Count, Max
from django.template.defaultfilters import truncatechars

from evalhub.db import Given, Prepared
from evalhub.projects.models import Project
from evaluators.contract.results import Status
from evaluators.contract.values import DataType
from evaluators.models import Version
from evaluators.parameters import canonical
from scoring.scores.dimensions import EVALUATOR_VERSION, wording
from scoring.scores.models import SOURCES_IN_ORDER, SUM_SCALE
from scoring.scores.selection import ScoreSelection
from scoring.scores.summaries import Bar, Distribution, number_bars

from ..models import Execution, Score
from .periods import Period
from .rollups.cells import Cell, Tally
from .rollups.reading import Sums

MAX_SERIES = 6
_MAX_NAMES = 200
_MAX_LABELS = _MAX_EDITS = 50

_next_name = Prepared(
    lambda: (
        Score.objects.filter(project_id=Given("project"), name__gt=Given("after"))
        .without_corrections()
        .order_by("name")
        .values("name")[:1]
    )
)


class Unscored(NamedTuple):
    errors: int
    skipped: int


class Origin(NamedTuple):
    """Scores of one name are pooled only if they have the same origin."""

    source: str
    variant: str


def spelled(label: str, known: Collection[str]) -> str:
    """The label as the scores spell it, if it was given in another letter case."""
    alike = [one for one in known if one.casefold() == label.casefold()]
    return label if label in alike else min(alike, default=label)


def score_names(project: Project) -> Iterator[str]:
    """Hops from name to name in the index, where DISTINCT would read every score."""
    name = ""
    for _ in range(_MAX_NAMES):
        if not (found := _next_name(project=project.pk, after=name)):
            return
        yield (name := found[0]["name"])


def latest_name(project: Project) -> str:
    """The name that a page starts with: that of the newest score, by preference one of production."""
    newest = project.scores.current().order_by("-timestamp").values_list("name", flat=True)
    of_production = project.scores.of_production(project.pk).filter(pk__in=newest.values("pk")[:5000])
    return of_production.order_by("-timestamp").values_list("name", flat=True).first() or newest.first() or ""


class Totals:
    """What the trends of some names share, read once for all. Bucket 0 is the period before."""

    def __init__(self, project: Project, names: list[str], period: Period, with_trials: bool) -> None:
        self.sums = Sums(project.pk, [period.previous_start, *period.edges], with_trials)
        self.cells: dict[str, list[Cell]] = defaultdict(list)
        for cell in self.sums.cells(name__in=names):
            self.cells[cell.kind.name].append(cell)
        self._project, self._period, self._with_trials = project, period, with_trials
        self._evaluator_ids = {pk for cells in self.cells.values() for cell in cells if (pk := cell.kind.evaluator_id)}

    @cached_property
    def versions(self) -> list[Version]:
        versions = Version.objects.filter(evaluator__in=self._evaluator_ids).defer("source", "modules")
        return list(versions.select_related("evaluator").order_by("created_at", "pk"))

    @cached_property
    def ranges(self) -> dict[str, tuple[float | None, float | None]]:
        """The least and the greatest value that each name's config allows."""
        configs = self._project.score_configs.filter(is_archived=False, data_type=DataType.NUMERIC)
        return {name: (low, high) for name, low, high in configs.values_list("name", "min_value", "max_value")}

    @cached_property
    def unscored(self) -> Counter[tuple[int, str, str]]:
        """How many executions ended without a score, by evaluator, variant and status."""
        executions = Execution.objects.unscored(self._evaluator_ids).standing().filter(due_at=None)
        executions = executions.filter(
            observation__start_time__gte=self._period.start,
            observation__start_time__lt=self._period.end,
            **({} if self._with_trials else {"observation__experiment_id": ""}),
        )
        counts: Counter[tuple[int, str, str]] = Counter()
        for row in executions.values("evaluator_id", "status", "overrides_key").annotate(n=Count("*"), one=Max("pk")):
            variant = Execution.objects.get(pk=row["one"]).overrides.variant if row["overrides_key"] else ""
            counts[row["evaluator_id"], variant, row["status"]] += row["n"]
        return counts

    def cells_of(self, name: str, evaluator_id: int | None) -> list[Cell]:
        return [cell for cell in self.cells[name] if evaluator_id in (None, cell.kind.evaluator_id)]

    def origins(self, name: str, evaluator_id: int | None = None) -> dict[Origin, int]:
        """How many scores the period has of each origin. Evaluators come first, and their defaults before variants."""
        sizes: Counter[Origin] = Counter()
        for cell in self.cells_of(name, evaluator_id):
            if cell.place:
                sizes[Origin(cell.kind.source, cell.kind.variant)] += cell.tally.n
        ranked = sorted(
            sizes, key=lambda one: (SOURCES_IN_ORDER.index(one.source), bool(one.variant), -sizes[one], one)
        )
        return {origin: sizes[origin] for origin in ranked}


def all_trends(project: Project, period: Period, with_trials: bool) -> Iterator["Trend"]:
    """A trend for each name and origin that has scores in the period."""
    names = list(score_names(project))
    totals = Totals(project, names, period, with_trials)
    for name in names:
        for source, variant in totals.origins(name):
            yield Trend(project, name, period, "", "", with_trials, source, variant, totals)


@dataclass
class Trend:
    """A categorical score has a series for each label, whose mean is its share, unless one label is chosen.

    It is about one of the name's `origins`: the first that fits the source and the variant, where those are given.
    """

    project: Project
    name: str
    period: Period
    split: str = ""
    label: str = ""
    with_non_production: bool = False
    source: str | None = None
    variant: str | None = None
    shared: Totals | None = None
    evaluator_id: int | None = None

    def __post_init__(self) -> None:
        totals = self._totals = self.shared or Totals(self.project, [self.name], self.period, self.with_non_production)
        self._sums, self.origins = totals.sums, totals.origins(self.name, self.evaluator_id)
        fitting = (o for o in self.origins if self.source in (None, o.source) and self.variant in (None, o.variant))
        self.source, self.variant = next(fitting, (self.source, self.variant))
        self.selection = ScoreSelection(
            project_id=self.project.pk,
            name=self.name,
            source=self.source,
            variant=self.variant,
            evaluator_id=self.evaluator_id,
            start=self.period.start,
            end=self.period.end,
            with_trials=self.with_non_production,
        )
        cells = self._of_origin = [
            cell
            for cell in totals.cells_of(self.name, self.evaluator_id)
            if self.source in (None, cell.kind.source) and self.variant in (None, cell.kind.variant)
        ]
        self.data_type = self._latest_type(cells)
        self.selection = self.selection.where(data_type=self.data_type or None)
        self._cells = [cell for cell in cells if cell.kind.data_type == self.data_type and cell.place]
        self._before = [cell for cell in cells if cell.kind.data_type == self.data_type and not cell.place]
        if len({(cell.kind.source, cell.kind.variant) for cell in self._before}) > 1:
            self._before = []
        self._labels: Counter[str] = Counter()
        for cell in self._cells:
            self._labels[cell.kind.label] += cell.tally.n
        self._common = sorted(self._labels, key=lambda label: (-self._labels[label], label))[:_MAX_LABELS]
        if self.data_type != DataType.CATEGORICAL:
            self.label = ""
        elif self.label:
            self.label = spelled(self.label, {cell.kind.label for cell in self._cells + self._before})
        elif self.split and self._common:
            self.label = self._common[0]

    def _latest_type(self, cells: list[Cell]) -> str:
        """A name's type is that of its latest score."""
        last = max((cell.place for cell in cells), default=0)
        types = {cell.kind.data_type for cell in cells if cell.place == last}
        if len(types) == 1:
            return types.pop()
        scores = (
            self.selection.where(start=None).scores()
            if types
            else self.project.scores.without_corrections().filter(name=self.name)
        )
        return next(iter(scores.order_by("-timestamp", "data_type").values_list("data_type", flat=True)[:1]), "")

    @property
    def _conditions(self) -> dict[str, object]:
        kind = {"name": self.name, "source": self.source, "variant": self.variant, "data_type": self.data_type}
        return {**kind, **({"evaluator_id": self.evaluator_id} if self.evaluator_id else {})}

    def by_evaluator(self) -> list["Trend"]:
        """A trend for each evaluator that gave its scores. It stays itself too, if some scores have no evaluator."""
        ids = {cell.kind.evaluator_id for cell in self._of_origin if cell.place}
        own = [replace(self, shared=self._totals, evaluator_id=pk) for pk in sorted(filter(None, ids))]
        return [self, *own] if None in ids else own

    @property
    def is_rate(self) -> bool:
        return self.data_type != DataType.NUMERIC

    @property
    def is_by_label(self) -> bool:
        return self.data_type == DataType.CATEGORICAL and not self.label

    @property
    def main_label(self) -> str:
        """The label that `whole` is about, if the score is categorical."""
        return next(iter(self._common), "") if self.is_by_label else self.label

    @cached_property
    def counts(self) -> list[int]:
        counts = [0] * len(self.period.labels)
        for cell in self._cells:
            counts[cell.place - 1] += cell.tally.n
        return counts

    @cached_property
    def whole(self) -> Tally:
        """The tally of the whole period. Where each label has a series, it is that of the commonest label."""
        return sum((self._tally(cell, self.main_label) for cell in self._cells), Tally())

    def previous(self) -> Tally:
        return sum((self._tally(cell, self.main_label) for cell in self._before), Tally())

    def _tally(self, cell: Cell, label: str) -> Tally:
        if self.data_type != DataType.CATEGORICAL:
            return cell.tally
        return Tally(cell.tally.n, cell.tally.n * SUM_SCALE * (cell.kind.label == label))

    @cached_property
    def series(self) -> dict[str, list[Tally]]:
        """A tally for each bucket, by label or by the split's value. The largest series come first."""
        if self.is_by_label:
            series = {label: [Tally(n) for n in self.counts] for label in self._common}
            for cell in self._cells:
                if cell.kind.label in series:
                    series[cell.kind.label][cell.place - 1].total += cell.tally.n * SUM_SCALE
            return series
        series = defaultdict(lambda: [Tally()] * len(self.period.labels))
        cells = self._sums.cells(self.split, 1, **self._conditions) if self.split and self._cells else self._cells
        for cell in cells:
            series[cell.value][cell.place - 1] += self._tally(cell, self.label)
        return {key: series[key] for key in sorted(series, key=lambda key: (-sum(one.n for one in series[key]), key))}

    @cached_property
    def titles(self) -> dict[str, str]:
        """What each series is called. That of the scores without a value has an empty title."""
        return wording(self.project.pk, self.split, self.series)

    def band(self, tally: Tally) -> tuple[float, float] | None:
        """The interval that a chart draws, which does not reach beyond the score's range."""
        if not (interval := tally.interval(self.is_rate)) or self.is_rate or (mean := tally.mean) is None:
            return interval
        low, high = self._range
        return (
            max(interval[0], low) if low is not None and low <= mean else interval[0],
            min(interval[1], high) if high is not None and mean <= high else interval[1],
        )

    @cached_property
    def _range(self) -> tuple[float | None, float | None]:
        """Without a config, it is 0 to 1 if the sums allow that: there, no number is less than its square."""
        if any(bound is not None for bound in self._totals.ranges.get(self.name, ())):
            return self._totals.ranges[self.name]
        is_share = all(cell.tally.squares <= cell.tally.total / SUM_SCALE + 1e-9 for cell in self._cells)
        return (0, 1) if is_share else (None, None)

    def total_of(self, key: str) -> Tally:
        return sum(self.series[key], Tally())

    def selection_of(self, key: str) -> ScoreSelection:
        """The scores of one series. Those of a label's series are the ones that have the label."""
        if self.is_by_label:
            return self.selection.where(labels=(key,))
        return self.selection.having(self.split, key) if self.split else self.selection

    def bars(self) -> list[Bar]:
        """The distribution over the whole period."""
        counts: Counter[Any] = self._labels
        if not self.whole.n:
            return []
        if self.data_type == DataType.NUMERIC:
            return self._number_bars
        if self.data_type == DataType.BOOLEAN:
            passed = round(self.whole.total / SUM_SCALE)
            counts = Counter({True: passed, False: self.whole.n - passed})
        return Distribution(self.name, self.data_type, counts).bars

    @cached_property
    def _number_bars(self) -> list[Bar]:
        return number_bars(self._sums.numbers(1, **self._conditions))

    @cached_property
    def evaluator_ids(self) -> set[int]:
        return {cell.kind.evaluator_id for cell in self._cells if cell.kind.evaluator_id}

    @property
    def edits(self) -> list[Version]:
        """Its evaluators' new versions. A change of the default parameters makes one too."""
        start, end = self.period.start, self.period.end
        return [one for one in self._versions if one.number > 1 and start <= one.created_at < end][:_MAX_EDITS]

    @property
    def _versions(self) -> list[Version]:
        return [version for version in self._totals.versions if version.evaluator_id in self.evaluator_ids]

    @cached_property
    def mixed_defaults(self) -> str:
        """A sentence for figures whose scores were made with different values of a parameter. Empty for all others."""
        if not _differing_defaults(self._versions, self.variant or ""):
            return ""
        used = {cell.value for cell in self._sums.cells(EVALUATOR_VERSION, 1, **self._conditions)}
        versions = [version for version in self._versions if f"{version.evaluator_id}:{version.number}" in used]
        settings = _differing_defaults(versions, self.variant or "")
        return f"These scores were made with different defaults: {'; '.join(settings)}." if settings else ""

    def without_score(self) -> Unscored:
        """Counts its evaluators' executions of this variant on the period's observations that ended without a score."""
        errors, skipped = (
            sum(self._totals.unscored[pk, self.variant or "", status] for pk in self.evaluator_ids)
            for status in (Status.ERROR, Status.SKIPPED)
        )
        return Unscored(errors, skipped)


def _differing_defaults(versions: list[Version], variant: str) -> list[str]:
    """Word each parameter on whose default the versions disagree, unless the variant overrides it."""
    numbers: dict[tuple[int, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for version in versions:
        for name, value in version.parameters.items():
            if f", {name}=" not in f", {variant}":
                numbers[version.evaluator_id, name][canonical(value)].append(f"v{version.number}")
    return [
        " and ".join(f"{name}={truncatechars(value, 40)} ({', '.join(which)})" for value, which in values.items())
        for (_, name), values in numbers.items()
        if len(values) > 1
    ]
