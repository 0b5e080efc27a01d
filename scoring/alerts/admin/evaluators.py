"""Adds alerts to the evaluators' pages: a button that makes one, and what deleting an evaluator does to them."""

from collections.abc import Sequence

from django.db.models import Exists, OuterRef
from django.dispatch import receiver
from django.urls import reverse
from django.utils.html import format_html

from evalhub.projects import audit
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui.extending import extends, panel
from evaluators.admin.evaluators import EvaluatorAdmin, naming, they_are
from evaluators.models import Evaluator
from evaluators.services import evaluator_deleting

from ..models import Alert


@extends(Evaluator)
class EvaluatorAlerts(EvaluatorAdmin):
    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Evaluator]) -> str:
        text = super().deletion_consequence(request, rows)
        if alerts := Alert.objects.filter(evaluator__in=rows, enabled=True):
            text += f" {they_are(rows)} watched by {naming('alert', alerts)}, which will be disabled."
        given = request.project.scores.filter(evaluator__in=rows, name=OuterRef("score"))
        if alerts := request.project.alerts.filter(Exists(given), evaluator=None, enabled=True):
            text += f" No more of these scores will reach {naming('alert', alerts)}, which will stay enabled."
        return text


@panel("evaluator-buttons")
def add_alert(request: ProjectRequest, evaluator: Evaluator) -> str:
    url = reverse("admin:alerts_alert_add", query={"evaluator": evaluator.pk})
    return format_html('<a class="button" href="{}">Add alert</a>', url) if request.role >= Role.EDITOR else ""


@receiver(evaluator_deleting)
def disable_alerts(evaluator: Evaluator, **_: object) -> None:
    """An alert on a deleted evaluator would look like a watch, and either never fire or never recover."""
    watching = Alert.objects.filter(evaluator=evaluator, enabled=True)
    for alert in watching:
        audit.record(alert.project_id, f"Disabled the alert “{alert}”")
    watching.update(enabled=False)
