"""Which traces a project's retention deletes. The confirmation counts what the upkeep then deletes."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import Q, QuerySet

from evalhub.projects.models import Project
from evalhub.traces.surveys import Survey
from scoring.experiments.models import RunItem
from scoring.models import Score
from scoring.review.models import QueueItem


def count_expiring_traces(project: Project, cutoff: datetime) -> tuple[int, bool]:
    """Their number, and whether that is exact. Where they are many, it rests on a sample."""
    survey = Survey(project.observations.filter(start_time__lt=cutoff), "trace_id")
    if not survey.is_exact:
        return survey.count_without(traces_to_keep(project, cutoff, list(survey.some_groups))), False
    old = survey.observations.values_list("trace_id", flat=True)
    return old.difference(*_holders(project, cutoff, old)).count() if survey.count() else 0, True


def traces_to_keep(project: Project, cutoff: datetime, traces: Collection[str]) -> set[str]:
    return {trace_id for holder in _holders(project, cutoff, traces) for trace_id in holder}


def _holders(project: Project, cutoff: datetime, traces: Collection[str] | QuerySet) -> list[QuerySet]:
    """Return those of the traces that are partly recent, or that a dataset, an experiment or a review refers to."""
    spans = project.observations.filter(trace_id__in=traces)
    by_people = project.scores.filter(source=Score.Source.ANNOTATION)
    sessions = spans.exclude(session_id="").values("session_id")
    is_reviewed = Q(session_id__in=by_people.on_sessions().filter(session_id__in=sessions).values("session_id")) | Q(
        session_id__in=project.comments.filter(trace_id="", session_id__in=sessions).values("session_id")
    )
    holders = [
        (spans.filter(Q(start_time__gte=cutoff) | is_reviewed), "trace_id"),
        (by_people.filter(trace_id__in=traces), "trace_id"),
        (project.comments.filter(trace_id__in=traces), "trace_id"),
        (RunItem.objects.filter(project=project, trace_id__in=traces), "trace_id"),
        (QueueItem.objects.filter(observation__in=spans), "observation__trace_id"),
        (project.dataset_items.from_traces().filter(source_trace_id__in=traces), "source_trace_id"),
    ]
    return [rows.order_by().values_list(column, flat=True) for rows, column in holders]
