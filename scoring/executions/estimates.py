"""Estimates what judges would cost, before they run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import QuerySet

from evalhub.lib.text import dump_json
from evalhub.llm.pricing.prices import expected_usage
from evalhub.llm.providers import without_images
from evalhub.llm.services import find_model
from evalhub.traces.models import Observation
from evalhub.work.calls import CallError
from evaluators.contract.samples import Sample
from evaluators.judges import MappingError, NothingToJudgeError

from .assignments import Assignment
from .spending import recent_mean
from .targets import load_targets, newest_targets

_SAMPLES = 20
_MAX_SAMPLE_SIZE = 2**20
_USUAL_OUTPUT_TOKENS = 150


@dataclass
class CostEstimate:
    """What a judge would do with some targets, from the prompts of the newest of them."""

    assignment: Assignment
    tried: int
    # Message → how many of those would fail with it.
    problems: Counter[str] = field(default_factory=Counter)
    model: str = ""
    no_model: str = ""
    # None if unknown.
    cost_per_call: float | None = None
    cost: float | None = None


def estimate_costs(
    assignments: Sequence[Assignment], observations: QuerySet[Observation], kind: str, calls: float
) -> list[CostEstimate]:
    judges = [assignment for assignment in assignments if assignment.evaluator.current.is_judge]
    samples = _newest_samples(judges[0].evaluator.project_id, observations, kind) if judges else []
    return [estimate_cost(assignment, samples, calls) for assignment in judges]


def _newest_samples(project_id: int, observations: QuerySet[Observation], kind: str) -> list[Sample]:
    targets = newest_targets(project_id, observations, kind, _SAMPLES)
    small = [target for target in targets if target.size <= _MAX_SAMPLE_SIZE]
    return [loaded.sample for loaded in load_targets(project_id, small, []) if loaded]


def estimate_cost(assignment: Assignment, samples: Sequence[Sample], calls: float) -> CostEstimate:
    judge = assignment.overrides_for(own := assignment.evaluator.current.judge).apply(own)
    estimate, sizes = CostEstimate(assignment, len(samples)), []
    for sample in samples:
        try:
            sizes.append(len(dump_json([without_images(judge.render(sample)), judge.output.schema]).encode()))
        except NothingToJudgeError:
            continue
        except MappingError as error:
            estimate.problems[str(error)] += 1
    try:
        model = find_model(judge.owner, judge.provider, judge.model)
    except CallError as error:
        estimate.no_model = str(error)
        return estimate
    estimate.model = model.name
    if sizes:
        output = recent_mean(assignment, "output_tokens") or _USUAL_OUTPUT_TOKENS
        estimate.cost_per_call = model.cost(expected_usage(sum(sizes) / len(sizes), output))
    if estimate.cost_per_call is not None:
        estimate.cost = estimate.cost_per_call * calls * len(sizes) / len(samples)
    return estimate
