"""The list of experiments, the page that starts one, and what can be done to one."""

from collections.abc import Sequence
from functools import partial

from django.contrib import admin, messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from unfold.views import ChangeList

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui import display
from evalhub.ui.admin import Context, ProjectAdmin
from evalhub.ui.forms import Form, HeadersField
from evalhub.ui.pages import editor_action, editor_page, find, list_of, page, redirect_back, show
from scoring.scores.services import set_lower_is_better

from .. import services
from ..models import Experiment, ExperimentQuerySet
from ..results import Results, overviews
from .comparing import redirect_to
from .starting import ExperimentForm, estimate, initial_values


def _open(request: ProjectRequest, object_id: str) -> HttpResponse:
    return redirect(find(request, Experiment.objects, object_id))


def _press(request: ProjectRequest, pk: str, action: str) -> HttpResponse:
    """A button on the results page runs the list's action on that one experiment."""
    experiment = find(request, Experiment.objects, pk)
    getattr(admin.site.get_model_admin(Experiment), action)(request, Experiment.objects.filter(pk=experiment.pk))
    return redirect_back(request, experiment)


class HeadersForm(Form):
    headers = HeadersField()


def _correct_headers(request: ProjectRequest, pk: str) -> HttpResponse:
    """The address cannot be changed, or the stored headers could be sent to another server."""
    run = find(request, Experiment.objects.filter(kind=Experiment.Kind.ENDPOINT), pk)
    form = HeadersForm(request.POST or None)
    if form.is_valid():
        services.correct_headers(run, form.cleaned_data["headers"])
        admin.site.get_model_admin(Experiment).log_change(request, run, "Corrected the headers.")
        return _press(request, pk, "retry")
    trail, names = [list_of(Experiment), (run, run.get_absolute_url())], list(services.stored_headers(run))
    return show(request, "experiments/headers.html", "Correct the headers", trail, form=form, run=run, names=names)


def _set_direction(request: ProjectRequest) -> HttpResponse:
    direction, _, name = request.POST.get("direction", "").partition(":")
    set_lower_is_better(request.project, name, direction == "lower")
    return redirect_back(request, "admin:experiments_experiment_changelist")


@admin.register(Experiment)
class ExperimentAdmin(ProjectAdmin[Experiment, ExperimentForm]):
    views = ("add", "delete", "history")
    empty_template = "experiments/empty.html"
    list_display = ("experiment", "on_dataset", "items", "scores", "kind", "started")
    list_display_links = None
    list_select_related = ("dataset",)
    list_per_page = 20
    list_filter = ("dataset", "kind", "created_at")
    search_fields = ("name", "dataset__name")
    ordering = ("-created_at", "-pk")
    actions = ("compare", "cancel", "retry")
    form = ExperimentForm
    fields = (
        ("dataset", "version"),
        ("kind", "repetitions"),
        "prompt",
        "model",
        "url",
        "headers",
        "concurrency",
        "evaluators",
        "name",
    )
    conditional_fields = {
        **dict.fromkeys(("prompt", "model"), "kind == 'prompt'"),
        **dict.fromkeys(("url", "headers", "concurrency"), "kind == 'endpoint'"),
    }
    side_template = "experiments/new.html"
    returns_to_row = True
    pages = (
        editor_action("estimate/", estimate, "estimate_experiment"),
        editor_action("direction/", _set_direction, "set_score_direction"),
        page("<object_id>/change/", _open, "experiments_experiment_change"),
        editor_action("<pk>/cancel/", partial(_press, action="cancel"), "cancel_experiment"),
        editor_action("<pk>/retry/", partial(_press, action="retry"), "retry_experiment"),
        editor_page("<pk>/headers/", _correct_headers, "correct_experiment_headers"),
    )

    def get_changelist_instance(self, request: ProjectRequest) -> ChangeList:
        changelist = super().get_changelist_instance(request)
        for run in overviews(list(changelist.result_list)):
            vars(run.experiment)["overview"] = run
        return changelist

    def add_view(
        self, request: ProjectRequest, form_url: str = "", extra_context: Context | None = None
    ) -> HttpResponse:
        if self.has_add_permission(request) and not request.project.datasets.exists():
            return show(request, "experiments/no_datasets.html", "New experiment", self.trail(request))
        return super().add_view(request, form_url, {"save_label": "Start the experiment"})

    def get_changeform_initial_data(self, request: ProjectRequest) -> dict[str, object]:
        return initial_values(request)

    def save_model(self, request: ProjectRequest, obj: Experiment, form: ExperimentForm, change: bool) -> None:
        obj.created_by = request.user
        services.start_experiment(obj, form.cleaned_data["evaluators"], obj.dataset_version)

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Experiment]) -> str:
        return "The traces are kept, with their scores."

    def delete_model(self, request: ProjectRequest, obj: Experiment) -> None:
        services.delete_experiment(obj)

    @admin.display(ordering="name")
    def experiment(self, experiment: Experiment) -> str:
        return display.link(experiment.get_absolute_url(), display.clipped(experiment.name))

    @admin.display(description="Dataset")
    def on_dataset(self, experiment: Experiment) -> str:
        if not (dataset := experiment.dataset):
            return display.clipped(experiment.origin)
        return display.link(reverse("admin:dataset_runs", args=[dataset.pk]), display.clipped(dataset.name, "narrow"))

    def items(self, experiment: Experiment) -> str:
        return render_to_string("experiments/counts.html", {"counts": vars(experiment)["overview"].counts})

    def scores(self, experiment: Experiment) -> str:
        summary = {"scores": list(vars(experiment)["overview"].score_totals().values())}
        return format_html("<div>{}</div>", render_to_string("scoring/headlines.html", {"summary": summary}))

    started = display.time_column("created_at", "Started")

    @admin.action(description="Compare, against the oldest", permissions=["view"])
    def compare(self, request: ProjectRequest, experiments: ExperimentQuerySet) -> HttpResponse:
        return redirect_to(experiments)

    @admin.action(description="Cancel", permissions=["change"])
    def cancel(self, request: ProjectRequest, experiments: ExperimentQuerySet) -> None:
        running = [
            run.experiment for run in overviews([*experiments.started_here().filter(stopped="")]) if run.is_running
        ]
        for run in running:
            services.stop_experiment(run)
            self.log_change(request, run, "Cancelled.")
        if count := len(running):
            messages.success(request, f"Cancelled {count} run{pluralize(count)}. The items so far are kept.")
        else:
            messages.warning(request, "Nothing to cancel. Only a run that was started here and is still going can be.")

    @admin.action(description="Retry what failed or is missing", permissions=["change"])
    def retry(self, request: ProjectRequest, experiments: ExperimentQuerySet) -> None:
        unfinished = [run for run in experiments if services.retry_experiment(Results(run))]
        for run in unfinished:
            self.log_change(request, run, "Retried what failed or was missing.")
        if unfinished:
            messages.success(request, f"Retrying {len(unfinished)} run{pluralize(len(unfinished))}.")
        else:
            hint = (
                "The items of a run from an SDK are run again from there, and a blocked judge must be unblocked first."
            )
            messages.warning(request, f"Nothing to retry. {hint}")
