import time
from array import array
from itertools import islice

from django.db.models import QuerySet

from evalhub.db import OBSERVATIONS, SCORES, among, write_transaction
from evalhub.db.planner import of_project
from evalhub.projects.models import Project, TraceDeletion
from evalhub.work.wakeups import Work, wake

from .models import Observation
from .signals import deleting_traces

_TRACES_PER_STEP = 25
# Between two steps, so that SQLite's other writers get their turn.
_PAUSE_SECONDS = 0.02
# A request deletes the traces of this many observations itself. A worker takes on more, in parts of this size.
_AT_ONCE = 1000
_PARTS_PER_TRANSACTION = 200


def delete_traces(project: Project, observations: QuerySet[Observation]) -> int:
    """Delete the traces of these observations whole, with all that refers to them. Return how many there were."""
    trace_ids = list(dict.fromkeys(observations.order_by().values_list("trace_id", flat=True).iterator()))
    for start in range(0, len(trace_ids), _TRACES_PER_STEP):
        time.sleep(_PAUSE_SECONDS if start else 0)
        with write_transaction(project.pk, OBSERVATIONS, SCORES):
            delete_whole(project, set(trace_ids[start : start + _TRACES_PER_STEP]))
    return len(trace_ids)


def delete_traces_soon(project: Project, observations: QuerySet[Observation]) -> bool:
    """Leave it to a worker if there are many. Otherwise do nothing, and return False."""
    ids = observations.order_by().values_list("pk", flat=True)
    if not ids[_AT_ONCE:].exists():
        return False
    remaining = ids.iterator(10 * _AT_ONCE)
    parts = [array("q", part) for part in iter(lambda: list(islice(remaining, _AT_ONCE)), [])]
    for start in range(0, len(parts), _PARTS_PER_TRANSACTION):
        some = parts[start : start + _PARTS_PER_TRANSACTION]
        TraceDeletion.objects.bulk_create(TraceDeletion(project=project, observation_ids=list(ids)) for ids in some)
    wake(Work.UPKEEP)
    return True


def delete_ordered_traces(project_id: int) -> None:
    """One part of what was left to a worker. Doing a part twice does no harm."""
    for part in TraceDeletion.objects.filter(project=project_id).select_related("project").order_by("pk")[:1]:
        delete_traces(part.project, Observation.objects.filter(among("pk", part.observation_ids)))
        part.delete()


def delete_whole(project: Project, trace_ids: set[str]) -> None:
    """Call this within a transaction on OBSERVATIONS and SCORES."""
    deleting_traces.send(Observation, project=project, trace_ids=trace_ids)
    # The project's own manager would load each row's deferred `project_id` with a query of its own.
    Observation.objects.filter(of_project(project.pk), trace_id__in=trace_ids).only("pk").delete()
