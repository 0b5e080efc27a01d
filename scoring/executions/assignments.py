"""An evaluator's place in a rule, a batch or an experiment: its gate, its parameters, and a judge's mapping."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from evalhub.db import JSONTextField
from evaluators.contract.values import MAX_NAME_LENGTH
from evaluators.drafts import Draft
from evaluators.judges import read_mapping
from evaluators.kinds import Scorer
from evaluators.models import Evaluator
from evaluators.parameters import Parameters, read_overrides
from evaluators.services import values_failure

from .overrides import Overrides

MAX_ASSIGNMENTS = 100


class When(models.TextChoices):
    PASSED = "passed"
    FAILED = "failed"


@dataclass(frozen=True)
class Assignment:
    evaluator: Evaluator
    gate_id: int | None = None
    # Empty for all the gate's boolean scores.
    gate_score: str = ""
    gate_when: str = When.PASSED.value
    mapping: list[dict[str, str]] | None = None
    parameters: Parameters | None = None

    def overrides_for(self, program: Scorer) -> Overrides:
        return Overrides.of(program, self.mapping, self.parameters)

    @property
    def overrides(self) -> Overrides:
        """What it changes of the evaluator's current version."""
        return self.overrides_for(self.evaluator.current.program)

    @property
    def program(self) -> Scorer:
        """What the evaluator's current version runs in this place."""
        return self.overrides.apply(self.evaluator.current.program)

    def columns(self) -> dict[str, Any]:
        return dict(vars(self))

    def to_json(self) -> dict[str, Any]:
        gate = {"evaluatorId": str(self.gate_id), "scoreName": self.gate_score or None, "when": self.gate_when}
        return {
            "evaluatorId": str(self.evaluator.pk),
            "variableMapping": self.mapping,
            "gate": gate if self.gate_id else None,
            **({"parameters": self.parameters} if self.parameters else {}),
        }


class StoredAssignment(models.Model):
    evaluator = models.ForeignKey(Evaluator, models.CASCADE, related_name="%(class)ss")
    gate = models.ForeignKey(Evaluator, models.CASCADE, null=True, related_name="+", db_index=False)
    gate_score = models.CharField(max_length=MAX_NAME_LENGTH, default="")
    gate_when = models.CharField(max_length=6, choices=When, default=When.PASSED.value)
    mapping = JSONTextField(null=True)
    parameters = JSONTextField(null=True)

    class Meta:
        abstract = True
        ordering = ["pk"]

    @property
    def assignment(self) -> Assignment:
        return Assignment(self.evaluator, self.gate_id, self.gate_score, self.gate_when, self.mapping, self.parameters)


def load_assignments(stored: Any) -> list[Assignment]:
    """Return the assignments that a related manager of stored ones holds."""
    return [row.assignment for row in stored.select_related("evaluator__version")]


def validate_assignments(assignments: Iterable[Assignment]) -> list[Assignment]:
    """Each evaluator once, with gates that are among them and form no cycle. Raises ValidationError."""
    by_id: dict[int | None, Assignment] = {}
    for assignment in assignments:
        if by_id.setdefault(assignment.evaluator.pk, assignment) != assignment:
            raise ValidationError(f"“{assignment.evaluator}” is listed twice, with different settings.")
    if len(by_id) > MAX_ASSIGNMENTS:
        raise ValidationError(f"Choose at most {MAX_ASSIGNMENTS} evaluators.")
    for assignment in by_id.values():
        chain = [assignment]
        while gate_id := chain[-1].gate_id:
            if gate_id not in by_id:
                raise ValidationError(f"The gate of “{chain[-1].evaluator}” must be one of the chosen evaluators.")
            if by_id[gate_id] in chain:
                names = " → ".join(f"“{link.evaluator}”" for link in [*chain, by_id[gate_id]])
                raise ValidationError(f"The gates form a cycle, so none of these could ever run: {names}.")
            chain.append(by_id[gate_id])
    return list(by_id.values())


def with_overrides(assignment: Assignment, mapping: Any = None, parameters: Any = None) -> Assignment:
    """Raises ValidationError."""
    version = assignment.evaluator.current
    if mapping and not version.is_judge:
        raise ValidationError(f"“{assignment.evaluator}” is code, and has no variables to map.")
    try:
        entries = [entry.to_json() for entry in read_mapping(mapping, version.judge.variables)] if mapping else None
        values = None if parameters is None else read_overrides(parameters, version.parameters)
    except ValueError as error:
        raise ValidationError(f"“{assignment.evaluator}”: {error}") from None
    return replace(assignment, mapping=entries, parameters=values or None)


def try_values(assignment: Assignment) -> Assignment:
    """Refuse values with which the evaluator cannot run. This runs code, so keep it out of transactions."""
    values = assignment.overrides.parameters
    if values and (failure := values_failure(Draft.of(assignment.evaluator), values)):
        raise ValidationError(f"“{assignment.evaluator}”: {failure.message}")
    return assignment


def without_evaluators(assignments: Sequence[Assignment], evaluator_ids: Iterable[int]) -> list[Assignment]:
    """What waits for one of them goes too: without its gate it would run, and cost, on everything."""
    gone: set[int | None] = set(evaluator_ids)
    for _ in assignments:
        gone |= {
            assignment.evaluator.pk for assignment in assignments if assignment.gate_id and assignment.gate_id in gone
        }
    return [assignment for assignment in assignments if assignment.evaluator.pk not in gone]


def gated_by(assignments: Sequence[Assignment], evaluator_ids: Sequence[int]) -> list[Evaluator]:
    """The other evaluators that `without_evaluators` takes away."""
    kept = without_evaluators(assignments, evaluator_ids)
    return [one.evaluator for one in assignments if one not in kept and one.evaluator.pk not in evaluator_ids]


def with_its_gates(assignments: Sequence[Assignment], evaluator_id: int) -> list[Assignment]:
    """That evaluator's assignment, with the gates before it."""
    needed: set[int | None] = {evaluator_id}
    for _ in assignments:
        needed |= {assignment.gate_id for assignment in assignments if assignment.evaluator.pk in needed}
    return [assignment for assignment in assignments if assignment.evaluator.pk in needed]
