"""What judges have cost, and what they are about to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime

from django.db.models import Avg, QuerySet, Sum
from django.utils import timezone

from evalhub.calls import CallError
from evalhub.db import insert_rows
from evalhub.llm.prices import expected_cost
from evalhub.llm.services import find_model
from evalhub.text import dump_json
from evalhub.traces.models import Observation
from evaluators.judges import MappingError
from evaluators.models import Evaluator
from evaluators.results import Result
from evaluators.samples import Sample
from evaluators.sandbox import Form

from .models import Execution, JudgeCall
from .steps import Step
from .targets import GROUP_FIELDS, Target, group_targets, load_targets

_RECENT_CALLS = 100
_SAMPLES = 20
_MAX_SAMPLE_SIZE = 2**20
_USUAL_OUTPUT_TOKENS = 150


def record_calls(results: Sequence[tuple[int, Result]]) -> None:
    """For each execution that still exists, the attempts of its result."""
    owners = Execution.objects.filter(pk__in=[pk for pk, _ in results]).values("pk", "project_id", "evaluator_id")
    by_id = {owner.pop("pk"): {**owner, "created_at": timezone.now()} for owner in map(dict, owners)}
    rows = [
        by_id[pk] | {"execution_id": pk} | asdict(a) for pk, result in results if pk in by_id for a in result.attempts
    ]
    insert_rows(JudgeCall, rows)


def spent_today(evaluator: Evaluator) -> float:
    """A budget's day is that of UTC."""
    midnight: datetime = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    return evaluator.calls.filter(created_at__gte=midnight).aggregate(spent=Sum("cost"))["spent"] or 0


def is_over_budget(evaluator: Evaluator) -> bool:
    return evaluator.daily_budget is not None and spent_today(evaluator) >= evaluator.daily_budget


def usual(evaluator: Evaluator, column: str) -> float | None:
    """The mean over the latest calls that were answered."""
    recent = evaluator.calls.filter(error="").order_by("-created_at")[:_RECENT_CALLS]
    return recent.aggregate(mean=Avg(column))["mean"]


def affordable_calls(evaluator: Evaluator, in_flight: int, wanted: int) -> int:
    """Calls in flight count at the usual price. Without one, a judge with a budget makes one call at a time."""
    if evaluator.daily_budget is None:
        return wanted
    left = evaluator.daily_budget - spent_today(evaluator)
    if left <= 0:
        return 0
    price = usual(evaluator, "cost")
    return min(wanted, max(int(left / price) if price else 0, 1) - in_flight)


@dataclass
class Outlook:
    """What a judge would do with some targets, from the prompts of the newest of them."""

    step: Step
    tried: int
    # Message → how many of those would fail with it.
    problems: Counter[str] = field(default_factory=Counter)
    model: str = ""
    no_model: str = ""
    # None if unknown.
    cost_per_call: float | None = None
    cost: float | None = None


def outlooks(steps: Sequence[Step], observations: QuerySet[Observation], kind: str, calls: float) -> list[Outlook]:
    judges = [step for step in steps if step.evaluator.current.is_judge]
    samples = _newest_samples(judges[0].evaluator.project_id, observations, kind) if judges else []
    return [outlook_on(step, samples, calls) for step in judges]


def _newest_samples(project_id: int, observations: QuerySet[Observation], kind: str) -> list[Sample]:
    newest = observations.order_by("-start_time", "-pk")
    if kind in GROUP_FIELDS:
        targets = group_targets(project_id, kind, set(newest.values_list(GROUP_FIELDS[kind], flat=True)[:_SAMPLES]))
    else:
        targets = [Target(*row) for row in newest.values_list("pk", "revision", "size")[:_SAMPLES]]
    small = [target for target in targets if target.size <= _MAX_SAMPLE_SIZE]
    return [loaded.sample for loaded in load_targets(project_id, small, Form.EVALUATE) if loaded]


def outlook_on(step: Step, samples: Sequence[Sample], calls: float) -> Outlook:
    judge = step.evaluator.current.judge.remapped(step.mapping)
    outlook, sizes = Outlook(step, len(samples)), []
    for sample in samples:
        try:
            sizes.append(len(dump_json([judge.render(sample), judge.output.schema]).encode()))
        except MappingError as error:
            outlook.problems[str(error)] += 1
    try:
        outlook.model = find_model(judge.owner, judge.provider, judge.model).name
    except CallError as error:
        outlook.no_model = str(error)
    if sizes and outlook.model:
        output = usual(step.evaluator, "output_tokens") or _USUAL_OUTPUT_TOKENS
        outlook.cost_per_call = expected_cost(outlook.model, sum(sizes) / len(sizes), output)
    if outlook.cost_per_call is not None:
        outlook.cost = outlook.cost_per_call * calls * len(sizes) / len(samples)
    return outlook
