"""What an alert would have done over the past week, shown beside its form."""

from dataclasses import dataclass
from datetime import datetime

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from evalhub.lib.numbers import short_number
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.charts import Chart, Point

from ..models import Alert
from ..readings import Gauge, Reading, look_back

Measure = Alert.Measure
_POINTS = 56


@dataclass
class Firing:
    start: datetime
    end: datetime | None = None


def render_preview(request: ProjectRequest, alert: Alert) -> HttpResponse:
    gauge = Gauge(alert)
    context: dict[str, object] = {"now": str(gauge)}
    if alert.measure != Measure.BLOCKED and not gauge.problem:
        readings = list(look_back(gauge))
        context |= {"firings": _firings(alert, readings), "chart": _chart(gauge, readings)}
    return render(request, "alerts/preview.html", context)


def _firings(alert: Alert, readings: list[tuple[datetime, Reading]]) -> list[Firing]:
    firings: list[Firing] = []
    for moment, reading in readings:
        is_bad, is_firing = reading.is_bad(alert), bool(firings) and firings[-1].end is None
        if is_bad and not is_firing:
            firings.append(Firing(moment))
        elif is_bad is False and is_firing:
            firings[-1].end = moment
    return firings


def _chart(gauge: Gauge, readings: list[tuple[datetime, Reading]]) -> Chart:
    alert = gauge.alert
    shown = readings[::-1][:: -(-len(readings) // _POINTS)][::-1]
    labels = [f"{timezone.localtime(moment):%b %-d %H:%M}" for moment, _ in shown]
    points = [
        None if (v := r.value(alert)) is None else Point(v, f"{label}: {short_number(v)}, n = {r.n:,}")
        for label, (_, r) in zip(labels, shown, strict=True)
    ]
    unit = "%" if gauge.is_rate else {Measure.COST: "$", Measure.NO_DATA: "n"}.get(Measure(alert.measure), "")
    return Chart("The past week", labels, {"Reading": points}, unit, limit=alert.threshold)
