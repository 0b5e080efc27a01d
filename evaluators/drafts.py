"""What can be edited of an evaluator, and which values are valid. It needs no database, as `evalhub check` has none.

The editor, the API and the files all read into a `Draft`, and the model's columns have the same validators.
"""

import hashlib
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from django.core.exceptions import ValidationError

from evalhub.lib.text import dump_json

from .contract.cases import Case, read_cases, run_cases
from .contract.results import Result
from .contract.values import MAX_NAME_LENGTH
from .judges import Judge
from .kinds import Code, Scorer
from .parameters import canonical, fitting, read_defaults, read_overrides
from .sandbox import EntryPoint, Language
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


def _read_cases_for(program: Scorer, given: Any) -> list[Case]:
    cases = read_cases(given)
    for case in cases:
        try:
            read_overrides(case.parameters, program.parameters)
        except ValueError as error:
            raise ValueError(f"Test case “{case.title}” does not fit the evaluator. {error}") from None
    return cases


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

    def __post_init__(self) -> None:
        self.cases = [self._fitted(case) for case in self.cases]

    def _fitted(self, case: Case) -> Case:
        """A case has no value for a parameter that is gone, and a judge's score always has the judge's name."""
        if self.program.is_paid and self.name and isinstance(case.expect, dict) and len(case.expect) == 1:
            case = case.with_score_renamed(next(iter(case.expect)), self.name)
        return replace(case, parameters=fitting(case.parameters, self.program.parameters))

    def with_defaults_in_cases(self) -> Self:
        """Return it with cases that keep the present defaults, and so still pass when someone changes those."""
        kept = [replace(case, parameters=self.program.parameters | case.parameters) for case in self.cases]
        return replace(self, cases=kept)

    def renamed_from(self, old: str) -> Self:
        """Return it with cases that expect its present name, where its code leaves a score to be named after it.

        Only running the code tells, so keep this out of transactions.
        """
        named = [case for case in self.cases if isinstance(case.expect, dict) and old in case.expect]
        if old == self.name or not named or self.program.entry_point is not EntryPoint.PERFORM_EVAL:
            return self
        program = self.program.with_parameters(named[0].parameters)
        [result] = program.evaluate(self.name, [named[0].sample], interactive=True)
        if {score.name for score in result.scores} & {old, self.name} != {self.name}:
            return self
        return replace(self, cases=[case.with_score_renamed(old, self.name) for case in self.cases])

    def trial(self, case: Case) -> str:
        """Return a digest of all that decides whether the case passes. Its title and the evaluator's name do not."""
        program, expect = self.program.with_parameters(case.parameters), case.expect
        if isinstance(expect, dict):
            expect = {"" if name == self.name else name: value for name, value in expect.items()}
        code = [program.language.value, program.source, program.timeout, [*map(list, program.modules)]]
        return hashlib.sha256(
            canonical([code, program.parameters, case.sample.to_context(), expect]).encode()
        ).hexdigest()[:24]

    def run_cases(
        self, evaluate: Callable[..., list[Result]] | None = None, *, skipping: Collection[str] = ()
    ) -> list[tuple[Case, str]]:
        """Run each case with its own parameters, and return it with its complaint, which is empty if it passes.

        `evaluate` takes a program and then the arguments of `Scorer.evaluate`. `skipping` holds digests of `trial`,
        whose cases are taken to pass.
        """
        groups: dict[str, list[int]] = {}
        for index, case in enumerate(self.cases):
            if not skipping or self.trial(case) not in skipping:
                groups.setdefault(dump_json(case.parameters), []).append(index)
        outcomes = {index: (case, "") for index, case in enumerate(self.cases)}
        for indexes in groups.values():
            cases = [self.cases[index] for index in indexes]
            program = self.program.with_parameters(cases[0].parameters)
            run = partial(evaluate, program) if evaluate else program.evaluate
            outcomes.update(zip(indexes, run_cases(run, self.name, cases), strict=True))
        return list(outcomes.values())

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
            read("testCases", partial(_read_cases_for, program), []),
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
