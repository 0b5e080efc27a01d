"""What experiments add to a dataset's pages: its runs and its evaluators."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.urls import reverse

from evalhub.datasets.admin.datasets import DatasetAdmin, show_tab
from evalhub.datasets.models import Dataset
from evalhub.lib.ids import parse_id
from evalhub.lib.text import clean
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui import display
from evalhub.ui.charts import Chart, Point
from evalhub.ui.extending import extends, panel
from evalhub.ui.forms import Form
from evalhub.ui.merging import MergingForm
from evalhub.ui.pages import find, page
from evaluators.contract.values import DataType
from evaluators.models import Evaluator
from evaluators.services import set_active
from scoring.executions.assignment_field import AssignmentsField
from scoring.executions.assignments import load_assignments

from ..models import Experiment
from ..overviews import Overview, ScoreTotals
from ..results import overviews
from ..services import set_dataset_assignments
from .comparing import redirect_to

_RUNS_PER_PAGE = 100
_MAX_SCORES = 12


def _runs(request: ProjectRequest, pk: str) -> HttpResponse:
    dataset = find(request, Dataset.objects, pk)
    if ticked := request.GET.getlist("run"):
        return redirect_to(dataset.experiments.filter(public_id__in=ticked))
    if "compare" in request.GET:
        messages.warning(request, "Tick the runs to compare first.")
    newest = dataset.experiments.order_by("-created_at", "-pk")
    shown = Paginator(newest, _RUNS_PER_PAGE).get_page(request.GET.get("page"))
    runs = overviews(list(shown))
    names = sorted({name for run in runs for name in run.score_totals()})[:_MAX_SCORES]
    rows = [(run, [run.score_totals().get(name) for name in names]) for run in runs]
    charts = [chart for name in names if len(runs) > 1 and (chart := _chart(name, runs[::-1]))]
    return show_tab(request, dataset, "experiments/runs.html", page=shown, names=names, rows=rows, charts=charts)


def _chart(name: str, runs: list[Overview]) -> Chart | None:
    scores = [run.score_totals().get(name) for run in runs]
    points = [score and _point(run.experiment, score) for run, score in zip(runs, scores, strict=True)]
    unit = "" if any(score.distribution["dataType"] == DataType.NUMERIC for score in scores if score) else "%"
    return Chart(name, [run.experiment.name for run in runs], {name: points}, unit) if any(points) else None


def _point(experiment: Experiment, score: ScoreTotals) -> Point | None:
    label = f"{experiment}: {score.headline}, n = {score.n:,}"
    return None if score.mean is None else Point(score.mean, label, experiment.get_absolute_url())


class EvaluatorsForm(MergingForm, Form):
    def __init__(self, dataset: Dataset, data: QueryDict | None = None) -> None:
        super().__init__(data, initial={"evaluators": load_assignments(dataset.stored_assignments)})
        self.fields["evaluators"] = AssignmentsField(dataset.project)


def _evaluators(request: ProjectRequest, pk: str) -> HttpResponse:
    dataset = find(request, Dataset.objects, pk)
    form = EvaluatorsForm(dataset, request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            with transaction.atomic():
                form.check_unchanged(EvaluatorsForm(find(request, Dataset.objects.select_for_update(), pk)))
                set_dataset_assignments(dataset, form.cleaned_data["evaluators"])
        except ValidationError as error:
            form.add_error(None, error)
    if form.is_valid():
        if "activate" in request.POST:
            set_active(Evaluator.objects.filter(datasetassignments__dataset=dataset), True)
        messages.success(request, "Saved. To score earlier runs, open one and choose “Evaluate”.")
        return redirect(request.path)
    return show_tab(request, dataset, "experiments/evaluators.html", form=form)


@extends(Dataset)
class DatasetWithRuns(DatasetAdmin):
    pages = (
        page("<pk>/runs/", _runs, "dataset_runs"),
        page("<pk>/evaluators/", _evaluators, "dataset_evaluators", post=Role.EDITOR),
    )

    def get_list_display(self, request: ProjectRequest) -> list[str]:
        *first, changed = super().get_list_display(request)
        return [*first, "runs", changed]

    def runs(self, dataset: Dataset) -> str:
        count = dataset.experiments.count()
        return display.link(reverse("admin:dataset_runs", args=[dataset.pk]), f"{count:,} run{pluralize(count)}")


@panel("dataset tabs")
def _tabs(request: ProjectRequest, dataset: Dataset, here: str) -> str:
    return render_to_string("experiments/dataset_tabs.html", {"dataset": dataset, "here": here})


@panel("dataset buttons")
def _buttons(request: ProjectRequest, dataset: Dataset) -> str:
    context = {"dataset": dataset, "version": parse_id(request.GET.get("version"))}
    return render_to_string("experiments/dataset_buttons.html", context)


def item_address(request: ProjectRequest, dataset: str, item_id: str) -> HttpResponse:
    """The JavaScript SDK prints this address under each result."""
    items = find(request, Dataset.objects, dataset).items.current()
    return redirect(get_object_or_404(items, project=request.project, item_id=clean(item_id)))
