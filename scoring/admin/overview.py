"""The project's home page."""

from django.http import HttpResponse

from evalhub.pages import show
from evalhub.projects.middleware import ProjectRequest
from evaluators.models import Evaluator

from ..summaries import RECENT, summarize_recent


def overview(request: ProjectRequest) -> HttpResponse:
    project = request.project
    evaluators = list(project.evaluators.existing().filter(state=Evaluator.State.ACTIVE).order_by("name"))
    summaries = summarize_recent(evaluators)
    steps = {
        "traces": project.observations.exists(),
        "evaluators": project.evaluators.existing().exists(),
        "rules": project.rules.filter(enabled=True, evaluators__state=Evaluator.State.ACTIVE).exists(),
    }
    return show(
        request,
        "scoring/overview.html",
        "Overview",
        steps=steps,
        is_set_up=all(steps.values()),
        recent=RECENT,
        results=[(evaluator, summaries[evaluator.pk]) for evaluator in evaluators if evaluator.pk in summaries],
    )
