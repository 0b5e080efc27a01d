"""A rule's form, and the values that a new one starts with."""

from typing import Any

from django import forms
from django.contrib import messages

from evalhub.projects.middleware import ProjectRequest
from evalhub.traces.admin.selection import SelectionForm, split_for_rule
from evalhub.traces.filters import COLUMNS, Filter, entry
from evalhub.ui.forms import PERIOD_CHOICES, FilterField
from scoring.batches.forms import EvaluationForm
from scoring.models import Batch
from scoring.scores.filters import LIST_COLUMNS

from ..definition import REQUEST
from ..models import Rule

_ABOUT_EXPERIMENTS = {"experimentId", "datasetId", "isExperimentItemRootSpan", "environment"}


class RuleForm(EvaluationForm):
    filter = FilterField(COLUMNS)
    period = forms.ChoiceField(
        label="Also run on past observations",
        choices=[("", "No"), *PERIOD_CHOICES, ("all", "All time"), ("range", "A range…")],
        required=False,
    )
    needs_evaluators = False
    # The admin puts the unsaved batch here, if a period was chosen.
    backfill: Batch | None = None

    class Meta:
        model = Rule
        fields = Rule.SETTINGS
        labels = {"target": "Score"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["evaluators"] = self.instance.assignments
            self.fields["target"].disabled = True

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        # The fields that the target hides still send their values.
        if data.get("target") == REQUEST:
            data |= {"filter": [], "sampling": 1, "quiet_seconds": None, "period": ""}
            hidden = ["filter", "sampling", "quiet_seconds", "period", "start", "end"]
        else:
            data["time_limit_seconds"], hidden = None, ["time_limit_seconds"]
        for name in hidden:
            self.errors.pop(name, None)
        if data.get("period") and data.get("evaluators") == []:
            self.add_error("evaluators", "Choose at least one evaluator to run on past observations.")
        return data


def initial_from_link(request: ProjectRequest) -> dict[str, Any]:
    """A new rule starts with the filter of the list or the editor that led to it, and without experiments.

    Raises ValidationError if that filter is wrong.
    """
    selection = SelectionForm.checked(request.GET)
    entries, unusable = split_for_rule(selection.entries)
    conditions = Filter.parse(entries)
    if not any(condition.column.name in _ABOUT_EXPERIMENTS for condition in conditions.conditions):
        entries = [*entries, entry("experimentId", "null", "is null", "")]
    left_out = [str(condition) for condition in Filter.parse(unusable, LIST_COLUMNS).conditions]
    if text := selection.cleaned_data["q"]:
        left_out.append(f"the search for “{text}” (a condition on Input or Output does the same)")
    if left_out:
        messages.warning(
            request, f"A rule decides when an observation arrives, so it leaves out: {'; '.join(left_out)}."
        )
    return {"name": str(conditions)[:200], "filter": entries, "evaluators": request.GET.getlist("evaluator")}
