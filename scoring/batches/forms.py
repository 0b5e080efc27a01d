"""The form that starts a batch, and the part of it that a rule's form shares."""

from typing import Any, cast

from django import forms

from evalhub.lib.ids import parse_id
from evalhub.traces.filters.grammar import MAX_TEXT_LENGTH
from evalhub.ui.forms import FilterField, PercentField, PeriodForm
from evalhub.ui.model_forms import ProjectModelForm
from evaluators.models import Evaluator
from scoring.executions.assignment_field import AssignmentsField
from scoring.models import Batch
from scoring.scores.filters import LIST_COLUMNS

RANGE_FIELDS = dict.fromkeys(["start", "end"], "period == 'range'")


class _SamplingSlider(forms.NumberInput):
    template_name = "scoring/sampling_slider.html"


class EvaluationForm(PeriodForm, ProjectModelForm):
    """Which evaluators run, on what share of the matches, and over which stretch of the past."""

    sampling = PercentField(widget=_SamplingSlider)
    # The real field needs the project. This one lets the admin's fieldsets name it.
    evaluators = forms.Field()
    needs_evaluators = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["evaluators"] = AssignmentsField(self.project, required=self.needs_evaluators)

    def problems_besides(self, *names: str) -> list[str]:
        """A preview is shown although these fields are still wrong. It runs no code."""
        cast(AssignmentsField, self.fields["evaluators"]).tries_values = False
        return [str(problem) for name, problems in self.errors.items() if name not in names for problem in problems]


class BatchForm(EvaluationForm):
    filter = FilterField(LIST_COLUMNS)
    q = forms.CharField(label="With the text", required=False, max_length=MAX_TEXT_LENGTH)
    ids = forms.CharField(required=False, widget=forms.HiddenInput)
    missed_by = forms.ModelChoiceField(Evaluator.objects.existing(), required=False, widget=forms.HiddenInput)
    missed_since = forms.DateTimeField(required=False, widget=forms.HiddenInput)
    experiment = forms.Field(required=False, widget=forms.MultipleHiddenInput)

    class Meta:
        model = Batch
        fields = ("filter", *Batch.OPTIONS)
        labels = {
            "target": "Score",
            "limit": "At most the newest",
            "rerun": "Run again where there is a result already",
        }

    def clean(self) -> dict[str, Any]:
        data, batch = super().clean(), self.instance
        batch.search = data.get("q", "")
        batch.observation_ids = [parse_id(pk) for pk in data["ids"].split(",")] if data.get("ids") else None
        batch.experiment_ids = [parse_id(pk) for pk in data["experiment"]] or None
        batch.missed_by, batch.missed_since = data.get("missed_by"), data.get("missed_since")
        for assignment in data.get("evaluators", []):
            if assignment.evaluator == batch.missed_by:
                batch.missed_overrides_key = assignment.overrides.key
        return data | {"filter": data.get("filter", []) + data.get("period_entries", [])}
