"""Which targets a batch is about."""

from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from evalhub.search.finding import text_search
from evalhub.traces.filters import Filter
from evalhub.traces.models import Observation
from evalhub.traces.sampling import sampling_point
from evalhub.traces.summaries.matches import narrowed
from evalhub.traces.surveys import Survey
from evaluators.contract.results import Status
from evaluators.models import Evaluator
from scoring.executions.targets import GROUP_FIELDS, awaited_groups, group_name
from scoring.experiments.models import RunItem
from scoring.models import Batch, Execution, SkipCause, TargetKind
from scoring.scores.filters import LIST_COLUMNS


def matching_observations(batch: Batch) -> QuerySet[Observation]:
    """The observations that a batch is about, before sampling and its limit. What is unfinished is left out."""
    within = Filter.parse(batch.filter, LIST_COLUMNS).q() & (Q(pk__lte=batch.last_observation_id) if batch.pk else Q())
    rows = Observation.objects.filter(project_id=batch.project_id)
    rows = rows.filter(within, text_search(batch.project_id, batch.search, within))
    if batch.observation_ids is not None:
        rows = rows.filter(pk__in=batch.observation_ids)
    if batch.experiment_ids is not None:
        items = RunItem.objects.filter(experiment__in=batch.experiment_ids, is_failed=False)
        rows = rows.filter(pk__in=items.values("observation"))
    if batch.missed_by and batch.missed_since:
        rows = rows.filter(_is_missed(batch, batch.missed_by))
    if field := GROUP_FIELDS.get(batch.target):
        rows = rows.exclude(**{f"{field}__in": awaited_groups(batch.project_id, batch.target)})
    else:
        rows = rows.complete()
    return rows.exclude(session_id="") if batch.target == TargetKind.SESSION else rows


def count_targets(batch: Batch) -> int:
    """Exactly how many targets will be evaluated."""
    observations = narrowed(matching_observations(batch))
    if (field := GROUP_FIELDS.get(batch.target)) is None:
        return observations.filter(sampling_point__lt=batch.sampling).values("pk")[: batch.limit].count()
    groups = observations.values_list(field, flat=True).distinct()
    if batch.sampling >= 1:
        return groups[: batch.limit].count()
    sampled = sum(sampling_point(identifier) < batch.sampling for identifier in groups.iterator())
    return min(sampled, batch.limit or sampled)


class Estimate(NamedTuple):
    """The size of a batch that has not started. That of a large one rests on a sample."""

    # How many targets will be evaluated, and how many match.
    chosen: int
    matching: int
    is_exact: bool
    observations: QuerySet[Observation]


def survey_targets(batch: Batch, *within: Q) -> Survey:
    """`within` narrows the observations further."""
    return Survey(matching_observations(batch).filter(*within), GROUP_FIELDS.get(batch.target))


def estimate_targets(batch: Batch) -> Estimate:
    survey = survey_targets(batch)
    sampled = survey.count_sampled(batch.sampling)
    return Estimate(min(sampled, batch.limit or sampled), survey.count(), survey.is_exact, survey.observations)


def _is_missed(batch: Batch, evaluator: Evaluator) -> Q:
    """The condition that an observation's target arrived while the evaluator was blocked, and is still to be scored."""
    unblocked_at = evaluator.state_changed_at
    gave_up = Q(skip_cause__in=[SkipCause.BLOCKED, SkipCause.CANCELLED, SkipCause.STOPPED])
    failed_in_block = Q(status=Status.ERROR, finished_at__lt=unblocked_at)
    own = Execution.objects.filter(evaluator=evaluator, overrides_key=batch.missed_overrides_key)
    handled = own.filter(Q(due_at__isnull=False) | ~(gave_up | failed_in_block))
    in_block = Q(received_at__gte=batch.missed_since, received_at__lt=unblocked_at)
    if (field := GROUP_FIELDS.get(batch.target)) is None:
        return Q(in_block, ~Exists(handled.filter(observation=OuterRef("pk"), revision=OuterRef("revision"), group="")))
    name = Concat(Value(group_name(batch.target, "")), OuterRef(field), output_field=TextField())
    seen = handled.of_groups([name]).filter(queued_at__gte=OuterRef("received_at"))
    unseen = Observation.objects.filter(in_block, ~Exists(seen), project_id=batch.project_id)
    return Q((f"{field}__in", unseen.values(field)))
