"""Which targets a batch is about."""

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from evalhub.search.finding import text_search
from evalhub.traces.filters import Filter
from evalhub.traces.models import Observation
from evalhub.traces.sampling import sampling_point
from evaluators.contract.results import Status
from evaluators.models import Evaluator
from scoring.executions.targets import GROUP_FIELDS, awaited_groups, group_name
from scoring.experiments.models import RunItem
from scoring.models import Batch, Execution, SkipCause, TargetKind
from scoring.scores.filters import LIST_COLUMNS


def matching_observations(batch: Batch) -> QuerySet[Observation]:
    """The observations that a batch is about, before sampling and its limit. What is unfinished is left out."""
    rows = Observation.objects.filter(project_id=batch.project_id)
    rows = rows.filter(Filter.parse(batch.filter, LIST_COLUMNS).q(), text_search(batch.project_id, batch.search))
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
    if batch.target == TargetKind.SESSION:
        rows = rows.exclude(session_id="")
    return rows.filter(pk__lte=batch.last_observation_id) if batch.pk else rows


def count_targets(batch: Batch, *within: Q) -> tuple[int, int]:
    """How many targets will be evaluated, and how many match. `within` narrows the observations further."""
    observations = matching_observations(batch).filter(*within)
    if batch.target == TargetKind.OBSERVATION:
        counts = observations.aggregate(all=Count("pk"), sampled=Count("pk", Q(sampling_point__lt=batch.sampling)))
        sampled, matched = counts["sampled"], counts["all"]
    elif batch.sampling >= 1:
        sampled = matched = observations.values(GROUP_FIELDS[batch.target]).distinct().count()
    else:
        sampled = matched = 0
        for identifier in observations.values_list(GROUP_FIELDS[batch.target], flat=True).distinct().iterator():
            sampled += sampling_point(identifier) < batch.sampling
            matched += 1
    return min(sampled, batch.limit or sampled), matched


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
