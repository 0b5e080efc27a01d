"""The control that picks evaluators, each with its gate and, for a judge, its variable mapping."""

from collections import UserDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django import forms

from evalhub.lib.ids import parse_id
from evalhub.lib.text import dump_json
from evalhub.projects.models import Project
from evaluators.contract.values import MAX_NAME_LENGTH
from evaluators.judges.sources import SOURCE_LABELS
from evaluators.models import Evaluator

from .assignments import Assignment, When, validate_assignments, with_overrides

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


class _Choices(UserDict[int, _Choice]):
    """The choices by evaluator id. Two tabs are compared by this value's text, which a conflict also shows."""

    def __init__(self, evaluators: Mapping[int, Evaluator]) -> None:
        super().__init__()
        self.evaluators = evaluators

    def add(self, pk: int, gate: str = "", score: str = "", variables: Variables | None = None) -> None:
        own = _own_variables(self.evaluators[pk]) if pk in self.evaluators else {}
        remapped = {name: place for name, place in (own | (variables or {})).items() if name in own}
        remapped = {name: place for name, place in remapped.items() if place != own[name] or not place[0]}
        self[pk] = _Choice(gate, score if gate else "", remapped)

    def __str__(self) -> str:
        lines = []
        for pk, choice in sorted(self.items()):
            when, _, gate = choice.gate.partition(":")
            condition = f"only if {self.evaluators.get(parse_id(gate))} {choice.score} {when}" if gate else ""
            variables = [f"{name} from {' '.join(place)}" for name, place in choice.remapped.items()]
            lines.append(", ".join(filter(None, [str(self.evaluators.get(pk)), condition, *variables])))
        return "\n".join(lines)


def _own_variables(evaluator: Evaluator) -> Variables:
    if not evaluator.current.is_judge:
        return {}
    judge = evaluator.current.judge
    return dict.fromkeys(judge.variables, ("", "")) | {name: (source, path) for name, source, path in judge.mapping}


class _Widget(forms.Widget):
    template_name = "scoring/assignments_field.html"
    use_fieldset = True
    evaluators: dict[int, Evaluator]

    def value_from_datadict(self, data: Any, files: Any, name: str) -> _Choices:
        choices = _Choices(self.evaluators)
        for pk in map(parse_id, data.getlist(name)):
            variables = {
                variable: (data.get(f"source_{pk}_{variable}", ""), data.get(f"path_{pk}_{variable}", "").strip())
                for variable in data.getlist(f"variables_{pk}")
            }
            choices.add(pk, data.get(f"gate_{pk}", ""), data.get(f"gate_score_{pk}", "").strip(), variables)
        return choices

    def get_context(self, name: str, value: _Choices, attrs: Any) -> dict[str, Any]:
        rows = []
        for pk, evaluator in sorted(self.evaluators.items(), key=lambda pair: pair[0] not in value):
            choice = value.get(pk, _Choice())
            variables = [
                (variable, *place) for variable, place in (_own_variables(evaluator) | choice.remapped).items()
            ]
            rows.append({"evaluator": evaluator, "is_chosen": pk in value, "choice": choice, "variables": variables})
        state = {
            "names": {str(pk): evaluator.name for pk, evaluator in self.evaluators.items()},
            "chosen": [str(pk) for pk in value if pk in self.evaluators],
        }
        return {"name": name, "rows": rows, "state": dump_json(state), "sources": SOURCE_LABELS}


class AssignmentsField(forms.Field):
    """Its initial value is a list of assignments, or of the evaluator ids that a link brought."""

    widget = _Widget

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
                choices.add(one.evaluator.pk, gate, one.gate_score, variables)
            else:
                choices.add(parse_id(one))
        return choices

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.prepare_value(initial) != data

    def to_python(self, value: Any) -> list[Assignment]:
        choices = self.prepare_value(value)
        if choices.keys() - self.evaluators.keys():
            raise forms.ValidationError("One of the chosen evaluators does not exist any more.")
        return validate_assignments(_assignment(self.evaluators[pk], choice) for pk, choice in choices.items())


def _assignment(evaluator: Evaluator, choice: _Choice) -> Assignment:
    """A mapping that was left as it is gets no copy, so that it follows the judge's later edits."""
    when, _, gate = choice.gate.partition(":")
    assignment = Assignment(evaluator)
    if when in When.values:
        assignment = Assignment(evaluator, parse_id(gate) or None, choice.score[:MAX_NAME_LENGTH], when)
    variables = _own_variables(evaluator) | choice.remapped if choice.remapped else {}
    given = [{"variable": name, "source": source, "jsonPath": path} for name, (source, path) in variables.items()]
    return with_overrides(assignment, given)
