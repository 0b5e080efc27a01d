"""Adds to the evaluators' pages what running them shows: the list's figures, the test panel and the day's spending."""

import re
from dataclasses import replace
from typing import Any

from django.contrib import admin
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from unfold.views import ChangeList

from evalhub.lib.text import dump_json
from evalhub.masking.masks import mask_of
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.traces.filters import entry
from evalhub.ui import display
from evalhub.ui.admin import Button
from evalhub.ui.extending import extends, panel
from evalhub.ui.pages import editor_action, page
from evaluators.admin.evaluators import EvaluatorAdmin
from evaluators.contract.samples import Sample
from evaluators.drafts import Draft
from evaluators.editor.forms import EvaluatorForm
from evaluators.judges.sources import EXPERIMENT_SOURCES
from evaluators.models import Evaluator
from scoring.executions.spending import is_over_budget, spent_today
from scoring.models import Execution
from scoring.scores.summaries import RECENT, summarize_recent

from . import modules as modules
from . import panels
from .forms import SampleForm, typed_initial
from .places import EXPERIMENT_ITEMS, Place, execution_key, find_place, own_place, places_of

_PRESETS = {
    "All": [],
    "Roots": [entry("isRootObservation", "boolean", "=", True)],
    "Generations": [entry("type", "stringOptions", "any of", ["GENERATION"])],
    "Tools": [entry("type", "stringOptions", "any of", ["TOOL"])],
    "Experiment items": [EXPERIMENT_ITEMS],
}
_FIRST_SAMPLE = Sample("What is the capital of Portugal?", "The capital of Portugal is Lisbon.")
_FULL_SAMPLE = replace(
    _FIRST_SAMPLE, metadata={"context": "Lisbon is Portugal's capital."}, in_experiment=True, expected_output="Lisbon"
)


def starting_from(view: str, evaluator: Evaluator) -> str:
    """Return the address of a page that starts with the evaluator and its sample filter."""
    return reverse(f"admin:{view}", query={"evaluator": evaluator.pk, "filter": dump_json(evaluator.sample_filter)})


def _list_of(model: str, evaluator: Evaluator) -> str:
    return reverse(f"admin:scoring_{model}_changelist", query={"evaluator": evaluator.pk})


def _first_place(request: ProjectRequest, evaluator: Evaluator) -> Place | None:
    """The place that the form has sent, or that the address names."""
    named = execution_key(request.GET["execution"]) if "execution" in request.GET else request.GET.get("place")
    key = request.POST.get("place", named)
    return None if key is None else find_place(evaluator, key)


def _first_sample(request: ProjectRequest, draft: Draft, place: Place) -> dict[str, object]:
    """A first test should work without any set-up, in a project with no data too."""
    is_demanding = any(entry.source in ("metadata", *EXPERIMENT_SOURCES) for entry in draft.program.mapping)
    is_directed = place.key or draft.sample_filter or "observation" in request.GET
    return typed_initial(draft.cases[0].sample if draft.cases else _FULL_SAMPLE if is_demanding else _FIRST_SAMPLE) | {
        "origin": "stored" if (is_directed or not is_demanding) and request.project.observations.exists() else "typed",
        "observation": request.GET.get("observation", place.observation_id),
        "scope": place.target,
    }


