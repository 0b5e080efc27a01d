"""The project's home page."""

from datetime import datetime
from itertools import islice
from typing import NamedTuple

from django.db.models import Count, Sum
from django.http import HttpResponse
from django.urls import reverse

from evalhub.lib.text import dump_json
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project
from evalhub.traces.filters import between
from evalhub.traces.summaries.sums import count_between
from evalhub.ui.pages import show
from evaluators.contract.results import Status
from evaluators.contract.values import DataType
from evaluators.models import Evaluator

from ...models import Execution, ScoreConfig
from ..periods import Period
from ..trends import all_trends
from .cards import Card, TrendForm, count_chart

_MAX_CARDS = 18
_MAX_COUNTED = 100_000


class ErrorCount(NamedTuple):
    evaluator_id: int
    name: str
    n: int


def overview(request: ProjectRequest) -> HttpResponse:
    project = request.project
    form = TrendForm({key: request.GET[key] for key in ("period", "trials") if key in request.GET})
    period, lower = Period.named(form.parameters["period"]), ScoreConfig.objects.lower_is_better(project.pk)
    set_up = {
        "traces": project.observations.exists(),
        "evaluators": project.evaluators.existing().exists(),
        "rules": project.rules.filter(enabled=True, evaluators__state=Evaluator.State.ACTIVE).exists(),
    }
    trends = (one for one in all_trends(project, period, "trials" in form.parameters) if one.data_type != DataType.TEXT)
    cards = [Card(trend, form.parameters, lower, height=140) for trend in islice(trends, _MAX_CARDS)]
    before, *traffic = count_between(project.pk, [period.previous_start, *period.edges])
    waiting = Execution.objects.pending(project.evaluators.all())
    return show(
        request,
        "analytics/overview.html",
        "Overview",
        form=form,
        set_up=set_up,
        has_data=set_up["traces"] or bool(cards),
        is_set_up=all(set_up.values()),
        cards=cards,
        has_more=len(cards) == _MAX_CARDS,
        traffic=sum(traffic),
        traffic_before=before,
        chart=count_chart(
            "Observations", period, traffic, [_observations_url(*one) for one in period.buckets], height=140
        ),
        traffic_url=_observations_url(period.start, period.end),
        since=period.start.isoformat(),
        errors=_most_errors(project, period),
        spend=project.judge_calls.filter(created_at__gte=period.start).aggregate(
            calls=Count("*"), priced=Count("cost"), cost=Sum("cost")
        ),
        waiting=waiting[:_MAX_COUNTED].count(),
        max_counted=_MAX_COUNTED,
        blocked=project.evaluators.existing().filter(state=Evaluator.State.BLOCKED),
        firing=project.alerts.filter(firing_since__isnull=False, enabled=True),
    )


def _observations_url(start: datetime, end: datetime) -> str:
    return reverse("admin:traces_observation_changelist", query={"filter": dump_json(between(start, end))})


def _most_errors(project: Project, period: Period) -> list[ErrorCount]:
    """The evaluators whose live executions failed most often."""
    failed = Execution.objects.unscored(project.evaluators.existing()).live()
    failed = failed.filter(shown_status=Status.ERROR, finished_at__gte=period.start)
    counts = failed.values_list("evaluator_id", "evaluator__name").annotate(n=Count("*")).order_by("-n")
    return [ErrorCount(*row) for row in counts[:5]]
