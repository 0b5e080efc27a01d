"""What can be edited of an evaluator, and which values are valid. It needs no database, as `evalhub check` has none.

The editor, the API and the files all read into a `Draft`, and the model's columns have the same validators.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from django.core.exceptions import ValidationError

from evalhub.lib.text import dump_json

from .contract.cases import Case, read_cases
from .contract.values import MAX_NAME_LENGTH
from .judges import Judge
from .kinds import Code, Scorer
from .parameters import read_defaults
from .sandbox import Language
from .sandbox.program import DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS, MIN_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from .models import Evaluator

UNSAVED_NAME = "Unsaved evaluator"
# The keys that a body needs, by its `type`.
REQUIRED_KEYS = {Code.api_type: ("sourceCode", "sourceCodeLanguage"), Judge.api_type: ("prompt", "outputDefinition")}


def validate_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValidationError(f"A name has 1 to {MAX_NAME_LENGTH} characters.")


def validate_budget(dollars: float) -> None:
    if not 0 <= dollars < math.inf:
        raise ValidationError("The daily budget must be 0 or more.")


def validate_timeout(seconds: float) -> None:
    if not MIN_TIMEOUT_SECONDS <= seconds <= MAX_TIMEOUT_SECONDS:
        raise ValidationError(f"The time limit must be {MIN_TIMEOUT_SECONDS} to {MAX_TIMEOUT_SECONDS:g} seconds.")


@dataclass
class Draft:
    name: str
    program: Scorer
    description: str = ""
    cases: list[Case] = field(default_factory=list)
    # Which stored observations the editor offers as samples. The API and the files leave it out.
    sample_filter: list[Any] = field(default_factory=list)
    daily_budget: float | None = None
    active: bool = True

    @classmethod
    def of(cls, evaluator: "Evaluator") -> Self:
        return cls(
            evaluator.name,
            evaluator.current.program,
            evaluator.description,
            read_cases(evaluator.cases),
            evaluator.sample_filter,
            evaluator.daily_budget,
            evaluator.active_unless_blocked,
        )

    @classmethod
    def from_json(cls, body: Mapping[str, Any], project_id: int = 0) -> Self:
        """Read the API's body, whose values have the right JSON types. Raises ValidationError."""
        if missing := [key for key in REQUIRED_KEYS[body["type"]] if key not in body]:
            raise ValidationError(dict.fromkeys(missing, "This field is required."))

        def read(key: str, check: Callable[[Any], Any], default: Any = None) -> Any:
            try:
                return default if (value := body.get(key)) is None else check(value) or value
            except (ValidationError, ValueError) as error:
                raise ValidationError({key: getattr(error, "messages", [str(error)])}) from None

        program: Scorer
        if body["type"] == Code.api_type:
            timeout = float(read("timeoutSeconds", validate_timeout, DEFAULT_TIMEOUT_SECONDS))
            parameters = dump_json(read("parameters", read_defaults, {}))
            program = Code(Language(body["sourceCodeLanguage"]), body["sourceCode"], timeout, project_id, parameters)
        else:
            config = body.get("modelConfig") or body.get("modelOptions")
            try:
                program = Judge.from_json({**body, "modelConfig": config}, project_id)
            except ValueError as error:
                raise ValidationError(str(error)) from None
        budget = read("dailyBudget", validate_budget)
        return cls(
            read("name", validate_name, UNSAVED_NAME),
            program,
            body.get("description") or "",
            read("testCases", read_cases, []),
            daily_budget=None if budget is None else float(budget),
            active=body.get("active", True),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the body of a request that creates this evaluator."""
        return {
            "type": self.program.api_type,
            "name": self.name,
            "description": self.description,
            "active": self.active,
            "dailyBudget": self.daily_budget,
            "testCases": [case.to_json() for case in self.cases],
            **self.program.to_json(),
        }
