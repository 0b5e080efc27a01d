"""Deletes the matches of deleted traces, and in steps those of a deleted rule."""

from django.db.models import QuerySet
from django.dispatch import receiver

from evalhub.db import SCORES, among, write_transaction
from evalhub.projects.models import Project
from evalhub.traces.signals import deleting_traces
from scoring.executions.targets import group_name
from scoring.models import TargetKind

from .models import Match, Rule, RuleExecution

_ROWS_PER_STEP = 5000


def deleted_rules() -> QuerySet[Rule]:
    return QuerySet(Rule).filter(deleted_at__isnull=False)


def clear_deleted_rules(project_id: int) -> None:
    """One step, which is all that a small rule needs. A rule's own row goes last."""
    for rule in deleted_rules().filter(project=project_id)[:1]:
        with write_transaction(project_id, SCORES):
            is_cleared = True
            for model in (Match, RuleExecution):
                ids = model.objects.filter(rule=rule).values_list("pk", flat=True)[:_ROWS_PER_STEP]
                is_cleared &= model.objects.filter(among("pk", ids)).delete()[0] < _ROWS_PER_STEP
            if is_cleared:
                rule.delete()


@receiver(deleting_traces)
def delete_matches(project: Project, trace_ids: set[str], **_: object) -> None:
    """The match of a trace or a session names it, so it goes when its last span does."""
    in_sessions = project.observations.in_sessions().values_list("session_id", flat=True)
    sessions = set(in_sessions.filter(trace_id__in=trace_ids))
    sessions -= set(in_sessions.filter(session_id__in=sessions).exclude(trace_id__in=trace_ids).distinct())
    ended = ((TargetKind.TRACE, trace_ids), (TargetKind.SESSION, sessions))
    groups = [group_name(kind, one) for kind, ids in ended for one in ids]
    Match.objects.of_groups(groups).filter(rule__project=project).delete()
