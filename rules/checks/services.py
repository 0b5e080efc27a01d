"""One check: run the rule, store its scores if it names a trace, and count it."""

import threading
import time
from dataclasses import dataclass, replace

from django.db import OperationalError
from django.utils import timezone

from evalhub.masking.masks import Mask, mask_of
from evalhub.masking.scores import mask_score
from evaluators.contract.samples import Sample
from evaluators.contract.values import ScoreValue
from evaluators.sandbox import ErrorCode
from scoring.models import Score
from scoring.previews.masking import mask_sample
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
        # Code guards the very text that would be shown. A judge's provider gets it masked, as does the database.
        mask = mask_of(rule.project_id) if trace_id or plan.has_judges else Mask()
        for_judges = mask_sample(mask, sample) if plan.has_judges else None
        results = run_plan(plan, sample, started + rule.time_limit, for_judges)
        if trace_id:
            verdicts = [_verdict(one, mask) for one in results]
            store(CheckedTarget(rule.project_id, trace_id, span_id, checked_at, verdicts))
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


def _verdict(result: StepResult, mask: Mask) -> Verdict:
    scores = [Score.values_of(_masked(score, mask) if mask else score) for score in result.scores]
    return Verdict(result.evaluator.pk, result.step.variant, scores)


def _masked(score: ScoreValue, mask: Mask) -> ScoreValue:
    texts = {name: getattr(score, name) for name in ("name", "value", "comment", "metadata")}
    return replace(score, **mask_score(mask, texts))
