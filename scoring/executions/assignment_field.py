"""The control that picks evaluators, each with its gate, its parameters and, for a judge, its variable mapping."""

import hashlib
import re
from collections import UserDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.utils.text import Truncator

from evalhub.lib.ids import parse_id
from evalhub.lib.text import dump_json
from evalhub.projects.models import Project
from evaluators.contract.values import MAX_NAME_LENGTH
from evaluators.judges.sources import SOURCE_LABELS
from evaluators.models import Evaluator
from evaluators.parameter_fields import field_for, help_for
from evaluators.parameters import fitting

from .assignments import Assignment, When, try_values, validate_assignments, with_overrides

# This maps each variable to its source and its JSONPath.
Variables = dict[str, tuple[str, str]]


@dataclass
class _Choice:
    """What the control shows for one ticked evaluator."""

    # This is empty, or reads as "passed:12".
    gate: str = ""
    score: str = ""
    # Only the variables that differ from the judge's own mapping are here.
    remapped: Variables = field(default_factory=dict)
    # The text of each parameter that does not follow its default.
    parameters: dict[str, str] = field(default_factory=dict)


class _Choices(UserDict[int, _Choice]):
    """The choices by evaluator id. Two tabs are compared by this value's text, which a conflict also shows."""

    def __init__(self, evaluators: Mapping[int, Evaluator]) -> None:
        super().__init__()
        self.evaluators = evaluators

    def add(
        self,
        pk: int,
        gate: str = "",
        score: str = "",
        variables: Variables | None = None,
        parameters: dict[str, str] | None = None,
    ) -> None:
        own = _own_variables(self.evaluators[pk]) if pk in self.evaluators else {}
        remapped = {name: place for name, place in (own | (variables or {})).items() if name in own}
        remapped = {name: place for name, place in remapped.items() if place != own[name] or not place[0]}
        self[pk] = _Choice(gate, score if gate else "", remapped, parameters or {})

    def __str__(self) -> str:
        lines = []
        for pk, choice in sorted(self.items()):
            when, _, gate = choice.gate.partition(":")
            condition = f"only if {self.evaluators.get(parse_id(gate))} {choice.score} {when}" if gate else ""
            variables = [f"{name} from {' '.join(place)}" for name, place in choice.remapped.items()]
            values = [f"{name} = {text}" for name, text in sorted(choice.parameters.items())]
            lines.append(", ".join(filter(None, [str(self.evaluators.get(pk)), condition, *values, *variables])))
        return "\n".join(lines)


def _own_variables(evaluator: Evaluator) -> Variables:
    if not evaluator.current.is_judge:
        return {}
    judge = evaluator.current.judge
    return dict.fromkeys(judge.variables, ("", "")) | {name: (source, path) for name, source, path in judge.mapping}


def _parameter_fields(evaluator: Evaluator) -> dict[str, forms.Field]:
    return {name: field_for(name, default) for name, default in evaluator.current.parameters.items()}


def _parameter_form(evaluator: Evaluator, texts: dict[str, str]) -> forms.Form:
    """A form of all the evaluator's parameters, in which these texts stand for the defaults."""
    fields, prefix = _parameter_fields(evaluator), f"parameter_{evaluator.pk}"
    data = {f"{prefix}-{name}": texts.get(name, one.prepare_value(one.initial)) for name, one in fields.items()}
    form = forms.Form(data, prefix=prefix)
    form.fields = fields
    for name, one in fields.items():
        is_set = name in texts and one.has_changed(one.initial, texts[name])
        default = f"The default is {Truncator(dump_json(one.initial)).chars(200)}." if is_set else ""
        one.help_text = " ".join(filter(None, [help_for(name, evaluator.description), str(one.help_text), default]))
    return form


def _mark(*shown: str) -> str:
    """What the page sends back beside a control, to tell whether a person has touched it."""
    return hashlib.sha256(dump_json([re.sub("\r\n?", "\n", text) for text in shown]).encode()).hexdigest()[:16]


def _typed_parameters(evaluator: Evaluator, data: Any) -> dict[str, str]:
    """An untouched value stays set, or goes on following the default, whatever the default has become since."""
    kept, following = data.getlist(f"kept_{evaluator.pk}"), data.getlist(f"following_{evaluator.pk}")
    return {
        name: text.replace("\r\n", "\n")
        for name, one in _parameter_fields(evaluator).items()
        if (text := data.get(f"parameter_{evaluator.pk}-{name}")) is not None
        and _mark(name, text) not in following
        and (_mark(name, text) in kept or one.has_changed(one.initial, text))
    }


