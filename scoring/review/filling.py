"""Puts observations into review queues: those that a person picked, and those that a queue's filter takes."""

from collections.abc import Collection, Iterable, Sequence

from django.db.models import Q
from django.http import QueryDict
from django.utils import timezone

from evalhub.db import Given, Prepared, among, insert_missing_rows, write_transaction
from evalhub.projects.models import Project
from evalhub.traces.admin.selection import SelectionForm, chosen_observations, newest
from evalhub.traces.filters import Filter
from evalhub.traces.filters.columns import by_name
from evalhub.traces.models import Observation
from scoring.langsmith.evaluator_runs import without_evaluator_runs
from scoring.scores.filters import LIST_COLUMNS, Scores

from .models import Kind, Pick, Queue, QueueItem

MAX_PICKED = 10_000

_filling = Prepared(lambda: Queue.objects.filter(project_id=Given("project"), filling_since__isnull=False).values())


def conditions_of(queue: Queue) -> Q:
    of_production = by_name(Scores("scores", "Score", production_of=queue.project_id))
    columns = LIST_COLUMNS if queue.with_trials else LIST_COLUMNS | of_production
    others = [entry for entry in queue.filter if entry["column"] != "scores"]
    wanted = Filter.parse([entry for entry in queue.filter if entry not in others], columns).q()
    if queue.random_share:
        wanted |= Q(sampling_point__lt=queue.random_share)
    chosen = Filter.parse(others, columns)
    return wanted & (chosen.q() if queue.with_trials else without_evaluator_runs(chosen) & Q(experiment_id=""))


def fill_review_queues(project_id: int, trace_ids: Collection[str]) -> None:
    """Call this for traces that have new observations or scores, within the transaction that stores those."""
    for row in _filling(project=project_id) if trace_ids else ():
        queue = Queue(**row)
        fresh = Observation.objects.filter(
            project_id=project_id, trace_id__in=trace_ids, received_at__gte=queue.filling_since, is_imported=None
        )
        _add(queue, fresh.filter(conditions_of(queue)).order_by("pk").values_list("pk", flat=True))


def pick_of(project: Project, parameters: QueryDict) -> Pick:
    """What a list has handed over, as an unsaved pick. This searches, so it must not run in a write transaction."""
    ids = newest(chosen_observations(project, parameters), MAX_PICKED)
    if "ids" in parameters:
        return Pick(observation_ids=ids, is_ticked=True)
    form = SelectionForm(parameters)
    return Pick(observation_ids=ids, filter=form.entries, search=form.cleaned_data.get("q", ""))


def add_picked(queue: Queue, newest_first: Sequence[int], picks: Iterable[Pick] = ()) -> int:
    """Queue these observations, the oldest first, and return how many were not in it yet.

    The picks say how they were chosen. Those that are in none count as taken by the queue's own filter.
    """
    with write_transaction(queue.project_id):
        for pick in picks:
            earlier = queue.items.filter(among("observation_id", pick.observation_ids), kind=Kind.OBSERVATION)
            pick.already_queued = list(earlier.values_list("observation_id", flat=True))
            pick.project_id, pick.queue = queue.project_id, queue
            pick.save()
        return _add(queue, newest_first[::-1])


def _add(queue: Queue, observation_ids: Iterable[int]) -> int:
    shared = {
        "project_id": queue.project_id,
        "queue_id": queue.pk,
        **dict.fromkeys(("queued_at", "created_at", "changed_at"), timezone.now()),
    }
    return insert_missing_rows(QueueItem, [{"observation_id": pk} for pk in observation_ids], shared=shared)
