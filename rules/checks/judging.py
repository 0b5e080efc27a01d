"""A judge in a check. Its budget, its connection's limits and blocking hold as in the worker, but it asks only once."""

import threading
import time
from collections import Counter

from django.db import connection

from evalhub.db import write_transaction
from evalhub.llm.services import Model, find_model
from evalhub.work.calls import CallError
from evaluators.budgets import require_price
from evaluators.contract.results import Result
from evaluators.contract.samples import Sample
from evaluators.models import Evaluator
from scoring.executions.judge_worker import block_judge
from scoring.executions.spending import affordable_calls, charge_uncounted, is_over_budget, record_calls

from .plans import Step

_LOOK_AGAIN_SECONDS = 0.02
_lock = threading.Lock()
# This process's calls that have no cost yet, by evaluator.
_in_flight: Counter[int] = Counter()


def judge(step: Step, sample: Sample, deadline: float) -> Result | None:
    """Return None if its turn did not come in time.

    It has a thread of its own, which goes on after the deadline, so that a late answer's cost is still recorded.
    """
    evaluator = step.assignment.evaluator
    try:
        result = _within_budget(step, sample, deadline)
        if result and result.call_error and result.call_error.blocks:
            block_judge(evaluator.current, result.call_error)
        return result
    finally:
        connection.close()


def _within_budget(step: Step, sample: Sample, deadline: float) -> Result | None:
    evaluator = step.assignment.evaluator
    try:
        model = find_model(evaluator.project_id, *step.program.model_choice or ())
        require_price(evaluator, model)
    except CallError as error:
        return Result().fail_call(error)
    while not _reserve(evaluator, model):
        if is_over_budget(evaluator):
            return Result().fail_call(
                CallError("The judge has spent its daily budget. It starts anew at midnight UTC.")
            )
        if time.monotonic() > deadline:
            return None
        time.sleep(_LOOK_AGAIN_SECONDS)
    try:
        for result in step.program.evaluate(evaluator.name, [sample], seconds=deadline - time.monotonic()):
            charge_uncounted(evaluator, model, result)
            with write_transaction(evaluator.project_id):
                record_calls([(evaluator, None, result)])
            return result
        return None
    finally:
        with _lock:
            _in_flight[evaluator.pk] -= 1


def _reserve(evaluator: Evaluator, model: Model) -> bool:
    with _lock:
        is_affordable = affordable_calls(evaluator, model, _in_flight[evaluator.pk], 1) > 0
        _in_flight[evaluator.pk] += is_affordable
        return is_affordable
