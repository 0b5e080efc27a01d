"""Test cases: samples that are pinned with the scores that they must get."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evalhub.traces.conversation import output_preview

from .results import Result
from .samples import Sample

MAX_CASES = 100
SKIPPED = "skipped"


@dataclass(frozen=True)
class Case:
    title: str
    sample: Sample
    # Score name → value, or several if the name is given more than once; or SKIPPED. Other scores do not matter.
    expect: dict[str, Any] | str
    # The values that it runs with in place of the evaluator's defaults.
    parameters: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.sample.has_lost_spans:
            raise ValueError("The spans of this sample are too large to be kept in a test case.")

    @classmethod
    def from_json(cls, given: Any) -> "Case":
        """From `{title, expect, parameters}` beside the keys of a context. Raises ValueError."""
        if not isinstance(given, dict) or not isinstance(given.get("title"), str) or not given["title"].strip():
            raise ValueError("Each test case needs a title.")
        context = dict(given)
        title, expect = context.pop("title"), context.pop("expect", None)
        parameters = context.pop("parameters", None)
        try:
            if expect != SKIPPED and not (isinstance(expect, dict) and expect):
                raise ValueError(f'expect must be score names with their values, or "{SKIPPED}".')
            if not isinstance(parameters, dict | None):
                raise ValueError("parameters must be an object of names and values.")
            return cls(title, Sample.from_context(context), expect, parameters or {})
        except ValueError as error:
            raise ValueError(f"Test case “{title}”: {error}") from None

    def to_json(self) -> dict[str, Any]:
        own = {"parameters": self.parameters} if self.parameters else {}
        return {"title": self.title, "expect": self.expect, **own, **self.sample.to_context()}

    def with_score_renamed(self, old: str, new: str) -> "Case":
        if isinstance(self.expect, str):
            return self
        return replace(self, expect={new if name == old else name: one for name, one in self.expect.items()})

    def complaint(self, result: Result) -> str:
        """How the result differs from the expected one. Empty if it does not."""
        if result.failure:
            return result.failure.message + (f" (line {result.failure.line})" if result.failure.line else "")
        got = verdict(result)
        if isinstance(self.expect, str):
            return "" if got == SKIPPED else f"expected a skip, got {_show(got)}"
        if isinstance(got, str):
            return f"expected {_show(self.expect)}, but it was skipped: {result.skip_reason}"
        return "; ".join(
            f"{name}: expected {_show(value)}, got {_show(got[name]) if name in got else 'no such score'}"
            for name, value in self.expect.items()
            if not same_value(value, got.get(name))
        )


def case_title(sample: Sample) -> str:
    """The start of the reply that is scored. Empty if there is none."""
    return output_preview(reply.text if (reply := sample.reply) and reply.text else sample.output)[:60]


def read_cases(given: Any) -> list[Case]:
    if not isinstance(given, list) or len(given) > MAX_CASES:
        raise ValueError(f"The test cases must be a list of at most {MAX_CASES}.")
    return [Case.from_json(entry) for entry in given]


def verdict(result: Result) -> dict[str, Any] | str:
    """A result that is no error, in the form of an expectation."""
    return expectation(((score.name, score.value) for score in result.scores), result.skip_reason)


def expectation(scores: Iterable[tuple[str, Any]], skip_reason: str) -> dict[str, Any] | str:
    if skip_reason:
        return SKIPPED
    by_name: dict[str, list[Any]] = {}
    for name, value in scores:
        by_name.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in by_name.items()}


def run_cases(evaluate: Callable[..., list[Result]], name: str, cases: Sequence[Case]) -> list[tuple[Case, str]]:
    """Return each case with its complaint. `evaluate` is a `Scorer.evaluate` that has the cases' parameters."""
    results = evaluate(name, [case.sample for case in cases], interactive=True) if cases else []
    return [(case, case.complaint(result)) for case, result in zip(cases, results, strict=True)]


def same_value(one: Any, other: Any) -> bool:
    """Numbers are the same up to rounding in the sixth decimal."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_value, one, other))
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=0, abs_tol=1e-6)
    return one == other


def _show(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
