"""What scoring adds to the list of observations, to its export and to a trace's page."""

from collections import defaultdict

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.traces.admin.download import Export
from evalhub.traces.admin.observations import HandOver, ObservationAdmin
from evalhub.traces.admin.selection import SelectionForm
from evalhub.traces.models import Observation
from evalhub.traces.signals import showing
from evalhub.ui.admin import Context
from evalhub.ui.extending import extends, panel
from scoring.models import Score
from scoring.scores.models import full_name
from scoring.scores.services import attach_scores

# As in Langfuse, choosing one of these environments opens the executions of that kind of evaluator.
_EXECUTION_ENVIRONMENTS = {"langfuse-code-eval": "code", "langfuse-llm-as-a-judge": "judge"}


showing.connect(attach_scores, sender=Observation)


def _scores(row: object) -> list[Score]:
    """The scores that were attached to an observation or a session for showing it."""
    return vars(row)["scores"]


def _column(name: str) -> str:
    return f"score: {name}"


class _ScoredExport(Export):
    def header(self) -> list[str]:
        scores = self.project.scores.current().filter(trace_id__in=self.observations.values("trace_id"))
        names = {full_name(*pair) for pair in scores.values_list("name", "variant").distinct()}
        return [*super().header(), *map(_column, sorted(names))]

    def cells(self, row: Observation) -> dict[str, object]:
        by_name = defaultdict(list)
        for score in _scores(row):
            by_name[_column(full_name(score.name, score.variant))].append(score.value)
        return super().cells(row) | {name: own[0] if len(own) == 1 else own for name, own in by_name.items()}

    def record(self, row: Observation) -> dict[str, object]:
        scores = [
            {"name": score.name, "value": score.value, "dataType": score.data_type, "comment": score.comment or None}
            | ({"variant": score.variant} if score.variant else {})
            for score in _scores(row)
        ]
        return super().record(row) | {"scores": scores}


@extends(Observation)
class ScoredObservations(ObservationAdmin):
    actions = ("evaluate", "add_to_queue")
    export_class = _ScoredExport

    def get_list_display(self, request: ProjectRequest) -> list[str]:
        columns = list(super().get_list_display(request))
        columns.insert(columns.index("output") + 1, "scores")
        return columns

    def get_hand_overs(self) -> list[HandOver]:
        return [
            *super().get_hand_overs(),
            HandOver("New evaluator", "code", reverse("admin:evaluators_evaluator_add")),
            HandOver("Evaluate all that match", "play_arrow", reverse("admin:scoring_batch_add")),
        ]

    def changelist_view(self, request: ProjectRequest, extra_context: Context | None = None) -> HttpResponse:
        chosen = request.GET.getlist("environment") + [
            entry["value"]
            for entry in SelectionForm(request.GET).entries
            if entry["column"] == "environment" and entry["operator"] in ("any of", "=")
        ]
        for environment, kind in _EXECUTION_ENVIRONMENTS.items():
            if any(environment in value for value in chosen):
                return redirect(reverse("admin:scoring_execution_changelist", query={"kind": kind}))
        return super().changelist_view(request, {"environments": _EXECUTION_ENVIRONMENTS, **(extra_context or {})})

    def scores(self, row: Observation) -> str:
        return render_to_string("components/chips.html", {"scores": _scores(row)})

    @admin.action(description="Evaluate", permissions=["change"])
    def evaluate(self, request: ProjectRequest, rows: QuerySet[Observation]) -> HttpResponse:
        return self.hand_over(request, rows, "admin:scoring_batch_add")

    @admin.action(description="Add to a review queue", permissions=["change"])
    def add_to_queue(self, request: ProjectRequest, rows: QuerySet[Observation]) -> HttpResponse:
        return self.hand_over(request, rows, "admin:collect_for_review")


@panel("chips")
def _chips(request: ProjectRequest, row: object) -> str:
    return render_to_string("components/chips.html", {"scores": scores}) if (scores := _scores(row)) else ""


@panel("trace buttons")
def _buttons(request: ProjectRequest, chosen: Observation) -> str:
    return render_to_string("scoring/trace_buttons.html", {"chosen": chosen}) if request.role >= Role.EDITOR else ""


@panel("observation")
def _score_table(request: ProjectRequest, chosen: Observation) -> str:
    context = {"scores": _scores(chosen), "pk": chosen.pk, "experiment_id": chosen.experiment_id}
    return render_to_string("scoring/trace_scores.html", context)


@panel("trace")
def _executions(request: ProjectRequest, chosen: Observation) -> str:
    executions = chosen.executions.select_related("version__evaluator").order_by("-pk")[:50]
    return render_to_string("scoring/trace_executions.html", {"executions": executions})
