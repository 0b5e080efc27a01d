"""One score's page: its trend, its split and its distribution."""

from django.http import HttpResponse
from django.urls import reverse

from evalhub.lib.numbers import distinct_numbers
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.pages import show

from ...models import ScoreConfig
from ..trends import Trend, latest_name, score_names
from .cards import Card, TrendForm, count_chart, figure, pin_of

_MAX_ROWS = 50


def analytics(request: ProjectRequest) -> HttpResponse:
    project, form, names = request.project, TrendForm(request.GET), list(score_names(request.project))
    name = form.parameters.get("name") or latest_name(project)
    if not name:
        return show(request, "analytics/trend.html", "Scores")
    trend = form.trend(project, name)
    selection = trend.selection
    card = Card(trend, form.parameters, ScoreConfig.objects.lower_is_better(project.pk), height=250)
    origins = [
        {
            "title": selection.where(**origin._asdict()).origin,
            "n": n,
            "url": reverse("admin:analytics", query=pin_of(form.parameters, name, origin)),
            "is_shown": origin == (trend.source, trend.variant),
        }
        for origin, n in list(trend.origins.items())[:_MAX_ROWS]
    ]
    return show(
        request,
        "analytics/trend.html",
        "Scores",
        form=form,
        names=sorted({name, *names}),
        parameters=card.pin,
        origins=origins if len(origins) > 1 or not card.n else [],
        card=card,
        counts=count_chart("Scores", trend.period, trend.counts, selection.urls(trend.period.buckets)),
        rows=[_row(trend, key) for key in list(trend.series)[:_MAX_ROWS]],
        bars=[(bar, selection.where(**bar.conditions).url) for bar in trend.bars()],
        dashboards=project.dashboards.all(),
    )


def _row(trend: Trend, key: str) -> dict[str, object]:
    tally = trend.total_of(key)
    bounds = tally.interval(trend.is_rate) or ()
    return {
        "key": trend.titles[key],
        "figure": figure(trend, tally),
        "n": tally.n,
        "interval": [f"{bound * 100:.1f} %" for bound in bounds] if trend.is_rate else distinct_numbers(bounds),
        "url": trend.selection_of(key).url,
    }
