"""Runs a rule's evaluators on one sample within its time limit. All start at once, but for those with a gate."""

import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from queue import Empty, SimpleQueue

from django.db import OperationalError, connection

from evaluators.contract.results import Result, Status
from evaluators.contract.samples import Sample
from evaluators.contract.values import DataType, ScoreValue
from evaluators.models import Evaluator
from evaluators.sandbox import ErrorCode
from scoring.executions.evaluation import enforce_configs
from scoring.executions.gates import closed_because, gate_verdict
from scoring.executions.models import ErrorBody

from .judging import judge
from .models import Outcome
from .plans import Plan, Step
from .warming import Warmer

# Apart, so that a provider that hangs takes no thread from code.
_code_threads = ThreadPoolExecutor(64, "check-code")
_judge_threads = ThreadPoolExecutor(64, "check-judge")
_warmer = Warmer()
_PRECEDENCE = list(Outcome)


class Obstacle(StrEnum):
    """Why an evaluator that should have run did not. These are the error codes that only checks have."""

    EVALUATOR_INACTIVE = "EVALUATOR_INACTIVE"
    EVALUATOR_BLOCKED = "EVALUATOR_BLOCKED"
    GATE_WITHOUT_VERDICT = "GATE_WITHOUT_VERDICT"
    NOTHING_TO_JUDGE = "NOTHING_TO_JUDGE"


@dataclass
class StepResult:
    step: Step
    status: Status
    scores: list[ScoreValue] = field(default_factory=list)
    error: ErrorBody | None = None
    skip_reason: str = ""

    @classmethod
    def failure(cls, step: Step, code: str, message: str, line: int | None = None) -> "StepResult":
        return cls(step, Status.ERROR, error={"code": code, "message": message, "line": line})

    @classmethod
    def wrongly_skipped(cls, step: Step, code: Obstacle, reason: str) -> "StepResult":
        """A skip that nobody chose, which must not let the reply through."""
        return cls(step, Status.SKIPPED, error={"code": code, "message": reason, "line": None}, skip_reason=reason)

    @classmethod
    def without_failure(cls, step: Step, scores: list[ScoreValue], skip_reason: str) -> "StepResult":
        if skip_reason and step.program.is_paid:
            return cls.wrongly_skipped(step, Obstacle.NOTHING_TO_JUDGE, skip_reason)
        return cls(step, Status.SKIPPED if skip_reason else Status.COMPLETED, scores, skip_reason=skip_reason)

    @property
    def evaluator(self) -> Evaluator:
        return self.step.assignment.evaluator

    @property
    def flags(self) -> list[tuple[str, bool]]:
        return [(score.name, bool(score.value)) for score in self.scores if score.data_type is DataType.BOOLEAN]

    @property
    def outcome(self) -> Outcome:
        if self.error:
            return Outcome.TIMED_OUT if self.error["code"] == ErrorCode.TIMEOUT else Outcome.ERRED
        return Outcome.PASSED if all(flag for _, flag in self.flags) else Outcome.FAILED


def decisive(results: Iterable[StepResult]) -> StepResult:
    """Return the result whose outcome is that of the whole check."""
    return min(results, key=lambda result: _PRECEDENCE.index(result.outcome))


def run_plan(plan: Plan, sample: Sample, deadline: float, for_judges: Sample | None = None) -> list[StepResult]:
    """Return a result for each evaluator, in the rule's order. `deadline` is a time of the monotonic clock."""
    run = _Run(plan, sample, for_judges or sample, deadline)
    run.start_those_behind(None)
    if plan.has_judges and connection.vendor == "postgresql" and not connection.in_atomic_block:
        # Many checks may be waiting for models, and the database allows only so many connections.
        connection.close()
    run.wait()
    return [run.results[pk] for pk in plan.steps]


class _Run:
    def __init__(self, plan: Plan, sample: Sample, for_judges: Sample, deadline: float) -> None:
        self.plan, self.sample, self.for_judges, self.deadline = plan, sample, for_judges, deadline
        self.results: dict[int, StepResult] = {}
        self.running: dict[Future[Result | None], Step] = {}
        self.ended: SimpleQueue[Future[Result | None]] = SimpleQueue()

    def start_those_behind(self, gate: StepResult | None) -> None:
        for step in self.plan.steps.values():
            if step.assignment.gate_id == (gate.evaluator.pk if gate else None):
                if unrun := (gate and held_back(step, gate)) or _stopped(step):
                    self._end(unrun)
                else:
                    self._start(step)

    def wait(self) -> None:
        with suppress(Empty):
            while self.running:
                future = self.ended.get(timeout=max(self.deadline - time.monotonic(), 0))
                self._end(self._read(self.running.pop(future), future))
        for future, step in self.running.items():
            future.cancel()
            self._end(self._too_late(step))

    def _start(self, step: Step) -> None:
        if time.monotonic() >= self.deadline:
            self._end(self._too_late(step))
            return
        if step.program.is_paid:
            future = _judge_threads.submit(judge, step, self.for_judges, self.deadline)
        else:
            future = _code_threads.submit(self._run_code, step)
        self.running[future] = step
        future.add_done_callback(self.ended.put)

    def _run_code(self, step: Step) -> Result | None:
        evaluator = step.assignment.evaluator
        [result] = step.program.evaluate(evaluator.name, [self.sample])
        if not result.failure:
            _warmer.keep(self.plan.rule.pk, evaluator.pk, step.program)
        return result

    def _read(self, step: Step, future: Future[Result | None]) -> StepResult:
        try:
            if (result := future.result()) is None:
                return self._too_late(step)
        except OperationalError:
            return StepResult.failure(step, ErrorCode.INTERNAL_ERROR, "The database is busy or unavailable.")
        enforce_configs(self.plan.rule.project_id, [result])
        if failure := result.failure:
            return StepResult.failure(step, failure.code, failure.message, failure.line)
        return StepResult.without_failure(step, result.scores, result.skip_reason)

    def _too_late(self, step: Step) -> StepResult:
        message = f"It had not ended within the rule's time limit of {self.plan.rule.time_limit:g} s."
        return StepResult.failure(step, ErrorCode.TIMEOUT, message)

    def _end(self, result: StepResult) -> None:
        self.results[result.evaluator.pk] = result
        self.start_those_behind(result)


def held_back(step: Step, gate: StepResult) -> StepResult | None:
    name, when = step.assignment.gate_score, step.assignment.gate_when
    if not (reason := closed_because(gate.evaluator.name, gate.status, gate.flags, name, when)):
        return None
    if gate.status is Status.COMPLETED and gate_verdict(gate.flags, name) is None:
        # Otherwise a renamed score would switch off all that waits for it, and every reply would pass.
        return StepResult.wrongly_skipped(step, Obstacle.GATE_WITHOUT_VERDICT, reason)
    return StepResult(step, Status.SKIPPED, skip_reason=reason)


def _stopped(step: Step) -> StepResult | None:
    evaluator = step.assignment.evaluator
    if evaluator.is_blocked:
        message = f"The evaluator is blocked: {evaluator.blocked_reason}"
        return StepResult.failure(step, Obstacle.EVALUATOR_BLOCKED, message)
    if not evaluator.is_active:
        message = "The evaluator is inactive. Activate it, or take it off the rule."
        return StepResult.failure(step, Obstacle.EVALUATOR_INACTIVE, message)
    return None
