"""A trend as a chart, each of whose points leads to the scores that it counted."""

from collections.abc import Mapping
from typing import cast

from django import forms
from django.urls import reverse

from evalhub.lib.numbers import short_number
from evalhub.projects.models import Project
from evalhub.ui.charts import Chart, Point
from evalhub.ui.forms import PERIOD_CHOICES, Form
from evaluators.contract.values import DataType
from scoring.models import Score
from scoring.scores.dimensions import DIMENSIONS, EVALUATOR_VERSION
from scoring.scores.models import SUM_SCALE
from scoring.scores.summaries import headline_number

from ..models import Pin, pin_key
from ..periods import Period
from ..rollups.cells import Tally
from ..trends import MAX_SERIES, Origin, Trend


class TrendForm(Form):
    name = forms.CharField(required=False, strip=False)
    source = forms.ChoiceField(choices=Score.Source, required=False)
    # With a source, no variant means the evaluator's defaults.
    variant = forms.CharField(required=False, strip=False)
    period = forms.ChoiceField(
        choices=PERIOD_CHOICES, required=False, initial="7d", widget=forms.Select({"aria-label": "Period"})
    )
    split = forms.ChoiceField(
        choices=[("", "No split"), *((key, f"By {split.label.lower()}") for key, split in DIMENSIONS.items())],
        required=False,
        widget=forms.Select({"aria-label": "Split"}),
    )
    label = forms.CharField(required=False, strip=False)
    trials = forms.BooleanField(label="With inactive evaluators and experiments", required=False)

    def __init__(self, data: Mapping[str, object]) -> None:
        super().__init__({"period": "7d"} | {key: data[key] for key in data})
        self.is_valid()

    @property
    def parameters(self) -> Pin:
        """Those that are valid and not empty."""
        return cast(Pin, {"period": "7d"} | {key: value for key, value in self.cleaned_data.items() if value})

    def trend(self, project: Project, name: str) -> Trend:
        given = self.parameters
        period, split, label = Period.named(given["period"]), given.get("split", ""), given.get("label", "")
        variant = given.get("variant", "" if "source" in given else None)
        return Trend(project, name, period, split, label, "trials" in given, given.get("source"), variant)


def pin_of(parameters: Pin, name: str, origin: Origin) -> Pin:
    """The parameters, for the name's scores of this origin."""
    return cast(Pin, {key: value for key, value in {**parameters, "name": name, **origin._asdict()}.items() if value})


def figure(trend: Trend, tally: Tally) -> str:
    if (mean := tally.mean) is None or trend.data_type == DataType.TEXT:
        return "–"
    return headline_number(mean, trend.is_rate)


def _counted(trend: Trend, tally: Tally) -> str:
    """The figure, and as n the number of scores that its link lists."""
    if trend.is_by_label:
        return f"{figure(trend, tally)} of {tally.n:,}, n = {round(tally.total / SUM_SCALE):,}"
    return f"{figure(trend, tally)}, n = {tally.n:,}"


def chart_of(trend: Trend, height: int) -> Chart:
    period = trend.period
    series: dict[str, list[Point | None]] = {}
    for key, tallies in list(trend.series.items())[:MAX_SERIES]:
        urls = trend.selection_of(key).urls(period.buckets)
        title = trend.titles[key] or ("(none)" if trend.split else trend.name)
        while title in series:
            # Two evaluators may have had the same name.
            title += " (another)"
        series[title] = [
            Point(
                tally.mean,
                f"{label}{f', {title}' if key or trend.split else ''}: {_counted(trend, tally)}",
                url,
                *(trend.band(tally) or ()),
            )
            if tally.mean is not None
            else None
            for tally, label, url in zip(tallies, period.labels, urls, strict=True)
        ]
    marks = [(period.place_of(version.created_at), f"v{version.number}") for version in trend.edits]
    return Chart(trend.name, period.labels, series, "%" if trend.is_rate else "", marks, height=height)


def count_chart(title: str, period: Period, counts: list[int], urls: list[str], height: int = Chart.height) -> Chart:
    points = [
        Point(count, f"{label}: n = {count:,}", url)
        for count, label, url in zip(counts, period.labels, urls, strict=True)
    ]
    return Chart(title, period.labels, {title: points}, "n", height=height)


class Card:
    """A trend's chart, under its figure and how far that has moved since the period before."""

    change = ""
    # This is "better" or "worse" only where the two periods' intervals are apart.
    verdict = ""

    def __init__(self, trend: Trend, parameters: Pin, lower_is_better: set[str], height: int = Chart.height) -> None:
        whole, before = trend.whole, trend.previous()
        self.trend, self.parameters, self.key = trend, parameters, pin_key(parameters)
        self.pin = pin_of(parameters, trend.name, Origin(trend.source or "", trend.variant or ""))
        self.url = reverse("admin:analytics", query=self.pin)
        self.by_version_url = reverse("admin:analytics", query={**self.pin, "split": EVALUATOR_VERSION})
        self.figure, self.n, self.unscored = figure(trend, whole), whole.n, trend.without_score()
        self.chart = chart_of(trend, height)
        if whole.mean is not None and before.mean is not None and trend.data_type != DataType.TEXT:
            change = whole.mean - before.mean
            self.change = (
                f"{change * 100:+.1f} points" if trend.is_rate else "+" * (change >= 0) + short_number(change, 3)
            )
            now, then = whole.interval(trend.is_rate), before.interval(trend.is_rate)
            if now and then and (now[0] > then[1] or now[1] < then[0]) and trend.data_type != DataType.CATEGORICAL:
                self.verdict = "better" if (now[0] > then[1]) != (trend.name in lower_is_better) else "worse"
