"""Runs a program over samples, and reads what it returned by shape."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from evalhub.lib.text import clean
from evalhub.work.calls import CallError

from ..sandbox import EntryPoint, ErrorCode, Failure, Language, Outcome, Program
from .contexts import SPAN_FIELDS, reads_inherited
from .feedback import read_feedback
from .feeding import feed, fields_read_by
from .run_reads import TOTALS
from .samples import Sample
from .values import ScoreValue, describe

_MAX_RETURNED_LENGTH = 2000
_EXAMPLES = {
    Language.PYTHON: 'EvaluationResult(scores=[Score(name="correct", value=True)])',
    Language.TYPESCRIPT: '{ scores: [{ name: "correct", value: true }] }',
}
_SKIPS = {
    Language.PYTHON: 'EvaluationResult(scores=[], skipped="why")',
    Language.TYPESCRIPT: '{ scores: [], skipped: "why" }',
}


class Status(StrEnum):
    PENDING = "PENDING"
    COMPLETED = "COMPLETED"
    ERROR = "ERROR"
    SKIPPED = "SKIPPED"


@dataclass(slots=True)
class Attempt:
    """One request of a judge to its model. Tokens and cost are None where they are unknown."""

    model: str
    mode: str
    prompt: list[dict[str, str]]
    reply: str = ""
    error: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency_ms: float = 0


@dataclass(slots=True)
class Result:
    """Scores, or a reason to have none: an error or a skip is never a zero."""

    scores: list[ScoreValue] = field(default_factory=list)
    skip_reason: str = ""
    failure: Failure | None = None
    logs: str = ""
    latency_ms: float | None = None
    # The start of a result that was refused.
    returned: str = ""
    attempts: Sequence[Attempt] = ()
    call_error: CallError | None = None
    # Whether the evaluator was given the other spans of its sample, so that a late one may change the result.
    read_spans: bool = False
    # Whether it was given a field that an observation inherits from its root, which may arrive later.
    read_inherited: bool = False

    @property
    def status(self) -> Status:
        return Status.ERROR if self.failure else Status.SKIPPED if self.skip_reason else Status.COMPLETED

    def refuse(self, reason: str, returned: str = "") -> None:
        self.scores, self.failure = [], Failure(ErrorCode.INVALID_RESULT, clean(reason))
        self.returned = clean(returned[:_MAX_RETURNED_LENGTH])

    def fail_call(self, error: CallError) -> "Result":
        self.call_error, self.failure = error, Failure(ErrorCode.MODEL_ERROR, str(error))
        return self


def evaluate(
    program: Program, name: str, samples: Sequence[Sample], *, seconds: float = math.inf, interactive: bool = False
) -> list[Result]:
    """One result per sample, or fewer once `seconds` have passed. `name` is the evaluator's."""
    wanted = fields_read_by(program)
    outcomes = feed(program, samples, wanted, seconds=seconds, interactive=interactive)
    results = [_read(outcome, program, name) for outcome in outcomes]
    if not SPAN_FIELDS.isdisjoint(wanted):
        reads_descendants = "trajectory" in wanted or program.entry_point is EntryPoint.PERFORM_EVAL
        for sample, result in zip(samples, results, strict=False):
            result.read_spans = sample.trace is not None or reads_descendants
    if TOTALS in wanted:
        for sample, result in zip(samples, results, strict=False):
            result.read_spans |= bool(sample.run_type)
    if reads_inherited(program, wanted):
        for result in results:
            result.read_inherited = True
    return results


def _read(outcome: Outcome, program: Program, name: str) -> Result:
    result = Result(logs=clean(outcome.logs), latency_ms=outcome.latency_ms)
    if failure := outcome.failure:
        result.failure = Failure(failure.code, clean(failure.message), failure.line)
        return result
    try:
        if program.entry_point is EntryPoint.EVALUATE:
            scores, result.skip_reason = _evaluation_result(outcome.value, program.language)
        else:
            scores, result.skip_reason = read_feedback(outcome.value, name)
        result.scores = [ScoreValue.read(score) for score in scores]
    except ValueError as error:
        result.refuse(str(error), json.dumps(outcome.value, ensure_ascii=False))
    return result


def _evaluation_result(value: Any, language: Language) -> tuple[list[Any], str]:
    if not isinstance(value, dict) or not value.keys() & {"scores", "skipped"}:
        raise ValueError(f"evaluate returned {describe(value)}. It must return a result, as in {_EXAMPLES[language]}.")
    scores, skipped = value.get("scores") or [], value.get("skipped")
    if not isinstance(scores, list):
        raise ValueError(f"scores must be a list, not {describe(scores)}.")
    if skipped and not isinstance(skipped, str):
        raise ValueError(f"skipped must be text that says why, as in {_SKIPS[language]}.")
    if scores and skipped:
        raise ValueError("The result has scores and is also skipped. Return one or the other.")
    if not scores and not skipped:
        raise ValueError(f"The result has no scores. To skip an item on purpose, return {_SKIPS[language]}.")
    return scores, clean(skipped or "")
