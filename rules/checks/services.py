"""One check: run the rule, store its scores if it names a trace, and count it."""

import threading
import time
from dataclasses import dataclass

from django.db import OperationalError
from django.utils import timezone

from evaluators.contract.samples import Sample
from evaluators.sandbox import ErrorCode
from scoring.models import Score
from scoring.scores.checked import CheckedTarget, Verdict

from .counting import count
from .models import Outcome
from .plans import Plan
from .running import StepResult, decisive, run_plan
from .stops import note_stops
from .storing import store

# Fewer than the server has threads for checks, so that some are always left for those without judges.
MAX_JUDGED_AT_ONCE = 40
_judged = threading.BoundedSemaphore(MAX_JUDGED_AT_ONCE)


class RuleDisabledError(Exception):
    pass


class BusyError(Exception):
    pass


@dataclass
class Check:
    passed: bool
    results: list[StepResult]
    latency_ms: float


def check(plan: Plan, sample: Sample, started: float, trace_id: str = "", span_id: str = "") -> Check:
    """`started` is when the request arrived, by the monotonic clock. Raises RuleDisabledError and BusyError."""
    rule, checked_at = plan.rule, timezone.now()

    def counted(outcome: Outcome, evaluator: str = "", code: str = "") -> float:
        count(rule, outcome, latency_ms := (time.monotonic() - started) * 1000, evaluator, code)
        return round(latency_ms, 2)

    if not rule.enabled or not plan.steps:
        counted(Outcome.ERRED, code="RULE_DISABLED")
        raise RuleDisabledError(f"The rule “{rule}” is disabled, so nothing was checked. Enable it, with an evaluator.")
    if plan.has_judges and not _judged.acquire(blocking=False):
        counted(Outcome.ERRED, code="BUSY")
        raise BusyError(f"{MAX_JUDGED_AT_ONCE} checks are waiting for judges already, so nothing was checked.")
    sample.trace_id, sample.id = sample.trace_id or trace_id, sample.id or span_id
    try:
        results = run_plan(plan, sample, started + rule.time_limit)
        if trace_id:
            store(CheckedTarget(rule.project_id, trace_id, span_id, checked_at, [_verdict(one) for one in results]))
            note_stops(rule, trace_id, span_id, checked_at, results)
    except OperationalError:
        counted(Outcome.ERRED, code=ErrorCode.INTERNAL_ERROR)
        raise
    finally:
        if plan.has_judges:
            _judged.release()
    worst = decisive(results)
    if worst.outcome is Outcome.PASSED:
        return Check(True, results, counted(Outcome.PASSED))
    return Check(
        False, results, counted(worst.outcome, worst.evaluator.name, worst.error["code"] if worst.error else "")
    )


def _verdict(result: StepResult) -> Verdict:
    return Verdict(result.evaluator.pk, result.step.variant, [Score.values_of(score) for score in result.scores])
