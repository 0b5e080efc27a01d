"""The form that starts an experiment, and the estimate that says beforehand what it will do."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from evalhub.datasets.models import Dataset
from evalhub.lib.ids import parse_id
from evalhub.lib.outbound import validate_url
from evalhub.lib.secrets import seal
from evalhub.lib.text import parse_json
from evalhub.llm.services import find_model
from evalhub.projects.middleware import ProjectRequest
from evalhub.prompts.including import resolved
from evalhub.prompts.models import Prompt
from evalhub.ui import display
from evalhub.ui.forms import HeadersField
from evalhub.ui.model_forms import ProjectModelForm
from evalhub.work.calls import CallError
from evaluators.editor.forms import model_choices
from evaluators.judges.definition import read_model_config
from scoring.executions.assignment_field import AssignmentsField
from scoring.executions.assignments import load_assignments, without_evaluators
from scoring.executions.estimates import estimate_cost

from ..forecasts import PromptForecast, forecast_prompt, item_samples
from ..models import Experiment
from ..services import checked_version

_KINDS = [(Experiment.Kind.PROMPT, "A prompt"), (Experiment.Kind.ENDPOINT, "My application")]
_MAX_REPETITIONS = 100
_POSTED = 'Each item is posted as {"id", "input", "metadata", "experiment"}. The body of the answer is the output.'


class ExperimentForm(ProjectModelForm):
    kind = forms.ChoiceField(label="Run", choices=_KINDS)
    prompt = forms.ModelChoiceField(Prompt.objects.order_by("name", "-version"), required=False, empty_label=None)
    model = forms.ChoiceField(required=False)
    url = forms.CharField(
        label="Address", required=False, max_length=2000, validators=[validate_url], help_text=_POSTED
    )
    headers = HeadersField()
    concurrency = forms.IntegerField(label="Calls at a time", min_value=1, max_value=64, initial=4, required=False)
    name = forms.CharField(label="Name of the run", max_length=200, required=False, help_text="Made up if left empty.")
    dataset = forms.ModelChoiceField(Dataset.objects.order_by("name"), empty_label=None)
    version = forms.IntegerField(label="Version of the dataset", required=False, help_text="The newest if left empty.")
    repetitions = forms.IntegerField(
        min_value=1, max_value=_MAX_REPETITIONS, initial=1, required=False, help_text="How often each item is run."
    )
    # The field that takes this one's place needs the project.
    evaluators = forms.Field()
    forecast: PromptForecast | None = None

    class Meta:
        model = Experiment
        fields = ("dataset", "kind", "name")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["model"].choices = model_choices(self.project)  # type: ignore[attr-defined]
        self.fields["evaluators"] = AssignmentsField(self.project)
        self.fields["prompt"].help_text = display.link(reverse("admin:llm_prompt_add"), "New prompt")
        # Another dataset brings its own evaluators, and everything else stays as it was typed.
        self.fields["dataset"].widget.attrs |= {
            "hx-get": reverse("admin:experiments_experiment_add"),
            "hx-select": ".assignments",
            "hx-target": ".assignments",
            "hx-swap": "outerHTML",
            "hx-sync": "this:replace",
            "x-on:change": "$el.form.elements.version.value = ''",
        }

    def clean_whole(self) -> None:
        run, data = self.instance, self.cleaned_data
        run.dataset_version = checked_version(data["dataset"], data["version"])
        run.repetitions = data["repetitions"] or 1
        about = self._call_application(run) if run.kind == Experiment.Kind.ENDPOINT else self._ask_model(run)
        run.name = run.name or f"{about}, {timezone.localtime():%b %-d %H:%M:%S}"

    def _call_application(self, run: Experiment) -> str:
        data = self.cleaned_data
        if not data["url"]:
            raise ValidationError({"url": "Enter the address that each item is posted to."})
        run.task, run.secrets = {"url": data["url"], "concurrency": data["concurrency"] or 4}, seal(data["headers"])
        return "Application"

    def _ask_model(self, run: Experiment) -> str:
        data = self.cleaned_data
        if not (prompt := data["prompt"]):
            raise ValidationError({"prompt": "Write a prompt first."})
        prompt = resolved(prompt)
        config = prompt.config if isinstance(prompt.config, dict) else {}
        try:
            model = find_model(self.project.pk, *parse_json(data["model"] or "[]"))
            limits = {"temperature": config.get("temperature"), "maxTokens": config.get("max_tokens")}
            options = read_model_config(limits)._asdict()
        except (CallError, ValueError) as error:
            raise ValidationError(str(error)) from None
        run.task = {**options, "provider": model.connection.provider, "model": model.name}
        run.task |= {"prompt": prompt.name, "version": prompt.version, "content": prompt.content}
        run.description = f"{prompt}, {model.name}"
        self.forecast = forecast_prompt(
            data["dataset"].active_items(run.dataset_version), prompt, model, run.repetitions
        )
        if self.forecast.problems and not self.forecast.usable:
            raise ValidationError(f"No item fits the prompt. {next(iter(self.forecast.problems))}")
        return run.description


def initial_values(request: ProjectRequest) -> dict[str, object]:
    """The dataset that the address names or the last changed, with its active evaluators and its last application."""
    datasets = request.project.datasets.order_by("-updated_at")
    dataset = datasets.filter(pk=parse_id(request.GET.get("dataset"))).first() or datasets[0]
    assignments = load_assignments(dataset.stored_assignments)
    inactive = [assignment.evaluator.pk for assignment in assignments if not assignment.evaluator.is_active]
    last = dataset.experiments.filter(kind=Experiment.Kind.ENDPOINT).last()
    chosen = {"dataset": dataset.pk, "kind": Experiment.Kind.PROMPT.value, "prompt": request.GET.get("prompt")}
    chosen["version"] = request.GET.get("version")
    return {**chosen, "evaluators": without_evaluators(assignments, inactive), **(last.task if last else {})}


def estimate(request: ProjectRequest) -> HttpResponse:
    form = ExperimentForm(request.POST, project=request.project)
    if not form.is_valid():
        return render(request, "components/problems.html", {"problems": form.problems})
    dataset, assignments = form.cleaned_data["dataset"], form.cleaned_data["evaluators"]
    version = form.instance.dataset_version
    count, samples = dataset.active_items(version).count(), item_samples(dataset, version)
    calls = count * form.instance.repetitions
    cost_estimates = [estimate_cost(one, samples, calls) for one in assignments if one.evaluator.current.is_judge]
    for cost_estimate in cost_estimates:
        # The outputs do not exist yet, so a path into them cannot be checked.
        cost_estimate.problems.clear()
    context = {
        "experiment": form.instance,
        "forecast": form.forecast,
        "count": count,
        "assignments": assignments,
        "cost_estimates": cost_estimates,
    }
    return render(request, "experiments/estimate.html", context)
