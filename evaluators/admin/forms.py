"""The editor is one form. Saving and each of its panels read the parts of it that they need."""

import re
from typing import Any

from django import forms
from django.http import QueryDict

from evalhub.forms import FilterField, Form
from evalhub.projects.models import Project
from evalhub.text import as_text, decode, dump_json, parse_json
from evalhub.traces.models import Observation
from scoring.columns import LIST_COLUMNS
from scoring.models import TargetKind
from scoring.targets import GROUP_FIELDS, Target, group_targets, load_targets

from ..cases import Case, read_cases
from ..models import LANGUAGE_CHOICES
from ..samples import Sample
from ..sandbox import Form as EntryPoint
from ..sandbox import Language, Program
from ..sandbox.program import DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS, MIN_TIMEOUT_SECONDS
from ..services import Draft
from ..values import MAX_NAME_LENGTH


class _Text(forms.CharField):
    def __init__(self, rows: int = 2, placeholder: str = "", **kwargs: Any) -> None:
        widget = forms.Textarea({"rows": rows, "placeholder": placeholder, "spellcheck": "false"})
        super().__init__(required=False, strip=False, widget=widget, **kwargs)

    def to_python(self, value: Any) -> str:
        """Browsers send every line break as CR LF."""
        return (super().to_python(value) or "").replace("\r\n", "\n")


class _Cases(forms.Field):
    """Each case travels as JSON text that the browser never parses, so big integers stay whole."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[Case]:
        try:
            return read_cases([parse_json(text) for text in value or []])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


def _retyped(case: Case, texts: list[str]) -> dict[str, Any] | str:
    """Each text takes the type of the value that it replaces."""
    if isinstance(case.expect, str) or len(texts) != len(case.expect):
        return case.expect
    expect = dict(case.expect)
    for (name, before), text in zip(case.expect.items(), texts, strict=True):
        # A one-line field drops the line breaks of a value that nobody touched.
        if text != re.sub("[\r\n]", "", str(as_text(before))):
            try:
                expect[name] = text if isinstance(before, str) else parse_json(text)
            except ValueError:
                raise forms.ValidationError(f"The expected value of {name} must be like {dump_json(before)}.") from None
    return expect


class CodeForm(Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, required=False)
    language = forms.ChoiceField(choices=LANGUAGE_CHOICES)
    source = _Text()
    timeout = forms.FloatField(
        label="Time limit in seconds", min_value=MIN_TIMEOUT_SECONDS, max_value=MAX_TIMEOUT_SECONDS, required=False
    )
    cases = _Cases(required=False)
    filter = FilterField(LIST_COLUMNS)

    def clean_cases(self) -> list[Case]:
        """With the titles and the expected values that were typed over them."""
        data: Any = self.data
        return [
            Case(
                data.get(f"title_{n}", "").strip() or case.title,
                case.sample,
                _retyped(case, data.getlist(f"expect_{n}")),
            )
            for n, case in enumerate(self.cleaned_data["cases"], 1)
        ]

    def draft(self, project: Project) -> Draft:
        data = self.cleaned_data
        program = Program(
            Language(data["language"]), data["source"], data["timeout"] or DEFAULT_TIMEOUT_SECONDS, project.pk
        )
        return Draft(
            data["name"] or "Unsaved evaluator", program, data.get("description", ""), data["cases"], data["filter"]
        )


class EvaluatorForm(CodeForm):
    name = forms.CharField(
        max_length=MAX_NAME_LENGTH, widget=forms.TextInput({"placeholder": "Name", "aria-label": "Name"})
    )
    description = _Text(1, "What it checks")
    note = forms.CharField(
        required=False, widget=forms.TextInput({"placeholder": "What changed", "aria-label": "Note"})
    )
    revision = forms.IntegerField(required=False, widget=forms.HiddenInput)

    @staticmethod
    def initial_from(draft: Draft) -> dict[str, Any]:
        return {
            "name": draft.name,
            "description": draft.description,
            "language": draft.program.language.value,
            "source": draft.program.source,
            "timeout": f"{draft.program.timeout:g}",
            "cases": [dump_json(case.to_json()) for case in draft.cases],
            "filter": draft.sample_filter,
        }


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
        widget=forms.Select({"aria-label": "What ctx.trace holds"}),
    )
    input = _Text(2, "Text or JSON")
    output = _Text(2, "Text or JSON")
    metadata = _Text(1, '{"plan": "pro"}')
    in_experiment = forms.BooleanField(label="Part of an experiment", required=False)
    expected_output = _Text(1, "Text or JSON")
    item_metadata = _Text(1, '{"difficulty": "hard"}')

    def clean_metadata(self) -> dict[str, Any]:
        return self._object("metadata")

    def clean_item_metadata(self) -> dict[str, Any]:
        return self._object("item_metadata")

    def _object(self, name: str) -> dict[str, Any]:
        value = decode(self.cleaned_data[name].strip() or "{}")
        if isinstance(value, dict) or self.data.get("origin") != "typed":
            return value
        raise forms.ValidationError('It must be a JSON object, such as {"plan": "pro"}.')

    def sample(self, project: Project, entry_point: EntryPoint) -> tuple[Sample, Observation | None]:
        """Raises ValidationError if there is none."""
        data = self.cleaned_data
        if data["origin"] == "typed":
            context = {"observation": {key: data[key] or None for key in ("input", "output", "metadata")}}
            if data["in_experiment"]:
                context["experiment"] = {
                    "itemExpectedOutput": data["expected_output"] or None,
                    "itemMetadata": data["item_metadata"] or None,
                }
            return Sample.from_context(context), None
        observation = project.observations.filter(pk=data["observation"]).first()
        if observation is None:
            raise forms.ValidationError("Choose a stored observation, or type a sample.")
        targets = [Target(observation.pk, observation.revision, observation.size)]
        if field := GROUP_FIELDS.get(data["scope"]):
            targets = group_targets(project.pk, data["scope"], [key] if (key := getattr(observation, field)) else [])
        for loaded in filter(None, load_targets(project.pk, targets, entry_point)):
            return loaded.sample, observation
        raise forms.ValidationError("This observation is not part of a session.")


def typed_initial(sample: Sample) -> dict[str, Any]:
    return {
        "input": sample.input,
        "output": sample.output,
        "metadata": dump_json(sample.metadata) if sample.metadata else "",
        "in_experiment": sample.in_experiment,
        "expected_output": sample.expected_output,
        "item_metadata": dump_json(sample.item_metadata) if sample.item_metadata else "",
    }


def checked(form_class: type[Form], data: QueryDict) -> Any:
    """The valid form, or a ValidationError that names each field that is wrong."""
    form = form_class(data)
    if not form.is_valid():
        raise forms.ValidationError(
            [f"{form[name].label}: {error}" for name, errors in form.errors.items() for error in errors]
        )
    return form