@extends(Evaluator)
class EvaluatorPreviews(EvaluatorAdmin):
    side_template = "previews/test_panel.html"
    actions = ("run_on_past",)
    pages = (
        page("samples/", panels.samples, "editor_samples"),
        *(editor_action(f"{view.__name__}/", view, f"editor_{view.__name__}") for view in panels.VIEWS),
    )

    def get_list_display(self, request: ProjectRequest) -> list[str]:
        return [*super().get_list_display(request), "recent", "cost", "last_run"]

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Evaluator]:
        latest = Execution.objects.filter(evaluator=OuterRef("pk")).order_by("-pk").values("queued_at")[:1]
        return super().get_queryset(request).annotate(last_queued_at=Subquery(latest))

    def get_changelist_instance(self, request: ProjectRequest) -> ChangeList:
        changelist = super().get_changelist_instance(request)
        summaries = summarize_recent(changelist.result_list)
        for evaluator in changelist.result_list:
            evaluator.summary = summaries.get(evaluator.pk)
        return changelist

    @admin.display(description=f"Last {RECENT} executions")
    def recent(self, evaluator: Evaluator) -> str:
        return render_to_string("scoring/headlines.html", {"summary": vars(evaluator)["summary"]})

    @admin.display(description="Cost today")
    def cost(self, evaluator: Evaluator) -> str:
        return display.money(spent) if evaluator.current.is_judge and (spent := spent_today(evaluator)) else ""

    def last_run(self, evaluator: Evaluator) -> str:
        queued_at = vars(evaluator)["last_queued_at"]
        return display.link(_list_of("execution", evaluator), display.when(queued_at)) if queued_at else "never"

    @admin.action(description="Run on past data", permissions=["change"])
    def run_on_past(self, request: ProjectRequest, evaluators: QuerySet[Evaluator]) -> HttpResponse:
        return redirect(reverse("admin:scoring_batch_add", query=[("evaluator", one.pk) for one in evaluators]))

    def get_buttons(self, request: ProjectRequest, obj: Evaluator) -> list[Button]:
        return [
            Button("Executions", _list_of("execution", obj), role=Role.VIEWER),
            Button("Scores", _list_of("score", obj), role=Role.VIEWER),
            Button("Run on past data", starting_from("scoring_batch_add", obj)),
            *super().get_buttons(request, obj),
        ]

    def form_context(self, request: ProjectRequest, obj: Evaluator | None, form: EvaluatorForm) -> dict[str, Any]:
        places = places_of(obj) if obj else [Place()]
        place = (obj and _first_place(request, obj)) or places[0]
        first_sample = _first_sample(request, self.starting_draft(request, obj), place)
        context = super().form_context(request, obj, form)
        if home := context["home"]:
            first_sample |= home.sample
        context |= {
            "sample_form": SampleForm(request.POST or None, initial=first_sample),
            "presets": {label: dump_json(entries) for label, entries in _PRESETS.items()},
        }
        if obj and (place.key or places[0].key):
            choices = {one.key: one for one in (*places, place, own_place(obj))}
            context |= {"places": choices.values(), "place": place}
        # The form's own initial filter stays the stored one, against which it merges edits.
        shown = place.filter if place.key and not form.is_bound else form["filter"].value()
        context["filter_input"] = form.fields["filter"].widget.render("filter", shown, {"id": form["filter"].auto_id})
        if obj:
            context["summary"] = summarize_recent([obj]).get(obj.pk)
        if obj and obj.current.is_judge:
            context |= {"spent": spent_today(obj), "is_over_budget": is_over_budget(obj)}
        return context


@panel("evaluator-notices")
def spent_budget(request: ProjectRequest, evaluator: Evaluator) -> str:
    is_spent = evaluator.current.is_judge and is_over_budget(evaluator)
    return render_to_string("previews/spent_budget.html", {"evaluator": evaluator}) if is_spent else ""


@panel("evaluator-run")
def past_data(request: ProjectRequest, evaluator: Evaluator) -> str:
    url = starting_from("scoring_batch_add", evaluator)
    return format_html('<a class="button" href="{}" data-takes-filter>Run on past data</a>', url)


_LEAK_SCORE = 'name="no_(personal_data|secrets)"'


def _missing_marks(request: ProjectRequest) -> QuerySet[Evaluator]:
    """An evaluator keeps the source that it was made with, and the gallery's earlier ones know no marks."""
    evaluators = Evaluator.objects.existing().filter(project=request.project)
    leak_finders = evaluators.filter(version__source__regex=_LEAK_SCORE)
    return leak_finders.exclude(version__source__contains="masked-")


@panel("masking")
def evaluators_that_miss_marks(request: ProjectRequest, is_on: bool) -> str:
    context = {"evaluators": list(_missing_marks(request)), "must_agree": not is_on}
    return render_to_string("masking/blind_evaluators.html", context) if context["evaluators"] else ""


@panel("evaluator-notices")
def misses_marks(request: ProjectRequest, evaluator: Evaluator) -> str:
    may_miss = re.search(_LEAK_SCORE, evaluator.current.source) and mask_of(request.project.pk)
    blind = list(_missing_marks(request).filter(pk=evaluator.pk)) if may_miss else []
    return render_to_string("masking/blind_evaluators.html", {"evaluators": blind}) if blind else ""
