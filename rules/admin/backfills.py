"""Lets the batch form start from a rule: `?rule=<id>`, and `&missed=<evaluator id>` for what a blocked one missed."""

from collections import Counter
from typing import Any

from django.core.exceptions import ValidationError
from django.template.loader import render_to_string

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.admin import ProjectAdmin
from evalhub.ui.extending import extends, panel
from evalhub.ui.pages import find
from scoring.batches.forms import BatchForm
from scoring.executions.assignments import with_its_gates
from scoring.models import Batch

from ..checks.models import Outcome
from ..checks.trying import count_outcomes
from ..definition import REQUEST
from ..models import Rule
from ..services import draft_batch, draft_catch_up


def _rule(request: ProjectRequest) -> Rule | None:
    return find(request, Rule.objects, request.GET["rule"]) if "rule" in request.GET else None


@panel("batch")
def would_have_been_stopped(request: ProjectRequest, batch: Batch) -> str:
    if (rule := Rule.objects.filter(batches=batch, target=REQUEST).first()) is None:
        return ""
    outcomes: Counter[Outcome] = count_outcomes(batch) if batch.finished_at else Counter()
    stops = [(one.label.lower(), outcomes[one]) for one in Outcome if outcomes[one] and one is not Outcome.PASSED]
    context = {"rule": rule, "batch": batch, "tried": outcomes.total(), "stops": stops}
    return render_to_string("rules/tried_checks.html", context | {"stopped": sum(count for _, count in stops)})


@extends(Batch)
class BackfillAdmin(ProjectAdmin):
    def get_changeform_initial_data(self, request: ProjectRequest) -> dict[str, Any]:
        initial = super().get_changeform_initial_data(request)
        if (rule := _rule(request)) is None:
            return initial
        of_rule = {"target": rule.stored_target, "filter": rule.filter, "sampling": rule.sampling}
        if "missed" not in request.GET:
            return of_rule | initial | {"evaluators": rule.assignments}
        evaluator = find(request, rule.evaluators.all(), request.GET["missed"])
        if (since := draft_catch_up(rule, evaluator).missed_since) is None:
            raise ValidationError(f"“{evaluator}” has missed nothing that is still to be scored.")
        missed = {"missed_by": evaluator.pk, "missed_since": since.isoformat()}
        return of_rule | initial | missed | {"evaluators": with_its_gates(rule.assignments, evaluator.pk)}

    def form_context(self, request: ProjectRequest, obj: Batch | None, form: BatchForm) -> dict[str, Any]:
        return super().form_context(request, obj, form) | {"rule": _rule(request)}

    def save_model(self, request: ProjectRequest, batch: Batch, form: BatchForm, change: bool) -> None:
        if rule := _rule(request):
            batch.name = draft_batch(rule).name
        super().save_model(request, batch, form, change)
        if rule:
            rule.batches.add(batch)
