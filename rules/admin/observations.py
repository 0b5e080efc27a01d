"""What rules add to the list of observations and to a trace's page."""

from django.template.loader import render_to_string
from django.urls import reverse

from evalhub.projects.middleware import ProjectRequest
from evalhub.traces.admin.observations import HandOver, ObservationAdmin
from evalhub.traces.models import Observation
from evalhub.ui.extending import extends, panel

from ..explanations import Reason, explain


@extends(Observation)
class RuledObservations(ObservationAdmin):
    def get_hand_overs(self) -> list[HandOver]:
        return [HandOver("Make a rule", "bolt", reverse("admin:rules_rule_add")), *super().get_hand_overs()]


@panel("trace")
def _explanations(request: ProjectRequest, chosen: Observation) -> str:
    explanations = explain(chosen)
    reasons = {finding.reason for explanation in explanations for _, finding in explanation.evaluators}
    is_scored = bool(reasons & {Reason.SCORED, Reason.CHECK_STOPPED}) or bool(vars(chosen)["scores"])
    targets = [chosen.span_id, ""] if chosen.is_root else [chosen.span_id]
    checked = request.project.scores.filter(
        trace_id=chosen.trace_id, span_id__in=targets, execution=None, evaluator__isnull=False
    )
    context = {"explanations": explanations, "is_scored": is_scored}
    return render_to_string(
        "rules/explanations.html", context | {"checked": checked.select_related("evaluator").order_by("pk")}
    )
