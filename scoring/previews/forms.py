"""The sample on which the editor tries an evaluator."""

from django import forms

from evalhub.lib.text import decode, dump_json
from evalhub.masking.masks import mask_of
from evalhub.projects.models import Project
from evalhub.traces.models import Observation
from evalhub.ui.forms import Form, TextField
from evaluators.contract.samples import Sample
from scoring.executions.targets import sample_around
from scoring.models import TargetKind

from .masking import mask_sample


class SampleForm(Form):
    """A stored observation, alone or with its trace or session, or a sample that is typed in."""

    origin = forms.ChoiceField(choices=[("stored", "Stored"), ("typed", "Typed")], widget=forms.RadioSelect)
    observation = forms.IntegerField(required=False, min_value=0, max_value=2**62)
    scope = forms.ChoiceField(
        choices=[
            (TargetKind.OBSERVATION, "Alone"),
            (TargetKind.TRACE, "With its trace"),
            (TargetKind.SESSION, "With its session"),
        ],
        required=False,
        widget=forms.Select({"aria-label": "What is scored"}),
    )
    input = TextField(2, "Text or JSON")
    output = TextField(2, "Text or JSON")
    metadata = TextField(1, '{"plan": "pro"}')
    trace = TextField(1, '[{"type": "TOOL", "name": "search", "input": {"q": "Lisbon"}, "output": "…"}]')
    in_experiment = forms.BooleanField(label="Part of an experiment", required=False)
    expected_output = TextField(1, "Text or JSON")
    item_metadata = TextField(1, '{"difficulty": "hard"}')

    def clean(self) -> None:
        data = self.cleaned_data
        for name in ("metadata", "item_metadata") if data.get("origin") == "typed" else ():
            data[name] = decode(data.get(name, "").strip() or "{}")
            if not isinstance(data[name], dict):
                self.add_error(name, 'It must be a JSON object, such as {"plan": "pro"}.')

    def sample(self, project: Project) -> tuple[Sample, Observation | None]:
        """Return the sample, with its observation if it is a stored one. Raises ValidationError."""
        data = self.cleaned_data
        if data["origin"] == "typed":
            context = {"observation": {key: data[key] or None for key in ("input", "output", "metadata")}}
            if data["in_experiment"]:
                context["experiment"] = {
                    "itemExpectedOutput": data["expected_output"] or None,
                    "itemMetadata": data["item_metadata"] or None,
                }
            try:
                typed = Sample.from_context(context | {"trace": decode(data["trace"].strip() or None)})
            except ValueError as error:
                raise forms.ValidationError(f"In the sample, {error}") from None
            return mask_sample(mask_of(project.pk), typed), None
        observation = project.observations.filter(pk=data["observation"]).first()
        if observation is None:
            raise forms.ValidationError("Choose a stored observation, or type a sample.")
        try:
            return sample_around(observation, data["scope"]), observation
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


def typed_initial(sample: Sample) -> dict[str, object]:
    return {
        "input": sample.input,
        "output": sample.output,
        "metadata": dump_json(sample.metadata) if sample.metadata else "",
        "trace": dump_json(trace) if (trace := sample.to_context().get("trace")) else "",
        "in_experiment": sample.in_experiment,
        "expected_output": sample.expected_output,
        "item_metadata": dump_json(sample.item_metadata) if sample.item_metadata else "",
    }