def _typed_variables(pk: int, data: Any) -> Variables:
    """Return those that were mapped here, now or earlier. The others follow the judge."""
    following = data.getlist(f"following_{pk}")
    variables = {
        name: (data.get(f"source_{pk}_{name}", ""), data.get(f"path_{pk}_{name}", "").strip())
        for name in data.getlist(f"variables_{pk}")
    }
    return {name: place for name, place in variables.items() if _mark(name, *place) not in following}


class _Widget(forms.Widget):
    template_name = "scoring/assignments_field.html"
    use_fieldset = True
    evaluators: dict[int, Evaluator]

    def value_from_datadict(self, data: Any, files: Any, name: str) -> _Choices:
        choices = _Choices(self.evaluators)
        for pk in map(parse_id, data.getlist(name)):
            variables = _typed_variables(pk, data)
            typed = _typed_parameters(self.evaluators[pk], data) if pk in self.evaluators else {}
            choices.add(pk, data.get(f"gate_{pk}", ""), data.get(f"gate_score_{pk}", "").strip(), variables, typed)
        return choices

    def get_context(self, name: str, value: _Choices, attrs: Any) -> dict[str, Any]:
        rows = []
        for pk, evaluator in sorted(self.evaluators.items(), key=lambda pair: pair[0] not in value):
            choice = value.get(pk, _Choice())
            variables = [
                (variable, *place) for variable, place in (_own_variables(evaluator) | choice.remapped).items()
            ]
            form = _parameter_form(evaluator, choice.parameters)
            marks = {one.name: _mark(one.name, one.data) for one in form}
            following = [mark for parameter, mark in marks.items() if parameter not in choice.parameters]
            following += [_mark(*variable) for variable in variables if variable[0] not in choice.remapped]
            rows.append(
                {
                    "evaluator": evaluator,
                    "is_chosen": pk in value,
                    "choice": choice,
                    "variables": variables,
                    "parameters": form,
                    "kept": [marks[parameter] for parameter in choice.parameters],
                    "following": following,
                }
            )
        state = {
            "names": {str(pk): evaluator.name for pk, evaluator in self.evaluators.items()},
            "chosen": [str(pk) for pk in value if pk in self.evaluators],
        }
        return {"name": name, "rows": rows, "state": dump_json(state), "sources": SOURCE_LABELS}


class AssignmentsField(forms.Field):
    """Its initial value is a list of assignments, or of the evaluator ids that a link brought."""

    widget = _Widget
    # Whether it runs the evaluators' cases with the values, which a preview does not.
    tries_values = True

    def __init__(self, project: Project, *, required: bool = False) -> None:
        messages = {"required": "Choose at least one evaluator."}
        super().__init__(label="Evaluators", required=required, error_messages=messages)
        self.evaluators = {row.pk: row for row in project.evaluators.existing().order_by("name", "pk")}
        self.widget.evaluators = self.evaluators

    def prepare_value(self, value: _Choices | Sequence[Assignment | str] | None) -> _Choices:
        if isinstance(value, _Choices):
            return value
        choices = _Choices(self.evaluators)
        for one in value or ():
            if isinstance(one, Assignment):
                variables = {e["variable"]: (e["source"], e.get("jsonPath", "")) for e in one.mapping or []}
                gate = f"{one.gate_when}:{one.gate_id}" if one.gate_id else ""
                fields = _parameter_fields(one.evaluator)
                values = fitting(one.parameters, one.evaluator.current.parameters)
                texts = {name: fields[name].prepare_value(value) for name, value in values.items()}
                choices.add(one.evaluator.pk, gate, one.gate_score, variables, texts)
            else:
                choices.add(parse_id(one))
        return choices

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.prepare_value(initial) != data

    def to_python(self, value: Any) -> list[Assignment]:
        choices = self.prepare_value(value)
        if choices.keys() - self.evaluators.keys():
            raise forms.ValidationError("One of the chosen evaluators does not exist any more.")
        assignments = validate_assignments(_assignment(self.evaluators[pk], choice) for pk, choice in choices.items())
        return [try_values(one) for one in assignments] if self.tries_values else assignments


def _assignment(evaluator: Evaluator, choice: _Choice) -> Assignment:
    """A mapping that was left as it is gets no copy, so that it follows the judge's later edits."""
    when, _, gate = choice.gate.partition(":")
    assignment = Assignment(evaluator)
    if when in When.values:
        assignment = Assignment(evaluator, parse_id(gate) or None, choice.score[:MAX_NAME_LENGTH], when)
    variables = _own_variables(evaluator) | choice.remapped if choice.remapped else {}
    given = [{"variable": name, "source": source, "jsonPath": path} for name, (source, path) in variables.items()]
    form = _parameter_form(evaluator, choice.parameters)
    if not form.is_valid():
        raise forms.ValidationError([f"“{evaluator}”, {name}: {errors[0]}" for name, errors in form.errors.items()])
    return with_overrides(assignment, given, {name: form.cleaned_data[name] for name in choice.parameters})
