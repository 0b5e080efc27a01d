"""Adds observations to a dataset, from their list or from a trace's page."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.html import format_html

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project, Role
from evalhub.traces.admin.observations import ObservationAdmin
from evalhub.traces.admin.selection import SelectionForm, chosen_observations, newest, with_previews
from evalhub.traces.models import Observation
from evalhub.ui.display import icon
from evalhub.ui.extending import extends, panel
from evalhub.ui.forms import Form, TextField
from evalhub.ui.pages import list_of, show
from evalhub.ui.shown_rows import as_shown, must_ask_again, shown_fields

from .. import services
from ..models import Dataset
from .item_forms import TypeField, read_typed

_EXAMPLES = 5


@extends(Observation)
class CollectedObservations(ObservationAdmin):
    actions = ("add_to_dataset",)

    @admin.action(description="Add to a dataset", permissions=["change"])
    def add_to_dataset(self, request: ProjectRequest, rows: QuerySet[Observation]) -> HttpResponse:
        return self.hand_over(request, rows, "admin:collect_items")


@panel("trace buttons")
def _button(request: ProjectRequest, chosen: Observation) -> str:
    url = reverse("admin:collect_items", query={"ids": chosen.pk})
    button = format_html('<a class="button" href="{}">{} Add to a dataset</a>', url, icon("dataset"))
    return button if request.role >= Role.EDITOR else ""


class CollectForm(Form):
    name = forms.CharField(label="Name, for a new dataset", max_length=200, required=False)
    expected_output = TextField(4, label="The right answer", help_text="It becomes the item's expected output.")
    expected_output_type = TypeField("right answer")
    with_output = forms.BooleanField(label="Take each output as the expected output", required=False)

    def __init__(self, data: QueryDict | None, project: Project, *, is_one: bool) -> None:
        super().__init__(data)
        datasets = project.datasets.order_by("-updated_at")
        choice = forms.ModelChoiceField(datasets, required=False, empty_label="A new dataset", initial=datasets.first())
        self.fields = {"dataset": choice, **self.fields}
        if is_one:
            self.fields["with_output"].label = "The output is the right answer"
        else:
            del self.fields["expected_output"], self.fields["expected_output_type"]

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        data["answer"] = read_typed(self, "expected_output")
        if data.get("expected_output") and data["with_output"]:
            self.add_error("with_output", "Tick this or type the right answer, but not both.")
        if not data.get("dataset") and not data.get("name"):
            self.add_error("name", "Choose a dataset, or name a new one.")
        return data


def collect(request: ProjectRequest) -> HttpResponse:
    if not SelectionForm(request.GET).is_valid():
        return redirect(f"{list_of(Observation)[1]}?{request.GET.urlencode()}")
    observations = as_shown(request, chosen_observations(request.project, request.GET))
    count = observations.count()
    only = observations.select_related("content").first() if count == 1 else None
    form = CollectForm(request.POST or None, request.project, is_one=only is not None)
    if not 0 < count <= services.MAX_FROM_OBSERVATIONS:
        messages.error(request, f"Choose from 1 to {services.MAX_FROM_OBSERVATIONS:,} observations to add.")
        return redirect(f"{list_of(Observation)[1]}?{'' if 'ids' in request.GET else request.GET.urlencode()}")
    if form.is_valid() and not must_ask_again(request):
        try:
            dataset = form.cleaned_data["dataset"]
            if name := form.cleaned_data["name"]:
                dataset = services.named_or_new(request.project, name)
            if not dataset.pk:
                services.save_dataset(dataset)
            messages.success(request, _add(request, dataset, observations, only, form.cleaned_data))
            return redirect(dataset)
        except forms.ValidationError as error:
            form.add_error(None, error)
    title = f"Add {count:,} observation{pluralize(count)} to a dataset"
    examples = [] if only else with_previews(newest(observations, _EXAMPLES))
    context = {"form": form, "only": only, "examples": examples, "others": count - len(examples)}
    return show(request, "datasets/collect.html", title, [list_of(Dataset)], repeat=shown_fields(request), **context)


def _add(
    request: ProjectRequest,
    dataset: Dataset,
    observations: QuerySet[Observation],
    only: Observation | None,
    data: dict[str, Any],
) -> str:
    """Return what to tell the person."""
    if only and data["expected_output"]:
        summary = "Gave an observation its right answer"
        is_new = services.set_expected_output(dataset, only, data["answer"], summary, request.user)
        return "Added 1 item." if is_new else "It was in the dataset already, and now has this expected output."
    added = services.add_observations(dataset, observations, request.user, with_output=data["with_output"])
    rest = observations.count() - added
    return f"Added {added:,} item{pluralize(added)}." + (f" Already in it: {rest:,}." if rest > 0 else "")
