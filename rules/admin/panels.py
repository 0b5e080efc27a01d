"""The panels beside a rule's form: what it would match, and what it has done."""

from datetime import timedelta

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from evalhub.lib.text import dump_json
from evalhub.projects.middleware import ProjectRequest
from evalhub.traces.admin.selection import newest, with_previews
from evalhub.ui.pages import find
from evaluators.models import Evaluator
from scoring.batches.selection import estimate_targets
from scoring.executions.estimates import estimate_costs

from ..checks.counting import KEPT, check_figures
from ..figures import LiveFigures, forecast
from ..models import Rule
from ..services import draft_batch
from .forms import RuleForm


def preview(request: ProjectRequest) -> HttpResponse:
    """A POST previews the form's values. A viewer's disabled form sends none, so a GET previews what is stored."""
    rule = find(request, Rule.objects, pk) if (pk := request.GET.get("rule")) else Rule(project=request.project)
    form, data = RuleForm(request.POST, instance=rule), {"evaluators": rule.assignments}
    if request.method == "POST":
        if problems := form.problems_besides("name", "evaluators"):
            return render(request, "components/problems.html", {"problems": problems})
        data = form.cleaned_data
    assignments = data.get("evaluators", [])
    evaluators = [assignment.evaluator for assignment in assignments]
    mistakes = ("evaluators" in request.POST and form.errors.get("evaluators")) or ()
    if rule.is_check:
        return render(
            request, "rules/check_preview.html", {"rule": rule, "evaluators": evaluators, "problems": mistakes}
        )
    expected = forecast(rule)
    query = {"filter": dump_json(rule.filter), "period": "7d"}
    context = {
        "rule": rule,
        "forecast": expected,
        "executions_per_day": expected.per_day * sum(evaluator.is_active for evaluator in evaluators),
        "executions_if_activated": expected.per_day * len(evaluators),
        "inactive": [evaluator for evaluator in evaluators if evaluator.state == Evaluator.State.INACTIVE],
        "evaluators": evaluators,
        "latest": with_previews(newest(expected.observations, 5)),
        "list_url": reverse("admin:traces_observation_changelist", query=query),
        "cost_estimates": estimate_costs(assignments, expected.observations, rule.target, expected.per_day),
        "problems": mistakes,
    }
    if data.get("period"):
        size = estimate_targets(draft_batch(rule, data["period_entries"]))
        costs = estimate_costs(assignments, size.observations, rule.target, size.chosen)
        context["backfill"] = {"size": size, "cost_estimates": costs}
    return render(request, "rules/preview.html", context)


def counts(request: ProjectRequest, pk: str) -> HttpResponse:
    rule = find(request, Rule.objects, pk)
    if rule.is_check:
        day, month = check_figures(rule, timedelta(days=1)), check_figures(rule, KEPT)
        return render(
            request, "rules/check_counts.html", {"rule": rule, "periods": [day, month], "causes": month.causes}
        )
    live = LiveFigures(rule)
    context = {"rule": rule, "counts": live.counts(), "funnel": live.funnel()}
    return render(request, "rules/counts.html", context | {"behind": rule.evaluators.exclude(missed_since=None)})
