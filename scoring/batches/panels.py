"""The parts of a batch's pages that are loaded by themselves: the estimate, the progress and the results."""

from django.http import HttpResponse
from django.shortcuts import render

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui.pages import find
from scoring.executions.estimates import estimate_costs
from scoring.executions.spending import is_over_budget
from scoring.models import Batch

from .counting import freshly_counted
from .forms import BatchForm
from .results import results_of
from .selection import estimate_targets


def estimate(request: ProjectRequest) -> HttpResponse:
    form = BatchForm(request.POST, project=request.project)
    if problems := form.problems_besides("evaluators"):
        return render(request, "components/problems.html", {"problems": problems})
    batch, assignments = form.instance, form.cleaned_data.get("evaluators", [])
    size = estimate_targets(batch)
    context = {
        "form": form,
        "batch": batch,
        "evaluators": [assignment.evaluator for assignment in assignments],
        "size": size,
        "executions": size.chosen * len(assignments),
        "cost_estimates": estimate_costs(assignments, size.observations, batch.target, size.chosen),
    }
    return render(request, "scoring/estimate.html", context)


def progress(request: ProjectRequest, pk: str) -> HttpResponse:
    context = {"batch": freshly_counted(find(request, Batch.objects, pk)), "can_edit": request.role >= Role.EDITOR}
    return render(request, "scoring/batch_progress.html", context)


def results(request: ProjectRequest, pk: str) -> HttpResponse:
    batch = find(request, Batch.objects, pk)
    summed = results_of(batch)
    by_evaluator = {result.evaluator_id: result for result in summed.evaluators}
    cards = [
        {
            "version": stored.version,
            "is_over_budget": not batch.finished_at and is_over_budget(stored.evaluator),
            "summary": by_evaluator.get(stored.evaluator_id),
        }
        for stored in batch.stored_assignments.select_related("evaluator", "version").order_by("evaluator__name")
    ]
    context = {"batch": batch, "summed": summed, "results": cards, "can_edit": request.role >= Role.EDITOR}
    return render(request, "scoring/batch_results.html", context)
